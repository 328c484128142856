import lightning as L
import torch
from common import EPOCHS, OUT, RANKS, evaluation, report, training
from lightning.pytorch.callbacks import ModelCheckpoint


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(2, 1), []

    def training_step(self, batch):
        assert batch.indices.tolist() == batch["x"][:, 0].tolist()
        self.seen.append(batch["x"].tolist())
        return self.layer(batch["x"]).mean()

    def validation_step(self, batch):
        pass

    def predict_step(self, batch):
        return self.trainer.predict_dataloaders.gather(batch, batch["x"][:, 0])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)


def trainer(*callbacks):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    return L.Trainer(
        accelerator="cpu",
        devices=RANKS,
        strategy="ddp" if RANKS > 1 else "auto",
        max_epochs=EPOCHS,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        **quiet,
    )


def fit(checkpoint=None, *callbacks, **options):
    model = Model()
    trainer(*callbacks).fit(model, training(**options), evaluation(), ckpt_path=checkpoint)
    return model.seen


seen = {}
for name, options in {"epochs": {}, "steps": {"steps": 4, "order": "global"}}.items():
    folder = OUT / name
    by_step = ModelCheckpoint(folder, "{step}", every_n_train_steps=2, save_top_k=-1)
    by_epoch = ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
    seen[name] = {0: fit(None, by_step, by_epoch, **options)}
    for file, step in {"step=6": 6, "step=4": 4, "epoch=1": 8}.items():
        seen[name][step] = fit(folder / f"{file}.ckpt", **options)
last = trainer()
results = torch.cat(last.predict(Model(), evaluation(order="global"))).tolist()
report(last.global_rank, runs=seen, results=[results])

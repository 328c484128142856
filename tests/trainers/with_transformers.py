import numpy as np
import torch
import transformers
from common import EPOCHS, OUT, evaluation, report, training

import feedline as fl
from feedline.integrations.transformers import Trainer


class Model(torch.nn.Module):
    """Its loss is the mean of the samples' numbers."""

    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(2, 1), []

    def forward(self, x, labels=None):
        if self.training:
            self.seen.append(x.tolist())
        return {"loss": x[:, 0].mean() + 0 * self.layer(x).sum(), "logits": x[:, :1]}


def trainer(folder, loader, kind=Trainer, **more):
    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, num_train_epochs=EPOCHS, disable_tqdm=True, report_to=[], **more
    )
    return kind(Model(), arguments, train_dataset=loader, eval_dataset=evaluation())


def fit(folder, step=0, **options):
    saving = {"save_strategy": "no"} if step else {"save_steps": 2, "eval_strategy": "epoch"}
    made = trainer(folder, training(**options), **saving)
    made.train(str(folder / f"checkpoint-{step}") if step else None)
    made.accelerator.wait_for_everyone()
    return made.model.seen


seen = {}
for name, options in {"epochs": {}, "steps": {"steps": 4, "order": "global"}}.items():
    seen[name] = {step: fit(OUT / name, step, **options) for step in (0, 6, 8)}
made, results = trainer(OUT, training()), []
for loader in (evaluation(), evaluation(shuffle=True, last="pad")):
    output = made.predict(loader)
    results.append(output.predictions[:, 0].tolist())
    assert output.label_ids.tolist() == [n % 2 for n in range(23)]
    assert np.isclose(output.metrics["test_loss"], 11)
one_left = fl.Loader({"x": np.float32([[n, 0] for n in range(9)]), "label": np.zeros(9)}, 4)
assert made.predict(one_left).predictions[:, 0].tolist() == list(range(9))
padded = trainer(OUT, fl.Loader(one_left.data, 4, last="pad"), save_strategy="no")
padded.train()
assert len(padded.model.seen) == EPOCHS * len(padded.train_dataset)
try:
    trainer(OUT, training(), transformers.Trainer).train()
except TypeError as error:
    if "feedline.integrations.transformers.Trainer" in str(error):
        report(made.args.process_index, runs=seen, results=results)

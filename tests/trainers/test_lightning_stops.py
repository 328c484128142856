"""Lightning's count of epochs and the Loader's, where the two part ways."""

import lightning as L
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def training_step(self, batch):
        self.seen.append((batch[-1] if isinstance(batch, list) else batch)["x"].tolist())
        return self.layer(torch.ones(1)).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0)


def loader(samples=20, size=4, **options):
    return fl.Loader({"x": np.arange(samples)}, size, shuffle=True, to="torch", **options)


def epochs(count, **options):
    own = loader(**options)
    return [batch["x"].tolist() for _ in range(count) for batch in own]


@pytest.fixture
def fit(tmp_path_factory):
    def run(data, checkpoint=None, every=None, saves=True, **options):
        saver = ModelCheckpoint(tmp_path_factory.mktemp("run"), every_n_train_steps=every)
        options |= dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
        trainer = L.Trainer(
            accelerator="cpu", callbacks=[saver] * saves, enable_checkpointing=saves, **options
        )
        trainer.fit(model := Model(), data, ckpt_path=checkpoint)
        return model.seen, saver.best_model_path

    return run


@pytest.mark.parametrize("stops", [(7, 13), (3, 4), (5, 12), (5, 9), (5, 6), (7, 10), (7, 15)])
@pytest.mark.parametrize("options", [{}, {"steps": 5, "size": 3}])
@pytest.mark.parametrize("every", [None, 1])
def test_runs_that_max_steps_stopped_add_up_to_an_unbroken_one(fit, stops, options, every):
    seen, checkpoint = [], None
    for stop in (*stops, 20):
        more, checkpoint = fit(loader(**options), checkpoint, every, max_steps=stop)
        seen += more
    assert seen == epochs(4, **options)


def test_an_epoch_that_a_limit_ended_is_not_continued(fit):
    first, checkpoint = fit(loader(), None, 1, max_steps=2, limit_train_batches=2)
    rest, _ = fit(loader(), checkpoint, max_steps=6, limit_train_batches=2)
    assert first + rest == [batch for n, batch in enumerate(epochs(3)) if n % 5 < 2]


def test_the_rest_of_an_epoch_is_not_left_out_silently(fit):
    _, checkpoint = fit(loader(), max_steps=7)
    with pytest.warns(fl.FeedlineWarning, match="goes on with the next epoch"):
        fit(loader(), checkpoint, max_epochs=3)
    _, checkpoint = fit(loader(size=2), every=4, max_steps=4)
    with pytest.warns(fl.FeedlineWarning, match="3 steps left, and the trainer will take 1"):
        fit(loader(), checkpoint, max_epochs=1)


def test_the_shorter_of_two_loaders_repeats_no_epoch(fit):
    seen, _ = fit([loader(24), loader(12)], max_epochs=3)
    assert seen == epochs(6, samples=12)


def test_data_without_a_length_trains(fit):
    class Numbers(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ({"x": n} for n in range(6))

    seen, _ = fit(fl.Loader(Numbers(), 4, to="torch"), saves=False, max_epochs=2)
    assert seen == [[0, 1, 2, 3], [4, 5]] * 2

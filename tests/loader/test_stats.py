"""Promise 7. One stage is slowed a hundred times beyond the others, so timing cannot decide."""

import gc
import time

import pytest

import feedline as fl
from tests.support.sources import numbers

PAUSE = 0.01


@pytest.fixture(autouse=True)
def _no_collection():
    """With the trainers imported, a full one takes longer than all pauses, in whichever stage."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("workers", [0, 2, None])
@pytest.mark.parametrize("sizes", [[1] * 40, [2] * 20])
@pytest.mark.parametrize(
    ("slow", "advice"),
    [
        ("fetch", "Storage"),
        ("decode", "cheaper"),
        ("transform", "processes=True"),
        ("consumer", "keeps up"),
    ],
)
def test_the_slowed_stage_is_named(slow, advice, sizes, workers):
    def transform(sample):
        time.sleep(PAUSE * (slow == "transform"))
        return sample

    data = numbers(sizes, **({f"{slow}_seconds": PAUSE} if slow in ("fetch", "decode") else {}))
    loader = fl.Loader(data, 2, transform=transform, workers=workers)
    for _ in loader:
        time.sleep(2 * PAUSE * (slow == "consumer"))
    stats = loader.stats()
    assert (stats.bottleneck, stats.batches, stats.samples) == (slow, 20, 40)
    assert getattr(stats, f"{slow}_seconds") >= 19 * PAUSE
    assert f"Bottleneck: {slow}" in str(stats)
    assert ("workers=0" if workers == 0 else advice) in stats.advice


def test_before_the_first_batch_there_is_no_verdict():
    stats = fl.Loader(numbers([4]), 2).stats()
    assert (stats.bottleneck, str(stats)) == (None, "No batch has been delivered yet.")

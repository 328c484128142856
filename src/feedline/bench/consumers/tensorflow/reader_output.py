"""What each of tf.data's readers gives the consumer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from feedline.bench.consumers.base import Work


@dataclass(frozen=True)
class Feed:
    """A tf.data dataset, traced once, and its hooks. `begin(epoch)` comes before each pass."""

    dataset: Any
    reader: str
    shuffle: str
    begin: Callable[[int], None] = lambda epoch: None
    close: Callable[[], None] = lambda: None


def parallel_calls(work: Work) -> int | None:
    import tensorflow as tf

    calls: int = tf.data.AUTOTUNE if work.workers is None else work.workers
    return calls or None


def batched(samples: Any, work: Work) -> Any:
    if any(column.form == "ragged" for column in work.schema.values()):
        return samples.padded_batch(work.batch_size)
    return samples.batch(work.batch_size)

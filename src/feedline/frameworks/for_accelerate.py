"""Telling Accelerate where an epoch ends, as its own loaders do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


class _Progress:
    """`gather_for_metrics` keeps `remainder` results of the last step, and `accumulate` syncs."""

    end_of_dataloader = False

    def __init__(self, remainder: int) -> None:
        self.remainder = remainder


def watched(batches: Iterator[T], is_over: Callable[[], bool], remainder: int) -> Iterator[T]:
    from accelerate.state import GradientState

    state, progress = GradientState(), _Progress(remainder)
    state._add_dataloader(progress)
    try:
        for batch in batches:
            progress.end_of_dataloader = is_over()
            yield batch
    finally:
        state._remove_dataloader(progress)

"""The order of a pass over data whose length is not known."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.ragged import Indices
from feedline.core.rows import Rows
from feedline.order.permutation import Permutation, derive
from feedline.order.plan import Epoch, Order, Plan
from feedline.order.sharding import EpochSegment


class IndexedRows(NamedTuple):
    """Decoded samples, and where each stands in the data."""

    indices: Indices
    rows: Rows

    def take(self, picked: Indices | slice) -> IndexedRows:
        return IndexedRows(self.indices[picked], self.rows.take(picked))

    @classmethod
    def join(cls, parts: Sequence[IndexedRows]) -> IndexedRows:
        indices = np.concatenate([part.indices for part in parts])
        return cls(indices, Rows.join([part.rows for part in parts]))


@dataclass(frozen=True)
class StreamPlan:
    """Read the source's `pieces`, pass them through `arrange`, and cut that into batches.

    `arrange` gets the samples in stored order, and may end before they do.
    """

    segment: EpochSegment
    arrange: Callable[[Iterator[IndexedRows]], Iterator[IndexedRows]] = iter
    preview: bool = False
    steps: ClassVar[None] = None
    forced_filler: ClassVar[bool] = False
    draws: ClassVar[None] = None


@dataclass(frozen=True)
class StreamingOrder:
    """Needs no index for a plain epoch on one rank, or for a pipe. `indexed` plans the others."""

    indexed: Order
    pipe: bool

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        return self.indexed.length(epoch, segment)

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan | StreamPlan:
        segment = segments[-1]
        fresh = len(segments) == 1 and not segment.steps
        if self.pipe and not fresh:
            raise UsageError("A pipe shows its next batch only before its loop has begun.")
        if self.pipe and epoch.shuffle:
            key = derive(epoch.seed, "order", epoch.number)
            return StreamPlan(segment, functools.partial(in_shuffled_windows, epoch.capacity, key))
        if fresh and segment.world_size == 1 and not epoch.shuffle:
            return StreamPlan(segment)
        return self.indexed.plan(epoch, segments, rank)


def in_shuffled_windows(
    capacity: int, key: int, given: Iterator[IndexedRows]
) -> Iterator[IndexedRows]:
    """Each `capacity` samples in a row are shuffled, wherever the pieces end."""
    held: list[IndexedRows] = []
    count, numbers = 0, itertools.count()

    def emptied() -> IndexedRows:
        whole = IndexedRows.join(held)
        held.clear()
        size = whole.rows.size
        return whole.take(Permutation(size, derive(key, "window", next(numbers))).between(0, size))

    for stretch in given:
        while count + stretch.rows.size >= capacity:
            held.append(stretch.take(slice(capacity - count)))
            stretch, count = stretch.take(slice(capacity - count, None)), 0
            yield emptied()
        held.append(stretch)
        count += stretch.rows.size
    if count:
        yield emptied()

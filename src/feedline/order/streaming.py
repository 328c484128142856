"""The order of a pass over data whose length is not known."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from feedline.core.errors import UsageError
from feedline.order.permutation import Permutation, derive
from feedline.order.plan import Epoch, IndexedRows, Order, Plan, StreamPlan
from feedline.order.sharding import EpochSegment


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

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
from feedline.order.steps import Leg


class Stretch(NamedTuple):
    """Decoded samples, and where each stands in the data."""

    indices: Indices
    rows: Rows

    def take(self, picked: Indices | slice) -> Stretch:
        return Stretch(self.indices[picked], self.rows.take(picked))

    @classmethod
    def join(cls, parts: Sequence[Stretch]) -> Stretch:
        indices = np.concatenate([part.indices for part in parts])
        return cls(indices, Rows.join([part.rows for part in parts]))


@dataclass(frozen=True)
class Flow:
    """Read the source's `pieces`, and cut what `arrange` makes of them into the batches of `leg`.

    `arrange` gets the samples in stored order, and may end before they do.
    """

    leg: Leg
    arrange: Callable[[Iterator[Stretch]], Iterator[Stretch]] = iter
    preview: bool = False
    steps: ClassVar[None] = None
    forced_filler: ClassVar[bool] = False
    draws: ClassVar[None] = None


@dataclass(frozen=True)
class Flowing:
    """Needs no index for a plain epoch on one rank, or for a pipe. `indexed` plans the others."""

    indexed: Order
    pipe: bool

    def length(self, epoch: Epoch, leg: Leg) -> int:
        return self.indexed.length(epoch, leg)

    def plan(self, epoch: Epoch, legs: Sequence[Leg], rank: int) -> Plan | Flow:
        leg = legs[-1]
        fresh = len(legs) == 1 and not leg.steps
        if self.pipe and not fresh:
            raise UsageError("A pipe shows its next batch only before its loop has begun.")
        if self.pipe and epoch.shuffle:
            key = derive(epoch.seed, "order", epoch.number)
            return Flow(leg, functools.partial(in_shuffled_windows, epoch.capacity, key))
        if fresh and leg.world_size == 1 and not epoch.shuffle:
            return Flow(leg)
        return self.indexed.plan(epoch, legs, rank)


def in_shuffled_windows(capacity: int, key: int, given: Iterator[Stretch]) -> Iterator[Stretch]:
    """Each `capacity` samples in a row are shuffled, wherever the pieces end."""
    held: list[Stretch] = []
    count, numbers = 0, itertools.count()

    def emptied() -> Stretch:
        whole = Stretch.join(held)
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

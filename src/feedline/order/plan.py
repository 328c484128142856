"""What an order hands to the loader: one rank's plan for the rest of an epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows
from feedline.order.deal_to_ranks import Dealt
from feedline.order.sharding import BatchRun, EpochSegment
from feedline.order.shuffle_windows import Window


@dataclass(frozen=True)
class Plan:
    """Cut the samples of `windows` into the batches of `runs`.

    `steps` counts all steps of the current segment, the delivered ones too. `draws` numbers each
    sample's random draws where samples may repeat; without it, their positions do.
    """

    steps: int
    runs: Sequence[BatchRun]
    windows: Iterator[Window]
    forced_filler: bool = False
    draws: Indices | None = None
    epochs: Callable[[Indices], Indices] | None = None
    """For a plan across epochs: from samples' numbers in the plan to their epochs."""
    positions: Callable[[Indices], Indices] | None = None
    """For a mix: from the same to their places in the epoch, which the user sees as positions."""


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
    epochs: ClassVar[None] = None
    positions: ClassVar[None] = None


class Cursor(NamedTuple):
    """A place in the endless stream of epochs."""

    epoch: int = 0
    dealt: tuple[Dealt, ...] = ()


@dataclass(frozen=True)
class Epoch:
    """What fixes an epoch's order. `capacity` is the most samples in a shuffle window."""

    number: int
    seed: int
    shuffle: bool
    capacity: int
    origin: Cursor | None = None
    """With `steps=`, where this loop starts, if not after `number` loops like itself."""


class Order(Protocol):
    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        """The steps of a whole epoch."""

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan | StreamPlan:
        """What `rank` still has to deliver. The last segment is the current one."""

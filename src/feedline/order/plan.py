"""One rank's plan for the rest of an epoch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from feedline.core.ragged import Indices
from feedline.order import sharding
from feedline.order.permutation import derive
from feedline.order.sharding import BatchRun, EpochSegment, Slots, Span
from feedline.order.shuffle_windows import (
    BlockWindows,
    Window,
    single_windows,
    stretches,
    window_of,
)
from feedline.sources.view import View

if TYPE_CHECKING:
    from feedline.order.streaming import StreamPlan


@dataclass(frozen=True)
class Plan:
    """Cut the samples of `windows` into the batches of `runs`.

    `steps` counts all steps of the current leg, the delivered ones too. `draws` numbers each
    sample's random draws where samples may repeat; without it, their positions do.
    """

    steps: int
    runs: Sequence[BatchRun]
    windows: Iterator[Window]
    forced_filler: bool = False
    draws: Indices | None = None


@dataclass(frozen=True)
class Epoch:
    """What fixes an epoch's order. `capacity` is the most samples in a shuffle window."""

    number: int
    seed: int
    shuffle: bool
    capacity: int


class Order(Protocol):
    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        """The steps of a whole epoch."""

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan | StreamPlan:
        """What `rank` still has to deliver. The last leg is the current one."""


@dataclass(frozen=True)
class EachOnce:
    """Every sample once, stored or shuffled. One read holds about `read_samples` samples.

    With `span`, an epoch is only those slots.
    """

    view: View
    read_samples: int
    span: Span | None = None

    def _slots(self) -> Slots:
        start, stop = self.span or (0, len(self.view.source))
        return Slots([(start, stop)] if start < stop else [])

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        return sharding.step_count(self._slots().total, segment)

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan:
        slots, segment = self._slots(), segments[-1]
        for earlier in segments[:-1]:
            slots = slots.left_after(earlier)
        forced = sharding.needs_filler(slots.total, segment)
        if forced and len(segments) == 1:
            raise sharding.uneven(f"{slots.total} samples", segment)
        start, stop = sharding.borders(slots.total, segment.world_size)[rank : rank + 2].tolist()
        delivered, runs = sharding.after(
            sharding.runs(slots.total, stop - start, segment), segment.steps
        )
        start += delivered
        if not epoch.shuffle:
            # In a shuffle the dropped samples share their blocks with the delivered ones.
            stop = start + sum(run.steps * run.samples for run in runs)
        windows = self._windows(epoch, segments[0], slots.between(start, stop))
        return Plan(sharding.step_count(slots.total, segment), runs, windows, forced)

    def _windows(
        self, epoch: Epoch, first: EpochSegment, spans: Sequence[Span]
    ) -> Iterator[Window]:
        blocks = self.view.source.blocks
        key = derive(epoch.seed, "order", epoch.number) if epoch.shuffle else None
        if self.view.reordered and key is None:
            for span in stretches(spans, epoch.capacity):
                yield window_of(blocks, self.view.indices(np.arange(*span)), self.read_samples)
        elif blocks.single:
            yield from single_windows(blocks.samples, key, spans)
        else:
            borders = sharding.borders(blocks.samples, first.world_size)
            layout = BlockWindows(blocks, key, epoch.capacity, borders, self.read_samples)
            yield from layout.covering(spans)

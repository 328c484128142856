"""The usual order: every sample once in an epoch, as stored or shuffled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from feedline.order import sharding
from feedline.order.permutation import derive
from feedline.order.plan import Epoch, Plan
from feedline.order.sharding import EpochSegment, Slots, Span
from feedline.order.shuffle_windows import (
    BlockWindows,
    Window,
    single_windows,
    stretches,
    window_of,
)
from feedline.sources.view import View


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

"""One rank's plan for the rest of an epoch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from feedline.core.ragged import Indices
from feedline.core.view import View
from feedline.order import steps
from feedline.order.permutation import derive
from feedline.order.steps import Leg, Run, Slots, Span
from feedline.order.windows import BlockWindows, Window, single_windows, stretches, window_of

if TYPE_CHECKING:
    from feedline.order.flow import Flow


@dataclass(frozen=True)
class Plan:
    """Cut the samples of `windows` into the batches of `runs`.

    `steps` counts all steps of the current leg, the delivered ones too. `draws` numbers each
    sample's random draws where samples may repeat; without it, their positions do.
    """

    steps: int
    runs: Sequence[Run]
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
    def length(self, epoch: Epoch, leg: Leg) -> int:
        """The steps of a whole epoch."""

    def plan(self, epoch: Epoch, legs: Sequence[Leg], rank: int) -> Plan | Flow:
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

    def length(self, epoch: Epoch, leg: Leg) -> int:
        return steps.step_count(self._slots().total, leg)

    def plan(self, epoch: Epoch, legs: Sequence[Leg], rank: int) -> Plan:
        slots, leg = self._slots(), legs[-1]
        for earlier in legs[:-1]:
            slots = slots.left_after(earlier)
        forced = steps.needs_filler(slots.total, leg)
        if forced and len(legs) == 1:
            raise steps.uneven(f"{slots.total} samples", leg)
        start, stop = steps.borders(slots.total, leg.world_size)[rank : rank + 2].tolist()
        delivered, runs = steps.after(steps.runs(slots.total, stop - start, leg), leg.steps)
        start += delivered
        if not epoch.shuffle:
            # In a shuffle the dropped samples share their blocks with the delivered ones.
            stop = start + sum(run.steps * run.samples for run in runs)
        windows = self._windows(epoch, legs[0], slots.between(start, stop))
        return Plan(steps.step_count(slots.total, leg), runs, windows, forced)

    def _windows(self, epoch: Epoch, first: Leg, spans: Sequence[Span]) -> Iterator[Window]:
        blocks = self.view.source.blocks
        key = derive(epoch.seed, "order", epoch.number) if epoch.shuffle else None
        if self.view.reordered and key is None:
            for span in stretches(spans, epoch.capacity):
                yield window_of(blocks, self.view.indices(np.arange(*span)), self.read_samples)
        elif blocks.single:
            yield from single_windows(blocks.samples, key, spans)
        else:
            borders = steps.borders(blocks.samples, first.world_size)
            layout = BlockWindows(blocks, key, epoch.capacity, borders, self.read_samples)
            yield from layout.covering(spans)

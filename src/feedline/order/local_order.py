"""`order="local"`, the default: each rank has a share of the epoch, as stored or shuffled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.ragged import Indices, edges
from feedline.order import sharding
from feedline.order.deal_to_ranks import Deal, Dealt
from feedline.order.permutation import Permutation, derive
from feedline.order.plan import Epoch, Plan
from feedline.order.sharding import EpochSegment, Slots, Span
from feedline.order.shuffle_windows import BlockWindows, Window, stretches, window_of
from feedline.sources.view import View


@dataclass(frozen=True)
class LocalOrder:
    """Every sample once, stored or shuffled. One read holds about `read_samples` samples.

    With `span`, an epoch is only those slots.
    """

    view: View
    read_samples: int
    span: Span | None = None
    repeats = False

    @property
    def _slots(self) -> Slots:
        start, stop = self.span or (0, len(self.view.source))
        return Slots([(start, stop)] if start < stop else [])

    @property
    def total(self) -> int:
        return self._slots.total

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        return sharding.step_count(self.total, segment)

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan:
        slots, segment = self._slots, segments[-1]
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
        borders = sharding.borders(len(self.view.source), segments[0].world_size)
        windows = self._windows(epoch, borders, slots.between(start, stop))
        return Plan(sharding.step_count(slots.total, segment), runs, windows, forced)

    def dealt_windows(
        self, epoch: Epoch, earlier: Sequence[Dealt], deal: Deal, rank: int, span: Span
    ) -> Iterator[Window]:
        """Each rank owns a run of slots, as long as the deal asks for."""

        def shares(own: Deal, samples: int) -> Any:
            return own.share(np.arange(own.world_size), samples)

        slots = self._slots
        first = edges(shares(earlier[0].deal if earlier else deal, slots.total))
        for each in earlier:
            slots = slots.without(
                edges(shares(each.deal, slots.total)), shares(each.deal, each.samples)
            )
        start = int(shares(deal, slots.total)[:rank].sum())
        spans = slots.between(*(start + int(deal.share(rank, place)) for place in span))
        return self._windows(epoch, first, spans)

    def _windows(self, epoch: Epoch, borders: Indices, spans: Sequence[Span]) -> Iterator[Window]:
        """`borders` are those between the ranks' shares at the epoch's start."""
        blocks = self.view.source.blocks
        key = derive(epoch.seed, "order", epoch.number) if epoch.shuffle else None
        if self.view.reordered and key is None:
            for span in stretches(spans, epoch.capacity):
                yield window_of(blocks, self.view.indices(np.arange(*span)), self.read_samples)
        elif blocks.single:  # Any sample is cheap to read, so the shuffle is a full one.
            between = np.arange if key is None else Permutation(blocks.samples, key).between
            for start, stop in stretches(spans):
                yield Window(stop - start, singles=between(start, stop))
        else:
            layout = BlockWindows(blocks, key, epoch.capacity, borders, self.read_samples)
            yield from layout.covering(spans)

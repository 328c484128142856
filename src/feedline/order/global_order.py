"""One sequence for all ranks, of which each step takes the next samples and each rank a slice."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices
from feedline.order import sharding
from feedline.order.deal_to_ranks import Deal, Dealt
from feedline.order.plan import Epoch, Plan
from feedline.order.sharding import BatchRun, EpochSegment, Span
from feedline.order.shuffle_windows import Window, window_of

Part: TypeAlias = tuple[Span, Callable[[Indices], Indices]]
"""Places of a sequence that are read together, and a function from them to their samples."""


class EpochSequence(Protocol):
    """Which sample stands in each of an epoch's `total` places."""

    @property
    def total(self) -> int: ...

    @property
    def blocks(self) -> Blocks: ...

    @property
    def repeats(self) -> bool:
        """Whether samples may come again in an epoch, so that their places must number them."""

    def parts(self, epoch: Epoch, lanes: int, ranks: int, span: Span) -> Iterator[Part]:
        """Those that reach into `span`. A step has `lanes` samples, and `ranks` moves none."""


@dataclass(frozen=True)
class GlobalOrder:
    """If it `spreads`, the last two steps share their samples where a rank would else get none."""

    sequence: EpochSequence
    read_samples: int
    spreads: bool = False

    @property
    def total(self) -> int:
        return self.sequence.total

    @property
    def repeats(self) -> bool:
        return self.sequence.repeats

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        return sharding.step_count(self.total, segment)

    def _steps(self, left: int, segment: EpochSegment) -> tuple[int, list[int]]:
        """How many full steps there are, and how many samples each later one has."""
        ranks, size = segment.world_size, segment.batch_size
        full, rest = divmod(left, ranks * size)
        if not rest or segment.last == "drop":
            return full, []
        if self.spreads and segment.last == "short" and rest < ranks and full and size > 1:
            return full - 1, [ranks * (size - size // 2), ranks * (size // 2) + rest]
        return full, [rest]

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan:
        done = 0
        for each in segments[:-1]:
            full, short = self._steps(self.total - done, each)
            done += min(each.steps, full) * each.world_size * each.batch_size
            done += sum(short[: max(0, each.steps - full)])
        segment = segments[-1]
        deal = Deal(segment.world_size, segment.batch_size)
        full, short = self._steps(self.total - done, segment)
        forced = segment.last == "short" and min(short, default=deal.step) < deal.world_size
        if forced and self.spreads and len(segments) == 1:
            raise sharding.uneven(f"{self.total} samples", segment)
        runs, last = [BatchRun(full, deal.batch_size)], np.empty(0, np.int64)
        end = at = done + full * deal.step
        for count in short:
            own = _slice_of(count, segment, rank)
            least = deal.batch_size if segment.last == "pad" else 1
            runs.append(BatchRun(1, len(own), max(0, least - len(own))))
            last, at = np.append(last, at + own), at + count
        taken, runs = sharding.after(runs, segment.steps)
        dealt = full * deal.batch_size
        last, start = last[max(0, taken - dealt) :], min(end, done + segment.steps * deal.step)

        def mine(a: int, b: int) -> Indices:
            places = done + deal.places(rank, min(a, end) - done, min(b, end) - done)
            return np.concatenate([places, last[(a <= last) & (last < b)]])

        def positions(turns: Indices) -> Indices:
            places = done + deal.place_of(rank, taken + turns)
            late = taken + turns >= dealt
            places[late] = last[turns[late] - max(0, dealt - taken)]
            return places

        lanes = segments[0].world_size * segments[0].batch_size
        windows = self._windows(epoch, lanes, deal, (start, self.total), mine)
        numbered = positions if self.repeats else None
        return Plan(full + len(short), runs, windows, forced, positions=numbered)

    def dealt_windows(
        self, epoch: Epoch, earlier: Sequence[Dealt], deal: Deal, rank: int, span: Span
    ) -> Iterator[Window]:
        done = sum(each.samples for each in earlier)
        return self._windows(
            epoch,
            (earlier[0].deal if earlier else deal).step,
            deal,
            (done + span[0], done + span[1]),
            lambda a, b: done + deal.places(rank, a - done, b - done),
        )

    def _windows(
        self, epoch: Epoch, lanes: int, deal: Deal, span: Span, mine: Callable[[int, int], Indices]
    ) -> Iterator[Window]:
        for (a, b), samples_at in self.sequence.parts(epoch, lanes, deal.world_size, span):
            if len(places := mine(max(a, span[0]), min(b, span[1]))):
                yield window_of(self.sequence.blocks, samples_at(places), self.read_samples)


def _slice_of(count: int, segment: EpochSegment, rank: int) -> Indices:
    """A rank's places in a short step. Padding comes last, so that gathering can cut it off."""
    if segment.last == "pad":
        return Deal(segment.world_size, segment.batch_size).places(rank, 0, count)
    first, stop = sharding.borders(count, segment.world_size)[rank : rank + 2].tolist()
    return np.arange(first, stop)

"""`order="global"`: one sequence for all ranks, of which each step takes the next samples.

Shuffled over blocks, the sequence is made so that few ranks need each block. A window of blocks is
cut into as many *lanes* as a step has samples, and each step takes one sample from every lane. A
rank's slice of the step is then a run of neighbouring lanes, whatever the world size.

Saved loader states depend on every detail here.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices, edges
from feedline.order import sharding
from feedline.order.dealing import Deal, Dealt
from feedline.order.permutation import Permutation, derive, shuffled
from feedline.order.plan import Epoch, Plan
from feedline.order.sharding import BatchRun, EpochSegment, Span
from feedline.order.shuffle_windows import STRETCH, Window, stretches, window_of
from feedline.sources.view import View

_LEAST_BLOCKS = 32
"""Each rank shares a block of each window with the next, so 16 ranks fetch 1.5 times the data."""
_MOST_BYTES = 4 << 30
Part = tuple[Span, Callable[[Indices], Indices]]
"""Places of the sequence that are read together, and a function from them to their samples."""


@dataclass(frozen=True)
class GlobalOrder:
    view: View
    read_samples: int

    @property
    def total(self) -> int:
        return len(self.view.source)

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        return sharding.step_count(self.total, segment)

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan:
        steps = [each.world_size * each.batch_size for each in segments]
        done = sum(each.steps * step for each, step in zip(segments[:-1], steps, strict=False))
        segment, done = segments[-1], min(done, self.total)
        deal, left = Deal(segment.world_size, segment.batch_size), self.total - done
        full, rest = divmod(left, deal.step)
        runs, first, size = [BatchRun(full, deal.batch_size)], 0, 0
        if rest and segment.last != "drop" and segment.steps <= full:
            if segment.last == "pad":
                first, size = (
                    int(deal.share(np.arange(rank), rest).sum()),
                    int(deal.share(rank, rest)),
                )
            else:
                first, stop = sharding.borders(rest, deal.world_size)[rank : rank + 2].tolist()
                size = stop - first
            least = deal.batch_size if segment.last == "pad" else 1
            runs.append(BatchRun(1, size, max(0, least - size)))
        start, end = done + segment.steps * deal.step, self.total - rest
        last = np.arange(end + first, end + first + size)

        def mine(a: int, b: int) -> Indices:
            dealt = done + deal.places(rank, min(a, end) - done, min(b, end) - done)
            return np.concatenate([dealt, last[(a <= last) & (last < b)]])

        windows = self._windows(epoch, steps[0], deal, (start, self.total), mine)
        forced = segment.last == "short" and 0 < rest < deal.world_size
        runs = sharding.after(runs, segment.steps)[1]
        return Plan(sharding.step_count(left, segment), runs, windows, forced)

    def dealt_windows(
        self, epoch: Epoch, earlier: Sequence[Dealt], deal: Deal, rank: int, span: Span
    ) -> Iterator[Window]:
        done, lanes = (
            sum(each.samples for each in earlier),
            (earlier[0].deal if earlier else deal).step,
        )
        return self._windows(
            epoch,
            lanes,
            deal,
            (done + span[0], done + span[1]),
            lambda a, b: done + deal.places(rank, a - done, b - done),
        )

    def _windows(
        self, epoch: Epoch, lanes: int, deal: Deal, span: Span, mine: Callable[[int, int], Indices]
    ) -> Iterator[Window]:
        for (a, b), samples_at in self._parts(epoch, lanes, deal.world_size, span):
            if len(places := mine(max(a, span[0]), min(b, span[1]))):
                yield window_of(self.view.source.blocks, samples_at(places), self.read_samples)

    def _parts(self, epoch: Epoch, lanes: int, ranks: int, span: Span) -> Iterator[Part]:
        blocks, key = self.view.source.blocks, derive(epoch.seed, "order", epoch.number)
        if blocks.single or (self.view.reordered and not epoch.shuffle):
            samples_at = Permutation(self.total, key).at if epoch.shuffle else self.view.indices
            length = ranks * (STRETCH if blocks.single else epoch.capacity)
            return ((each, samples_at) for each in stretches([span], length))
        if not epoch.shuffle:
            ends = _ends(edges(blocks.sizes(np.arange(blocks.count))), self.read_samples * ranks)
            return ((each, self.view.indices) for each in _spans(ends, span))
        lined_up = _Lanes(blocks, key, lanes)
        ends = _ends(lined_up.edges, self.window_samples(epoch.capacity, lanes))
        # The samples of a last, short step are a window by themselves, since any rank may get them.
        ends = np.unique([*np.minimum(ends, self.total - self.total % lanes), self.total])
        return ((each, functools.partial(lined_up.at, each)) for each in _spans(ends, span))

    def window_samples(self, capacity: int, lanes: int) -> int:
        """At least so many samples make a window, for all ranks together."""
        source = self.view.source
        floor = min(_LEAST_BLOCKS, 4 * lanes) * self.total // max(1, source.blocks.count)
        return max(capacity, min(floor, _MOST_BYTES // max(1, source.sample_bytes)))


def _ends(block_edges: Indices, samples: int) -> Indices:
    """Edges of blocks that cut the whole into even parts of `samples` to twice as many."""
    total = int(block_edges[-1])
    wanted = sharding.borders(total, max(1, total // samples))
    return np.unique(block_edges[block_edges.searchsorted(wanted)])


def _spans(ends: Indices, within: Span) -> Iterator[Span]:
    """The spans between `ends` that reach into another."""
    first, stop = ends.searchsorted(within[0], "right") - 1, ends.searchsorted(within[1]) + 1
    return itertools.pairwise(ends[first:stop].tolist())


class _Lanes:
    def __init__(self, blocks: Blocks, key: int, lanes: int) -> None:
        self._blocks, self._key, self._lanes = blocks, key, lanes
        self._ids = shuffled(blocks.count, key)
        self.edges = edges(blocks.sizes(self._ids))

    def at(self, window: Span, places: Indices) -> Indices:
        (start, stop), lanes = window, self._lanes
        key, lane = derive(self._key, "lanes", start), places % lanes
        lengths = Deal(lanes, 1, start % lanes).share(np.arange(lanes), stop - start)
        # Each lane goes through one permutation, from a point of its own.
        shifts = shuffled(lanes, key) * int(lengths.max()) // lanes + key % (1 << 32)
        turns = ((places - start) // lanes + shifts[lane]) % lengths[lane]
        for length in np.unique(lengths).tolist():
            own = lengths[lane] == length
            turns[own] = Permutation(length, derive(key, length)).at(turns[own])
        slots = start + (edges(lengths)[lane] + turns + (key >> 32)) % (stop - start)
        holders = self.edges.searchsorted(slots, "right") - 1
        found: Indices = self._blocks.starts(self._ids[holders]) + slots - self.edges[holders]
        return found

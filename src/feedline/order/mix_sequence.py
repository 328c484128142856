"""The sequence of a mix: which part fills each place of an epoch, and with which of its samples.

Each part goes through its samples in *cycles*, which run on from one epoch into the next. In a
shuffle, each cycle has an order of its own. Saved loader states depend on every detail here.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices, edges
from feedline.order.global_order import Part
from feedline.order.global_sequence import ShuffledBlocks, window_samples
from feedline.order.permutation import Permutation, derive, shuffled
from feedline.order.plan import Epoch
from feedline.order.sharding import Span
from feedline.sources.derived import run_starts
from feedline.sources.mix import Mixed

_SINGLE_WINDOW = 1 << 16
_MOST_WINDOW = 1 << 20
_GOLDEN, _SILVER = 0x9E3779B97F4A7C15, 0x6A09E667F3BCC909
"""Fractions of 2**64 whose multiples spread most evenly."""


@dataclass(frozen=True)
class MixSequence:
    """Its samples are numbered as in `mix.joined`."""

    mix: Mixed
    repeats = True

    @property
    def total(self) -> int:
        return len(self.mix)

    @property
    def blocks(self) -> Blocks:
        return self.mix.joined.blocks

    def parts(self, epoch: Epoch, lanes: int, ranks: int, span: Span) -> Iterator[Part]:
        blocked = [part for part in self.mix.joined.parts if not part.blocks.single]
        least = sum(window_samples(part, 1, lanes) for part in blocked)
        size = max(least, min(epoch.capacity, _MOST_WINDOW)) if blocked else _SINGLE_WINDOW
        size, whole = -(-size // lanes) * lanes, self.total - self.total % lanes
        samples_at = self._shuffled if epoch.shuffle else self._as_stored
        for start in range(span[0] - span[0] % size, min(span[1], whole), size):
            window = start, min(start + size, whole)
            if window[1] > span[0]:
                yield window, functools.partial(samples_at, epoch, window, lanes)
        if span[1] > whole:
            window = whole, self.total
            yield window, functools.partial(samples_at, epoch, window, self.total - whole)

    def _as_stored(self, epoch: Epoch, window: Span, lanes: int, places: Indices) -> Indices:
        return self.mix.samples_at(places, epoch.number)

    def _shuffled(self, epoch: Epoch, window: Span, lanes: int, places: Indices) -> Indices:
        mix, (start, stop) = self.mix, window
        key, before = derive(epoch.seed, "mix", epoch.number, start), mix.counts_before(start)
        owners = _spread(mix.counts_before(stop) - before, lanes, key)
        by_owner = np.argsort(owners, kind="stable")
        cells_of = np.split(by_owner, edges(np.bincount(owners, minlength=len(before)))[1:-1])
        wanted, found = np.zeros(stop - start, bool), np.empty(stop - start, np.int64)
        wanted[places - start] = True
        for number, (part, cells) in enumerate(zip(mix.joined.parts, cells_of, strict=True)):
            given = epoch.number * int(mix.counts[number]) + int(before[number])
            cycles, turns = np.divmod(given + np.arange(len(cells)), max(1, len(part)))
            limits = [*run_starts(cycles).tolist(), len(cells)]
            for a, b in itertools.pairwise(limits):
                own, cycle = cells[a:b], derive(epoch.seed, "cycle", number, int(cycles[a]))
                if not wanted[own].any():
                    continue
                if part.blocks.single:
                    samples_at = Permutation(len(part), cycle).at
                else:  # Lane by lane, so that each rank needs a run of the blocks.
                    own = own[shuffled(len(own), derive(key, number, a))]
                    own = own[np.argsort((own + key % lanes) % lanes, kind="stable")]
                    samples_at = ShuffledBlocks(part.blocks, cycle).at
                kept = wanted[own]
                found[own[kept]] = mix.firsts[number] + samples_at(turns[a:b][kept])
        return found[places - start]


def _spread(counts: Indices, lanes: int, key: int) -> Indices:
    """A part's number for each place, `counts` of each.

    Seen as steps by lanes, every rectangle has about the right shares: any rank, for any while.
    Random draws would stray further, and a regular pattern could give one rank one part.
    """

    def scattered(count: int, stride: int, start: int) -> Indices:
        return (np.arange(count, dtype=np.uint64) * np.uint64(stride) + np.uint64(start)).view(
            np.int64
        )

    def ranked(values: Indices) -> Indices:
        return np.argsort(np.argsort(values))

    steps = int(counts.sum()) // lanes
    by_step = ranked(scattered(steps, _GOLDEN, derive(key, "steps")))
    by_lane = ranked(scattered(lanes, _GOLDEN, derive(key, "lanes")))
    shifts = ranked(scattered(lanes, _SILVER, derive(key, "shifts"))) * steps // lanes
    ranks = (by_step[:, None] + shifts) % steps * lanes + by_lane
    return np.cumsum(counts).searchsorted(ranks.reshape(-1), "right")

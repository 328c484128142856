"""The sequence of a mix: which part fills each place of an epoch, and with which of its samples.

Each part goes through its samples in *cycles*, which run on from one epoch into the next. In a
shuffle, each cycle has an order of its own. Saved loader states depend on every detail here.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices, edges
from feedline.core.source import Source
from feedline.order.global_order import Part
from feedline.order.global_sequence import ShuffledBlocks, window_samples
from feedline.order.permutation import Permutation, derive, shuffled
from feedline.order.plan import Epoch
from feedline.order.sharding import Span
from feedline.sources.derived import run_starts
from feedline.sources.mix import Mixed

_SINGLE_WINDOW, _SINGLE_STEPS = 1 << 16, 128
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
        size = max(_SINGLE_WINDOW, _SINGLE_STEPS * lanes)
        size = max(least, min(epoch.capacity, _MOST_WINDOW)) if blocked else size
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
        limits = edges(mix.counts_before(stop) - before)
        spread = _Spread((stop - start) // lanes, lanes, key)
        cells, found = places - start, np.empty(len(places), np.int64)
        ranks = spread.ranks(cells)
        for number, part in enumerate(mix.joined.parts):
            low, high = limits[number : number + 2].tolist()
            if not len(rows := np.flatnonzero((low <= ranks) & (ranks < high))):
                continue
            given = epoch.number * int(mix.counts[number]) + int(before[number])
            cycle, turn = divmod(given, len(part))
            key_of = functools.partial(derive, epoch.seed, "cycle", number)
            if part.blocks.single and turn + high - low <= len(part):
                samples = Permutation(len(part), key_of(cycle)).at(turn + ranks[rows] - low)
            else:
                every = np.flatnonzero((low <= spread.all_ranks) & (spread.all_ranks < high))
                in_turn = _in_turn(part, every, given, key_of, spread)
                samples = in_turn[every.searchsorted(cells[rows])]
            found[rows] = mix.firsts[number] + samples
        return found


def _in_turn(
    part: Source, cells: Indices, given: int, key_of: Callable[[int], int], spread: _Spread
) -> Indices:
    """The sample for each of the part's cells. One cycle ends before the next begins."""
    cycles, turns = np.divmod(given + np.arange(len(cells)), len(part))
    found = np.empty(len(cells), np.int64)
    for a, b in itertools.pairwise([*run_starts(cycles).tolist(), len(cells)]):
        key = key_of(int(cycles[a]))
        if part.blocks.single:
            found[a:b] = Permutation(len(part), key).at(turns[a:b])
            continue
        # Lane by lane, so that each rank needs a run of the blocks.
        order = a + shuffled(b - a, derive(key, spread.key))
        lanes = (cells[order] + spread.key % spread.lanes) % spread.lanes
        found[order[np.argsort(lanes, kind="stable")]] = ShuffledBlocks(part.blocks, key).at(
            turns[a:b]
        )
    return found


class _Spread:
    """Numbers a window's cells, steps by lanes, so that each run of numbers lies evenly over it.

    Each part takes one run. Then every rectangle has about the right shares: any rank, for any
    while. Random draws would stray further, and a regular pattern could give one rank one part.
    """

    def __init__(self, steps: int, lanes: int, key: int) -> None:
        self.steps, self.lanes, self.key = steps, lanes, key
        self._by_step = _scattered(steps, _GOLDEN, derive(key, "steps"))
        self._by_lane = _scattered(lanes, _GOLDEN, derive(key, "lanes"))
        self._shifts = _scattered(lanes, _SILVER, derive(key, "shifts")) * steps // lanes

    def ranks(self, cells: Indices) -> Indices:
        step, lane = np.divmod(cells, self.lanes)
        turn = (self._by_step[step] + self._shifts[lane]) % self.steps
        ranks: Indices = turn * self.lanes + self._by_lane[lane]
        return ranks

    @functools.cached_property
    def all_ranks(self) -> Indices:
        return self.ranks(np.arange(self.steps * self.lanes))


def _scattered(count: int, stride: int, start: int) -> Indices:
    """A permutation in which neighbours lie far apart."""
    ranks = np.empty(count, np.int64)
    fractions = np.arange(count, dtype=np.uint64) * np.uint64(stride) + np.uint64(start)
    ranks[np.argsort(fractions)] = np.arange(count)
    return ranks

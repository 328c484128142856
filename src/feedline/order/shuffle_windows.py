"""Which sample stands in which slot of an epoch, a window at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feedline.core.block_layout import Blocks, Read
from feedline.core.ragged import Indices, edges
from feedline.order.permutation import Permutation, derive, shuffled
from feedline.order.sharding import Span

STRETCH = 1 << 15
"""How many slots are planned at once where samples are read singly."""


@dataclass(frozen=True)
class Window:
    """Samples that are in memory together.

    `reads` bring in its members. `order` names the `size` members to deliver, or else `turns`
    gives each member its turn. Without either, all go as they stand. A window of `singles` has
    no reads, and each batch fetches its own samples.
    """

    size: int
    reads: Sequence[Read] = ()
    order: Indices | None = None
    turns: Permutation | None = None
    singles: Indices | None = None

    @cached_property
    def held(self) -> int:
        """How many members the reads bring in."""
        return sum(read.size for read in self.reads)


def window_of(blocks: Blocks, indices: Indices, read_samples: int) -> Window:
    """The window that delivers just these samples, and reads each of their blocks once."""
    if blocks.single:
        return Window(len(indices), singles=indices)
    return sorted_window(blocks, indices, read_samples)


def sorted_window(blocks: Blocks, indices: Indices, read_samples: int) -> Window:
    """The same, with reads in stored order even where a block is a sample."""
    members, order = indices, None
    if not (np.diff(indices) > 0).all():
        members, order = np.unique(indices, return_inverse=True)
    holders = blocks.holding(members)
    firsts = np.flatnonzero(np.diff(holders, prepend=-1))
    cuts = _groups(edges(blocks.sizes(holders[firsts])), read_samples)
    limits = np.append(firsts, len(members))[cuts].tolist()
    reads = [blocks.read_of(members[start:stop]) for start, stop in itertools.pairwise(limits)]
    return Window(len(indices), reads, order)


def _groups(block_edges: Indices, samples: int) -> list[int]:
    """Limits of runs of blocks that hold about `samples` samples, and at least one block."""
    if len(block_edges) == 2:
        return [0, 1]
    group = (block_edges[:-1] - block_edges[0]) // samples
    return [*np.flatnonzero(np.diff(group, prepend=-1)).tolist(), len(group)]


def stretches(spans: Iterable[Span], length: int = STRETCH) -> Iterator[Span]:
    for start, stop in spans:
        for first in range(start, stop, length):
            yield first, min(stop, first + length)


class BlockWindows:
    """Blocks in shuffled order, cut at the ranks' borders and then into windows.

    Samples are shuffled within each window of at most `capacity` samples. Without a key
    nothing is shuffled, and a window is one read.
    """

    def __init__(
        self, blocks: Blocks, key: int | None, capacity: int, borders: Indices, read_samples: int
    ) -> None:
        self._blocks = blocks
        self._key = key
        self._capacity = capacity
        self._borders = borders
        self._read_samples = read_samples
        self._ids = np.arange(blocks.count) if key is None else shuffled(blocks.count, key)
        self._edges = edges(blocks.sizes(self._ids))

    def covering(self, spans: Iterable[Span]) -> Iterator[Window]:
        touched = (
            (bounds, (max(start, bounds[0]), min(stop, bounds[1])))
            for start, stop in spans
            for bounds in self._bounds(start, stop)
        )
        for bounds, parts in itertools.groupby(touched, lambda pair: pair[0]):
            yield self._window(bounds[0], bounds[1], [part for _, part in parts])

    def _bounds(self, start: int, stop: int) -> Iterator[Span]:
        """The windows that hold the slots from `start` to `stop`."""
        if self._key is None:
            first = int(self._edges[self._block_at(start)])
            while first < stop:
                last = self._block_at(min(stop, first + self._read_samples) - 1)
                yield first, int(self._edges[last + 1])
                first = int(self._edges[last + 1])
            return
        share = int(np.searchsorted(self._borders, start, "right")) - 1
        first = int(self._borders[share])
        while first < stop:
            while self._borders[share + 1] <= first:
                share += 1
            end = self._window_end(first, int(self._borders[share + 1]))
            if end > start:
                yield first, end
            first = end

    def _window_end(self, first: int, border: int) -> int:
        left = border - first
        if left <= self._capacity:
            return border
        # Windows of even size, because a small last one would be poorly mixed.
        even = left // -(-left // self._capacity)
        block = self._block_at(first + even - 1)
        if self._edges[block + 1] - first > self._capacity and self._edges[block] > first:
            block -= 1
        return min(border, int(self._edges[block + 1]))

    def _block_at(self, slot: int) -> int:
        return int(self._edges.searchsorted(slot, "right")) - 1

    def _window(self, start: int, stop: int, wanted: Sequence[Span]) -> Window:
        first, end = self._block_at(start), self._block_at(stop - 1) + 1
        size = sum(b - a for a, b in wanted)
        turns = None
        if self._key is not None:
            turns = Permutation(stop - start, derive(self._key, "window", start))
        if size < stop - start:
            base = int(self._edges[first])
            members = self._blocks.members(self._ids[first:end])[start - base : stop - base]
            if turns is not None:
                members[turns.between(0, stop - start)] = members.copy()
            indices = np.concatenate([members[a - start : b - start] for a, b in wanted])
            return window_of(self._blocks, indices, self._read_samples)
        reads = []
        for a, b in itertools.pairwise(_groups(self._edges[first : end + 1], self._read_samples)):
            low, high = int(self._edges[first + a]), int(self._edges[first + b])
            keep = slice(max(start, low) - low, min(stop, high) - low)
            count = keep.stop - keep.start
            whole = count == high - low
            reads.append(Read(self._ids[first + a : first + b], None if whole else keep, count))
        return Window(size, reads, turns=turns)


def read_together(
    windows: Iterable[Window], blocks: Blocks, most: int, read_samples: int
) -> Iterator[Window]:
    """The same single samples in the same order, as windows of up to `most` that have reads."""
    held = np.empty(0, np.int64)
    for window in windows:
        assert window.singles is not None
        held = np.concatenate([held, window.singles])
        while len(held) >= most:
            yield sorted_window(blocks, held[:most], read_samples)
            held = held[most:]
    if len(held):
        yield sorted_window(blocks, held, read_samples)

"""The sequence of `order="global"`, which has each sample once.

Shuffled over blocks, the sequence is made so that few ranks need each block. A window of blocks is
cut into as many *lanes* as a step has samples, and each step takes one sample from every lane. A
rank's slice of the step is then a run of neighbouring lanes, whatever the world size.

Saved loader states depend on every detail here.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices, edges
from feedline.core.source import Source
from feedline.order import sharding
from feedline.order.deal_to_ranks import Deal
from feedline.order.global_order import Part
from feedline.order.permutation import Permutation, derive, shuffled
from feedline.order.plan import Epoch
from feedline.order.sharding import Span
from feedline.order.shuffle_windows import STRETCH, stretches
from feedline.sources.view import View

_LEAST_BLOCKS = 32
"""Each rank shares a block of each window with the next, so 16 ranks fetch 1.5 times the data."""
_MOST_BYTES = 4 << 30


@dataclass(frozen=True)
class GlobalSequence:
    view: View
    read_samples: int
    repeats = False

    @property
    def total(self) -> int:
        return len(self.view.source)

    @property
    def blocks(self) -> Blocks:
        return self.view.source.blocks

    def parts(self, epoch: Epoch, lanes: int, ranks: int, span: Span) -> Iterator[Part]:
        blocks, key = self.view.source.blocks, derive(epoch.seed, "order", epoch.number)
        if blocks.single or (self.view.reordered and not epoch.shuffle):
            samples_at = Permutation(self.total, key).at if epoch.shuffle else self.view.indices
            length = ranks * (STRETCH if blocks.single else epoch.capacity)
            return ((each, samples_at) for each in stretches([span], length))
        if not epoch.shuffle:
            ends = _ends(edges(blocks.sizes(np.arange(blocks.count))), self.read_samples * ranks)
            return ((each, self.view.indices) for each in _spans(ends, span))
        lined_up = ShuffledBlocks(blocks, key)
        ends = _ends(lined_up.edges, window_samples(self.view.source, epoch.capacity, lanes))
        # The samples of a last, short step are a window by themselves, since any rank may get them.
        ends = np.unique([*np.minimum(ends, self.total - self.total % lanes), self.total])
        in_lanes = functools.partial(_in_lanes, lined_up, key, lanes)
        return ((each, functools.partial(in_lanes, each)) for each in _spans(ends, span))


def window_samples(source: Source, capacity: int, lanes: int) -> int:
    """At least so many samples make a window, for all ranks together."""
    floor = min(_LEAST_BLOCKS, 4 * lanes) * len(source) // max(1, source.blocks.count)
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


class ShuffledBlocks:
    """A slot is a sample's number once the blocks are shuffled."""

    def __init__(self, blocks: Blocks, key: int) -> None:
        self._blocks, self._ids = blocks, shuffled(blocks.count, key)
        self.edges = edges(blocks.sizes(self._ids))

    def at(self, slots: Indices) -> Indices:
        holders = self.edges.searchsorted(slots, "right") - 1
        found: Indices = self._blocks.starts(self._ids[holders]) + slots - self.edges[holders]
        return found


def _in_lanes(
    blocks: ShuffledBlocks, key: int, lanes: int, window: Span, places: Indices
) -> Indices:
    """The samples at these places of a window."""
    start, stop = window
    key, lane = derive(key, "lanes", start), places % lanes
    lengths = Deal(lanes, 1, start % lanes).share(np.arange(lanes), stop - start)
    # Each lane goes through one permutation, from a point of its own.
    shifts = shuffled(lanes, key) * int(lengths.max()) // lanes + key % (1 << 32)
    turns = ((places - start) // lanes + shifts[lane]) % lengths[lane]
    for length in np.unique(lengths).tolist():
        own = lengths[lane] == length
        turns[own] = Permutation(length, derive(key, length)).at(turns[own])
    rotated = (edges(lengths)[lane] + turns + (key >> 32)) % (stop - start)
    return blocks.at(start + rotated)

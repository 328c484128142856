"""Which pieces of which documents fill each packed sample. Only the lengths decide.

Saved loader states depend on every detail here.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.core.progress_bar import progress_bar
from feedline.core.ragged import Indices, edges, ranges
from feedline.stores.index_cache import remembered

_GROUP = 32
"""Only the start of every so many documents is kept, so that a billion of them fit in memory."""
_AT_ONCE = 1 << 18
_LEAST_REMEMBERED = 1 << 15


class Pieces(NamedTuple):
    """For each piece: the `row` that it fills, and `size` tokens of `document` from `offset` on.

    A document's end mark counts as its last token. Without the marks, it has `length` tokens, from
    `start` on in the whole corpus. Pieces come row by row.
    """

    row: Indices
    document: Indices
    start: Indices
    length: Indices
    offset: Indices
    size: Indices


class Marks(NamedTuple):
    """Each document ends with `each` marks, 0 or 1. The `bad` ones have no tokens and no mark."""

    each: int
    bad: Indices

    def before(self, documents: Any) -> Any:
        return self.each * (documents - self.bad.searchsorted(documents))

    def of(self, documents: Indices) -> Any:
        return self.each * ~np.isin(documents, self.bad) if len(self.bad) else self.each


class CutStream:
    """`split=True`: all documents in a row, cut after every `size` tokens."""

    def __init__(self, lengths: Any, marks: Marks, size: int) -> None:
        self._marks, self._size = marks, size
        self._starts = starts = np.zeros(-(-len(lengths) // _GROUP) + 1, np.int64)
        self.tokens = 0
        for first, part in zip(itertools.count(0, _AT_ONCE), _in_parts(lengths)):
            firsts = np.arange(0, len(part), _GROUP)
            sums = self.tokens + np.add.reduceat(part, firsts).cumsum()
            stops = np.minimum(first + firsts + _GROUP, len(lengths))
            starts[first // _GROUP + 1 :][: len(sums)] = sums + marks.before(stops)
            self.tokens = int(sums[-1])
        self.samples = -(-int(starts[-1]) // size)

    def first_samples(self, lengths: Any, documents: Indices) -> Indices:
        """The first sample that starts in or after each of these documents."""
        groups, counts = np.divmod(documents, _GROUP)
        earlier = ranges(groups * _GROUP, counts)
        sums = edges(np.asarray(lengths[earlier], np.int64) + self._marks.of(earlier))
        return -(-(self._starts[groups] + np.diff(sums[edges(counts)])) // self._size)

    def pieces(self, lengths: Any, samples: Indices) -> Pieces:
        first = samples * self._size
        stop = np.minimum(first + self._size, self._starts[-1])
        groups = self._starts.searchsorted(first, "right") - 1
        ends = np.minimum(self._starts.searchsorted(stop) * _GROUP, len(lengths))
        counts = ends - groups * _GROUP
        documents, rows = ranges(groups * _GROUP, counts), np.arange(len(samples)).repeat(counts)
        own = np.asarray(lengths[documents], np.int64)
        limits = edges(sizes := own + self._marks.of(documents))
        starts = limits[:-1] + (self._starts[groups] - limits[edges(counts)[:-1]])[rows]
        low = np.maximum(starts, first[rows])
        count = np.minimum(starts + sizes, stop[rows]) - low
        kept = np.flatnonzero(count > 0)
        documents, starts = documents[kept], starts[kept]
        unmarked = starts - self._marks.before(documents)
        return Pieces(rows[kept], documents, unmarked, own[kept], low[kept] - starts, count[kept])


class WholeDocuments:
    """`split=False`: the documents of each run between `limits` are packed among themselves."""

    def __init__(self, lengths: Any, marks: Marks, size: int, limits: Indices) -> None:
        self._marks, self._size, self._limits = marks, size, limits
        settings = "pack", 1, marks.each, marks.bad.tolist(), size, limits.tolist()
        digest, self.tokens = hashlib.sha256(ascii(settings).encode()), 0
        for part in _in_parts(lengths):
            digest.update(part.data)
            self.tokens += int(part.sum())
        if len(lengths) >= _LEAST_REMEMBERED:
            table = remembered(digest.hexdigest(), lambda: self._table(lengths))
        else:
            table = self._table(lengths)
        self._run_firsts, self.samples = table[: len(limits)], int(table[len(limits) - 1])
        self._edges = table[len(limits) :][: self.samples + 1]
        self._pieces = table[len(limits) + self.samples + 1 :].reshape(-1, 3)

    def _table(self, lengths: Any) -> Indices:
        """Each run's first sample, each sample's first piece, and the pieces."""
        samples, counts, pieces, start = [], list[int](), [np.empty(0, np.int64)], 0
        with progress_bar(len(lengths)) as update:
            for first, stop in itertools.pairwise(self._limits.tolist()):
                own = np.asarray(lengths[first:stop], np.int64)
                marked = own + self._marks.of(np.arange(first, stop))
                cuts = -(-marked // self._size)
                documents = np.arange(len(own)).repeat(cuts)
                offsets = ranges(np.zeros_like(cuts), cuts) * self._size
                sizes = np.minimum(self._size, marked[documents] - offsets)
                # In the order of their first pieces, so that an unshuffled epoch is not by length.
                bins = sorted(map(sorted, _tight_bins(sizes.tolist(), self._size)))
                order = np.array([piece for each in bins for piece in each], np.int64)
                starts = start + edges(own)[documents]
                pieces.append(np.stack([first + documents, starts, offsets], 1)[order].reshape(-1))
                samples.append(len(bins))
                counts += map(len, bins)
                start += int(own.sum())
                update(stop, f"packing: {stop:,} of {len(lengths):,} documents")
        return np.concatenate([edges(samples), edges(counts), *pieces])

    def first_samples(self, lengths: Any, documents: Indices) -> Indices:
        return self._run_firsts[self._limits.searchsorted(documents)]

    def pieces(self, lengths: Any, samples: Indices) -> Pieces:
        counts = self._edges[samples + 1] - self._edges[samples]
        documents, starts, offsets = self._pieces[ranges(self._edges[samples], counts)].T
        own = np.asarray(lengths[documents], np.int64)
        count = np.minimum(self._size, own + self._marks.each - offsets)
        rows = np.arange(len(samples)).repeat(counts)
        return Pieces(rows, documents, starts, own, offsets, count)


def _in_parts(lengths: Any) -> Iterator[Indices]:
    for first in range(0, len(lengths), _AT_ONCE):
        yield np.ascontiguousarray(lengths[first : first + _AT_ONCE], np.int64)


def _tight_bins(sizes: list[int], room: int) -> Iterator[list[int]]:
    """The numbers of the items in each bin. A bin takes the largest, until one or two fill it."""
    waiting: dict[int, list[int]] = {}
    for number in reversed(range(len(sizes))):
        waiting.setdefault(sizes[number], []).append(number)
    # A bit for each size that is left, and the same mirrored: their overlap shows the pairs.
    present = sum(1 << size for size in waiting)
    mirrored = sum(1 << room - size for size in waiting)
    while present:
        items, left = list[int](), room
        while fitting := present & (2 << left) - 1:
            size = fitting.bit_length() - 1
            if items and size != left:
                pairs = fitting & mirrored >> room - left
                smallest = (present & -present).bit_length() - 1
                open_ended = fitting & (2 << max(0, left - smallest)) - 1
                size = (pairs or open_ended or fitting).bit_length() - 1
            items.append(waiting[size].pop())
            if not waiting[size]:
                present, mirrored = present ^ 1 << size, mirrored ^ 1 << room - size
            left -= size
        yield items

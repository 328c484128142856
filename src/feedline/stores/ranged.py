"""Files whose every read is a request, so that ranges are worth joining."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline.core.parallel_map import OrderedMap
from feedline.core.ragged import Indices, edges, run_starts
from feedline.core.storage_interface import File, require_inside, require_spans
from feedline.core.worker_count import Workers, available_cores
from feedline.stores.seekable import reader_of

T = TypeVar("T")
R = TypeVar("R")

_MOST_AT_ONCE = 32
_GAP_BYTES = 32 << 10
"""Fetching and dropping this much costs less than another request."""
_LOAD_GAP_BYTES = 1 << 20
_LOAD_WASTE = 0.05


def each(
    function: Callable[[T], R], items: Iterable[T], remote: bool, slow: bool = False
) -> list[R]:
    """`map` to a list, on threads if each call waits for a network or is `slow` without the GIL."""
    items = list(items)
    if not (remote or slow) or len(items) < 2:
        return list(map(function, items))
    workers = Workers(
        min(len(items), _MOST_AT_ONCE, _MOST_AT_ONCE if remote else available_cores())
    )
    with contextlib.closing(OrderedMap(function, items, workers, len(items))) as results:
        return list(results)


def joined(
    offsets: Indices, lengths: Indices, gap: int, waste: float = np.inf
) -> tuple[Indices, Indices]:
    """Starts and stops of ranges that cover these, and bridge gaps of up to `gap` bytes.

    The smallest gaps go first, until the bytes in them reach the share `waste` of those wanted.
    """
    order = np.argsort(offsets, kind="stable")
    order = order[lengths[order] > 0]
    starts, stops = offsets[order], np.maximum.accumulate((offsets + lengths)[order])
    if not len(order):
        return starts, stops
    gaps = np.maximum(0, starts[1:] - stops[:-1])
    by_size = np.argsort(gaps, kind="stable")
    affordable = np.empty(len(gaps), bool)
    affordable[by_size] = np.cumsum(gaps[by_size]) <= waste * lengths.sum()
    apart = ~(affordable & (gaps <= gap))
    return starts[np.append(True, apart)], stops[np.append(apart, True)]


class RangedFile(File):
    """A base class that implements `File` on top of `fetch`."""

    @abstractmethod
    def fetch(self, spans: Sequence[tuple[int, int]]) -> list[Any]:
        """A buffer for each (start, stop). They are in order, inside the file, and not empty."""

    def _pieces(self, offsets: Any, lengths: Any, gap: int, waste: float = np.inf) -> list[Any]:
        offsets, lengths = np.asarray(offsets, np.int64), np.asarray(lengths, np.int64)
        require_inside(self, int((offsets + lengths).max(initial=0)))
        starts, stops = joined(offsets, lengths, gap, waste)
        buffers = self.fetch(list(zip(starts.tolist(), stops.tolist(), strict=True)))
        holders = np.searchsorted(starts, offsets, "right") - 1
        limits = starts.tolist()
        return [
            memoryview(buffers[holder])[offset - limits[holder] :][:length] if length else b""
            for holder, offset, length in zip(
                holders.tolist(), offsets.tolist(), lengths.tolist(), strict=True
            )
        ]

    def read(self, offset: int, length: int) -> bytes:
        require_inside(self, offset + length)
        return bytes(self.fetch([(offset, offset + length)])[0]) if length else b""

    def read_many(self, offsets: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        if self.size < max((a + b for a, b in zip(offsets, lengths, strict=True)), default=0):
            require_inside(self, self.size + 1)  # Before a damaged offset overflows in NumPy.
        return list(map(bytes, self._pieces(offsets, lengths, _GAP_BYTES)))

    def gather(
        self, start: int, count: int, firsts: Indices, lengths: Indices, out: NDArray[Any]
    ) -> None:
        width = out.shape[1]
        require_inside(self, start + count * width)
        runs = run_starts(firsts, lengths)
        places = np.append(edges(lengths)[runs], len(out)) * width
        pieces = self._pieces(start + firsts[runs] * width, np.diff(places), _GAP_BYTES)
        flat = out.reshape(-1).data
        for place, piece in zip(places.tolist(), pieces, strict=False):
            flat[place : place + len(piece)] = piece

    def load(self, spans: Sequence[tuple[int, int]]) -> list[NDArray[np.uint8]]:
        require_spans(self, spans)
        offsets, lengths = np.array(spans, np.int64).reshape(-1, 2).T
        pieces = self._pieces(offsets, lengths, _LOAD_GAP_BYTES, _LOAD_WASTE)
        return [np.frombuffer(piece, np.uint8) for piece in pieces]

    def native(self) -> BinaryIO:
        return reader_of(self)

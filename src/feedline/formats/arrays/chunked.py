"""Arrays stored as a grid of compressed chunks, decoded in our threads without the library."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import BadSampleError, explain
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices
from feedline.core.schema import array_column
from feedline.formats.arrays.base import Array
from feedline.formats.memory_limit import require_room

Cell: TypeAlias = tuple[int, ...]
"""A chunk's place in the grid."""
_CELL_BYTES = 512
"""About what the Python objects for one chunk of a block take."""


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]
    fill: Any
    fortran: bool = False

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-size // chunk) for size, chunk in zip(self.shape, self.chunks, strict=True))

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize


class ChunkedArray(Array):
    def __init__(self, path: str, name: str, handle: Lazy[Any], grid: Grid) -> None:
        column = array_column(grid.dtype, grid.shape[1:])
        super().__init__(path, name, column, grid.shape[0], handle, grid.chunks[0])
        require_room(grid.chunk_bytes, f"{path}: a chunk of array {name!r}")
        cells = math.prod(grid.counts[1:])
        require_room(
            cells * _CELL_BYTES, f"{path}: a sample of {cells:,} chunks", "use larger ones"
        )
        self.grid = grid

    @abstractmethod
    def read_chunks(self, cells: Sequence[Cell]) -> Sequence[Any]:
        """Each chunk as stored, or None for one that was never written."""

    @abstractmethod
    def decompress(self, stored: Any) -> Any:
        """A buffer with the chunk's elements."""

    def decompress_into(self, chunks: Sequence[Any], out: Any) -> bool:
        """Whether all of the chunks could be written straight to `out`, one after another."""
        return False

    def chunk_path(self, cell: Cell) -> str:
        return self.path

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        cells = cells_of(starts, counts, self.chunk_rows, self.grid.counts)
        return starts, counts, cells, self.read_chunks(cells)

    def decode(self, fetched: Any) -> Any:
        starts, counts, cells, chunks = fetched
        grid, rows = self.grid, self.chunk_rows
        out = column_ops.empty((int(counts.sum()), *grid.shape[1:]), self.column.dtype)
        as_stored = grid.chunks[1:] == grid.shape[1:] and grid.dtype.isnative and not grid.fortran
        whole = len(cells) * rows == len(out) and not (starts % rows | counts % rows).any()
        if as_stored and whole and self.decompress_into(chunks, out):
            return out
        uses: dict[int, list[tuple[slice, slice]]] = {}
        at = 0
        for start, count in zip(starts.tolist(), counts.tolist(), strict=True):
            for band in range(start // rows, -(-(start + count) // rows)):
                low, high = max(start, band * rows), min(start + count, (band + 1) * rows)
                pair = slice(at, at + high - low), slice(low - band * rows, high - band * rows)
                uses.setdefault(band, []).append(pair)
                at += high - low
        tails = itertools.product(*map(range, grid.counts[1:]))
        places = {tail: self._place(tail) for tail in tails}
        for cell, stored in zip(cells, chunks, strict=True):
            chunk = None if stored is None else self._elements(cell, stored)
            to_rest, from_rest = places[cell[1:]]
            for to_rows, from_rows in uses[cell[0]]:
                out[to_rows, *to_rest] = (
                    grid.fill if chunk is None else chunk[from_rows, *from_rest]
                )
        return out

    def _place(self, tail: Cell) -> tuple[list[slice], list[slice]]:
        """Where a chunk goes in a sample, and which part of it, since edge chunks overhang."""
        axes = list(zip(tail, self.grid.chunks[1:], self.grid.shape[1:], strict=True))
        to = [
            slice(number * chunk, min(size, (number + 1) * chunk)) for number, chunk, size in axes
        ]
        return to, [slice(span.stop - span.start) for span in to]

    def _elements(self, cell: Cell, stored: Any) -> Any:
        grid = self.grid
        try:
            flat = np.frombuffer(self.decompress(stored), grid.dtype)
            return flat.reshape(grid.chunks, order="F" if grid.fortran else "C")
        except Exception as error:  # Each codec has errors of its own.
            cause = f"chunk {cell} of array {self.name!r} is damaged ({explain(error)})"
            raise BadSampleError(cause, self.chunk_path(cell)) from None


def cells_of(starts: Indices, counts: Indices, rows: int, grid: Sequence[int]) -> list[Cell]:
    """The cells that hold these runs of rows, in a grid with `rows` rows in each cell."""
    spans = zip((starts // rows).tolist(), (-(-(starts + counts) // rows)).tolist(), strict=True)
    bands = dict.fromkeys(band for first, stop in spans for band in range(first, stop))
    return list(itertools.product(bands, *map(range, grid[1:])))


def unshuffle(data: Any, itemsize: int) -> Any:
    """Undo the filter that stores all first bytes of the elements, then all second bytes."""
    import numcodecs

    return numcodecs.Shuffle(itemsize).decode(data)


def inflate(data: Any, size: int, gzip: bool = False) -> Any:
    """libdeflate, which was twice as fast as zlib. It checks the checksum too."""
    import deflate

    return (deflate.gzip_decompress if gzip else deflate.zlib_decompress)(data, size)

"""Reading HDF5's chunks in our threads, from a table of their offsets."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core.per_process_value import Lazy
from feedline.core.storage_interface import File
from feedline.formats.arrays.chunked import Cell, ChunkedArray, Grid, inflate, unshuffle
from feedline.formats.hdf5.file import open_file, understood
from feedline.formats.memory_limit import require_room

_DEFLATE, _SHUFFLE, _FLETCHER32 = 1, 2, 3
FILTERS = {_DEFLATE, _SHUFFLE, _FLETCHER32}
_ALL_SKIPPED = -1


def _chunk_table(file: File, path: str, grid: Grid) -> Any:
    """Each chunk's offset (-1 if it was never written), size and skipped filters."""
    count = math.prod(grid.counts)
    require_room(24 * count, f"{file.path}: the list of {count:,} chunks", "use larger ones")
    table = np.full((count, 3), -1, np.int64)
    strides = [math.prod(grid.counts[axis + 1 :]) for axis in range(len(grid.shape))]
    axes = list(zip(grid.chunks, strides, strict=True))

    def note(chunk: Any) -> None:
        number = sum(
            at // size * stride for at, (size, stride) in zip(chunk.chunk_offset, axes, strict=True)
        )
        table[number] = chunk.byte_offset, chunk.size, chunk.filter_mask

    with understood(file), open_file(file) as root:
        dataset = root[path]
        dataset.id.chunk_iter(note)
        written = np.flatnonzero(table[:, 0] >= 0)
        if root.userblock_size and len(written):
            # Versions of HDF5 disagree on whether these offsets count the user block.
            corner = np.multiply(np.unravel_index(written[0], grid.counts), grid.chunks)
            offset, size, _ = table[written[0]].tolist()
            if file.read(offset, size) != dataset.id.read_direct_chunk(tuple(corner))[1]:
                table[written, 0] += root.userblock_size
    return table.reshape(*grid.counts, 3)


class Chunks(ChunkedArray):
    def __init__(
        self, file: File, path: str, handle: Lazy[Any], grid: Grid, filters: Sequence[int]
    ) -> None:
        super().__init__(file.path, path, handle, grid)
        self._file = file
        self._filters = list(enumerate(filters))[::-1]
        self._table = Lazy(functools.partial(_chunk_table, file, path, grid))

    def read_chunks(self, cells: Sequence[Cell]) -> Sequence[Any]:
        entries = self._table.get()[tuple(zip(*cells, strict=True))].tolist()
        written = [(offset, size) for offset, size, _ in entries if offset >= 0]
        if self._file.remote and written:  # This bridges the gaps that other arrays leave.
            contents: Iterator[Any] = iter(self._file.read_many(*zip(*written, strict=True)))
        else:
            contents = (part.data for part in self._file.load(written))
        chunks = [None if at < 0 else (next(contents), skipped) for at, _, skipped in entries]
        if self._filters:
            whole = self.grid.chunk_bytes
            for number, (_, size, skipped) in enumerate(entries):
                if size == whole and not skipped and (edge := self._read_edge(cells[number])):
                    chunks[number] = edge, _ALL_SKIPPED
        return chunks

    def _read_edge(self, cell: Cell) -> bytes | None:
        """A chunk that overhangs the array, through h5py. None for any other.

        A writer may have all such chunks stored unfiltered. No mask says so, and h5py does not
        show the flag, so only HDF5 knows how to read one that has the unfiltered size.
        """
        axes = list(zip(cell, self.grid.chunks, self.grid.shape, strict=True))
        if all((at + 1) * size <= end for at, size, end in axes):
            return None
        part = self.read_plain(tuple(slice(at * size, (at + 1) * size) for at, size, _ in axes))
        chunk = np.zeros(self.grid.chunks, self.grid.dtype)
        chunk[tuple(map(slice, part.shape))] = part
        return chunk.tobytes()

    def decompress(self, stored: Any) -> Any:
        data, skipped = stored
        for number, kind in self._filters:
            if skipped >> number & 1:
                continue
            if kind == _DEFLATE:
                data = inflate(data, self.grid.chunk_bytes + 4)  # With room for a checksum.
            elif kind == _SHUFFLE:
                whole = len(data) - len(data) % self.grid.dtype.itemsize
                body = unshuffle(memoryview(data)[:whole], self.grid.dtype.itemsize)
                data = body if whole == len(data) else bytes(body) + bytes(data[whole:])
            else:
                import numcodecs

                data = numcodecs.Fletcher32().decode(data)
        return data

    def doubts(self) -> Iterator[str]:
        if missing := int((self._table.get()[..., 0] < 0).sum()):
            yield (
                f"{self.path}: {missing:,} chunks of array {self.name!r} were never written, "
                f"and read as {self.grid.fill}."
            )

"""One stored column, and the simple ways to read one."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import BadSampleError, FeedlineError, StorageError, explain
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, run_starts
from feedline.core.schema import Column
from feedline.core.storage_interface import File
from feedline.stores.local import LocalFile, short_and_scattered

_LIBRARY_READ_BYTES = 1 << 20


@dataclass(eq=False)
class Array(ABC):
    """`chunk_rows` rows are stored together. `handle` is the format library's own array."""

    path: str
    name: str
    column: Column
    length: int
    handle: Lazy[Any]
    chunk_rows: int = 1

    def __post_init__(self) -> None:
        self.row_bytes = max(1, self.column.nbytes)

    @abstractmethod
    def fetch(self, starts: Indices, counts: Indices) -> Any:
        """Do the I/O for these runs of rows."""

    def fetch_rows(self, rows: Indices) -> Any:
        """`fetch` for runs of one row each."""
        return self.fetch(rows, np.ones_like(rows))

    def decode(self, fetched: Any) -> Any:
        return fetched

    def read_plain(self, rows: int | slice | tuple[slice, ...]) -> Any:
        try:
            return self.handle.get()[rows]
        except (FeedlineError, MemoryError):
            raise
        except Exception as error:
            failure = f"array {self.name!r} cannot be read ({explain(error)})"
            if isinstance(error, OSError) and error.errno:
                raise StorageError(f"{self.path}: {failure}.") from error
            raise BadSampleError(failure, self.path) from error

    def paths(self, starts: Indices, counts: Indices) -> Iterator[str]:
        yield self.path

    def doubts(self) -> Iterator[str]:
        return iter(())

    def close(self) -> None:
        self.handle.drop()


class ContiguousArray(Array):
    """Uncompressed rows, one after the other, read straight into the batch."""

    def __init__(
        self,
        file: File,
        name: str,
        column: Column,
        length: int,
        handle: Lazy[Any],
        offset: int,
        stored: np.dtype[Any],
    ) -> None:
        super().__init__(file.path, name, column, length, handle)
        self._file = file
        self._offset = offset
        self._stored = stored

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        out = column_ops.empty((int(counts.sum()), *self.column.dims), self._stored)
        if out.size:
            rows = out.reshape(len(out), -1).view(np.uint8)
            self._file.gather(self._offset, self.length, starts, counts, rows)
        return out

    def fetch_rows(self, rows: Indices) -> Any:
        # The search for runs would add a tenth to the time of a shuffle, and find none.
        if type(self._file) is not LocalFile or not short_and_scattered(rows, self.column.nbytes):
            return super().fetch_rows(rows)
        out = column_ops.empty((len(rows), *self.column.dims), self._stored)
        self._file.take(self._offset, self.length, rows, out.reshape(len(out), -1).view(np.uint8))
        return out

    def decode(self, fetched: Any) -> Any:
        return fetched.astype(self.column.dtype, copy=False)

    def close(self) -> None:
        super().close()
        self._file.close()


@dataclass(eq=False)
class LibraryArray(Array):
    """Any layout, through the format's own library. A `chunk_rows` of 0 leaves the choice here."""

    file: File | None = None
    """To check after each read, since the library does not notice if it changes."""
    other_files: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.column.form != "dense" and self.length:
            try:
                first = self.decode([self.read_plain(slice(0, min(self.length, 4)))])
                self.row_bytes = max(1, column_ops.nbytes(first) // len(first))
            except BadSampleError:
                self.row_bytes = 64
        # A power of two, so that it goes well with other columns' chunks.
        enough = 1 << int(math.log2(max(1, _LIBRARY_READ_BYTES // self.row_bytes)))
        self.chunk_rows = self.chunk_rows or min(enough, 1024)

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        stops = starts + counts
        firsts = run_starts(starts, counts)
        lasts = np.append(firsts[1:], len(starts)) - 1
        spans = zip(starts[firsts].tolist(), stops[lasts].tolist(), strict=True)
        try:
            return [self.read_plain(slice(start, stop)) for start, stop in spans]
        finally:
            if self.file is not None:
                self.file.native()

    def decode(self, fetched: Any) -> Any:
        return column_ops.concatenate([column_ops.conform(part, self.column) for part in fetched])

    def paths(self, starts: Indices, counts: Indices) -> Iterator[str]:
        return iter([self.path, *self.other_files])

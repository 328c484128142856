"""A file that lies in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from feedline.core.ragged import Indices, ranges, run_starts
from feedline.core.storage_interface import File, Store, require_inside, require_spans
from feedline.stores.seekable import reader_of


class MemoryFile(File):
    """A `File` over any buffer, which is not copied."""

    version = None
    remote = False

    def __init__(self, buffer: Any, path: str = "<memory>") -> None:
        self._bytes = np.frombuffer(buffer, np.uint8)
        self.path = path
        self.size = len(self._bytes)

    def read(self, offset: int, length: int) -> bytes:
        require_inside(self, offset + length)
        return self._bytes[offset : offset + length].tobytes()

    def read_many(self, offsets: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        return list(map(self.read, offsets, lengths))

    def gather(
        self, start: int, count: int, firsts: Indices, lengths: Indices, out: NDArray[Any]
    ) -> None:
        width = out.shape[1]
        require_inside(self, start + count * width)
        table = self._bytes[start : start + count * width].reshape(count, width)
        if len(firsts) and len(run_starts(firsts, lengths)) == 1:
            out[:] = table[firsts[0] : firsts[0] + len(out)]
        else:
            table.take(ranges(firsts, lengths), axis=0, out=out, mode="clip")

    def load(self, spans: Sequence[tuple[int, int]]) -> list[NDArray[np.uint8]]:
        require_spans(self, spans)
        return [self._bytes[offset : offset + length] for offset, length in spans]

    def native(self) -> BinaryIO:
        return reader_of(self)


class MemoryStore(Store):
    """A `Store` that holds one MemoryFile."""

    def __init__(self, file: MemoryFile) -> None:
        self._file = file

    def kind(self, path: str) -> Literal["file"] | None:
        return "file" if path == self._file.path else None

    def size(self, path: str) -> int | None:
        return self._file.size if self.kind(path) else None

    def children(self, folder: str) -> Iterator[tuple[str, bool]]:
        return iter(())

    def walk(self, folder: str) -> Iterator[str]:
        return iter(())

    def glob(self, folder: str, pattern: str) -> Iterator[str]:
        return iter(())

    def read_if_present(self, path: str) -> bytes | None:
        return self.read(path) if self.kind(path) else None

    def file(self, path: str) -> MemoryFile:
        return self._file

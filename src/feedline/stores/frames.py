"""A seekable copy of compressed content, as frames that are compressed one by one.

The frames are the start of an `index_cache.Index` table, and so share its checksum and expiry.
"""

from __future__ import annotations

import contextlib
import tempfile
from typing import IO, Any

import numpy as np

from feedline.cache_folder import cache_folder
from feedline.core.errors import StorageError, explain
from feedline.core.ragged import Indices


def _scratch() -> IO[bytes]:
    # The system's own folder for such files is often memory.
    with contextlib.suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder())
    return tempfile.TemporaryFile()


class FrameWriter(contextlib.ExitStack):
    """Collects frames on disk. `name` is the file that they come from."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._file: IO[bytes] | None = None
        self._words = 0

    def _write(self, content: bytes) -> IO[bytes]:
        try:
            self._file = self._file or self.enter_context(_scratch())
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise StorageError(
                f"{self._name} needs a copy in {cache_folder()} to be read out of order "
                f"({explain(error)}). Make room there, or set FEEDLINE_CACHE."
            ) from error
        return self._file

    def add(self, content: Any) -> int:
        """Append a frame, and return its place for `read_frame`."""
        import pyarrow as pa

        packed = pa.Codec("zstd", 1).compress(content, asbytes=True)
        head = np.array([len(packed), len(content)], "<i8").tobytes()
        frame, place = head + packed + bytes(-len(packed) % 8), self._words
        self._write(frame)
        self._words += len(frame) // 8
        return place

    def table(self, tail: Indices) -> Indices:
        """The index table: all frames, followed by `tail`."""
        if self._file is None:
            return tail
        return np.asarray(np.memmap(self._write(tail.astype("<i8").tobytes()), "<i8", "r"))


def read_frame(table: Indices, place: int) -> bytes:
    import pyarrow as pa

    packed, size = table[place : place + 2].tolist()
    content = table[place + 2 :].view(np.uint8)[:packed]
    return bytes(pa.Codec("zstd").decompress(content, size, asbytes=True))

"""One pass over a file, plain or gzip, that looks at headers and skips what lies between."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline.core.parallel_map import check_cancelled
from feedline.core.storage_interface import File
from feedline.stores.gzipped import Gzipped
from feedline.stores.local import LocalFile
from feedline.stores.read_ahead import reading_ahead

_FIRST_BYTES = 4096
_MOST_BYTES = 4 << 20


def kernel_readable(file: File, zipped: bool) -> LocalFile | None:
    """The file, if compiled code can read its content by itself: it is local, and not gzip."""
    return file if isinstance(file, LocalFile) and not zipped else None


class Forward:
    """A forward-only reader for one thread. Offsets count inflated bytes."""

    def __init__(self, file: File, zipped: bool) -> None:
        self.path = file.path
        self._file = file
        self._gzipped = Gzipped(file) if zipped else None
        local = file.reader() if isinstance(file, LocalFile) else None
        self._read = local or reading_ahead(file, 4 * _MOST_BYTES, near=1 << 20)
        self.local = kernel_readable(file, zipped)
        self._data = b""
        self._start = 0
        self._ahead = _FIRST_BYTES

    def window(self, offset: int, least: int) -> tuple[bytes, int]:
        """A buffer, and the position of `offset` in it. `least` bytes follow, unless at the end."""
        end = self._start + len(self._data)
        if offset + least > end:
            check_cancelled()
            # Reading ahead pays only while the headers are close together.
            near = offset - end < 4 * _FIRST_BYTES
            self._ahead = min(2 * self._ahead, _MOST_BYTES) if near else _FIRST_BYTES
            more = self._read_up_to(max(offset, end), max(least, self._ahead))
            self._data, self._start = self._data[offset - self._start :] + more, offset
        return self._data, offset - self._start

    def stretch(self, offset: int, length: int) -> NDArray[np.uint8]:
        """Up to `length` bytes from `offset`, as an array."""
        data, at = self.window(offset, length)
        return np.frombuffer(data, np.uint8)[at : at + max(0, length)]

    def peek(self, offset: int, length: int) -> bytes:
        data, at = self.window(offset, length)
        return data[at : at + length]

    def _read_up_to(self, offset: int, length: int) -> bytes:
        if self._gzipped is not None:
            return self._gzipped.read_up_to(offset, length)
        length = min(length, self._file.size - offset)
        return self._read(offset, length) if length > 0 else b""

    def finish(self) -> tuple[int, bool]:
        """The content's size, and whether a gzip stream is cut off. gzip's checksum is verified."""
        if self._gzipped is None:
            return self._file.size, False
        self._gzipped.read_up_to(1 << 61, 1)
        return self._gzipped.size or 0, self._gzipped.cut

"""Any store's file as a Python file object, for libraries that take one."""

from __future__ import annotations

import bisect
import io
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from feedline.core.storage_interface import File
from feedline.stores.read_ahead import reading_ahead


class RawReader(io.RawIOBase):
    """A base class for file objects that are only read. A subclass has `read` or `readinto`."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)


class _Reader(RawReader):
    def __init__(self, file: File, ahead: int) -> None:
        self.name = file.path
        self._file = file
        self._read = reading_ahead(file, ahead)
        self._at = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._at, self._file.size)[whence]
        if position < 0:
            raise OSError(f"{self.name} has no byte {position}")
        self._at = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = self._file.size - self._at
        count = left if size is None or size < 0 else min(size, left)
        if count <= 0:
            return b""
        self._at += count
        return self._read(self._at - count, count)


@dataclass(frozen=True)
class Excerpt:
    """Parts of a file that are in memory, each as (offset, bytes), in ascending order."""

    file: File
    parts: Sequence[tuple[int, NDArray[np.uint8]]]

    def reader(self) -> BinaryIO:
        """The whole file, for pyarrow, which takes what lies in a part without a copy."""
        return cast(BinaryIO, _ExcerptReader(self))


class _ExcerptReader(_Reader):
    def __init__(self, excerpt: Excerpt) -> None:
        super().__init__(excerpt.file, 0)
        self._parts = excerpt.parts

    def read_buffer(self, size: int) -> Any:
        before = bisect.bisect_right(self._parts, self._at, key=operator.itemgetter(0))
        for start, data in self._parts[:before][-1:]:
            if 0 <= size <= start + len(data) - self._at:
                self._at += size
                return data[self._at - size - start : self._at - start].data.toreadonly()
        return self.read(size)


def reader_of(file: File, ahead: int = 512 << 10) -> BinaryIO:
    """A file object for one thread. It reads up to `ahead` bytes ahead in a remote file."""
    return cast(BinaryIO, _Reader(file, ahead))


def read_whole(native: str | BinaryIO) -> bytes:
    """Read all of what a store's or a file's `native` returned: a path or a file object."""
    with open(native, "rb") if isinstance(native, str) else native as file:
        return file.read()

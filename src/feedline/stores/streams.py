"""Bytes that are read from start to end: a file, a pipe, or an open file object."""

from __future__ import annotations

import contextlib
import io
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

from feedline.core.errors import StorageError, UsageError, explain
from feedline.core.storage_interface import File
from feedline.stores.compressed import decompressed
from feedline.stores.seekable import RawReader, reader_of


class Stream(ABC):
    """A byte stream. `compression` is "none", "gzip", "bzip2", "zstd", "zip" or "infer"."""

    def __init__(self, name: str, compression: str = "infer") -> None:
        self.name = name
        self.compression = compression

    @contextlib.contextmanager
    def open(self, preview: bool = False) -> Iterator[BinaryIO]:
        """The decompressed content. `read(n)` gives fewer than n bytes only at the end.

        After a `preview`, the next `open` gives the same bytes again, from a pipe too.
        """
        with self.open_raw(preview) as raw, decompressed(raw, self.compression, self.name) as plain:
            yield plain

    @abstractmethod
    def open_raw(self, preview: bool = False) -> contextlib.AbstractContextManager[BinaryIO]:
        """The bytes as they are stored."""


class FileStream(Stream):
    def __init__(self, file: File, compression: str = "infer") -> None:
        super().__init__(file.path, compression)
        self.file = file

    def open_raw(self, preview: bool = False) -> BinaryIO:
        return reader_of(self.file, ahead=16 << 20)


class OneWay(Stream):
    """A stream that cannot go back, so that what a preview reads is kept for the next reader."""

    def __init__(self, name: str, compression: str = "infer") -> None:
        super().__init__(name, compression)
        self._busy = threading.Lock()
        self._connection: Any = None
        self._kept: list[bytes] = []

    @abstractmethod
    def connect(self) -> Any:
        """The next pass's bytes: an object with `close`, and `read(n)` that may give fewer."""

    @contextlib.contextmanager
    def open_raw(self, preview: bool = False) -> Iterator[BinaryIO]:
        if not self._busy.acquire(blocking=False):
            raise UsageError(f"{self.name} is being read already, and a pipe has one reader.")
        try:
            if self._connection is None:
                self._connection = self.connect()
            yield cast(BinaryIO, io.BufferedReader(_Replay(self._pieces(preview))))
        finally:
            if not preview:
                self.close()
            self._busy.release()

    def _pieces(self, keep: bool) -> Iterator[bytes]:
        yield from list(self._kept)
        while True:
            try:
                piece = self._connection.read(1 << 20)
            except (OSError, ValueError) as error:
                raise StorageError(f"{self.name} cannot be read: {explain(error)}.") from error
            if not piece:
                return
            if keep:
                self._kept.append(piece)
            yield piece

    def close(self) -> None:
        """End this pass. The next `open` connects again."""
        connection, self._connection, self._kept = self._connection, None, []
        if connection is not None:
            connection.close()

    def __getstate__(self) -> Any:
        raise UsageError(f"{self.name} is a pipe, which cannot be sent to another process.")


class _Replay(RawReader):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class OpenFile(OneWay):
    """The user's own file object, such as `sys.stdin.buffer`. It is theirs to close."""

    def __init__(self, file: Any, compression: str = "infer") -> None:
        name = getattr(file, "name", None)
        super().__init__(name if isinstance(name, str) else type(file).__name__, compression)
        if isinstance(file, io.TextIOBase):
            raise UsageError(
                f'{self.name} is open as text. Open it with "rb", or pass its .buffer.'
            )
        self._file = file
        self._start = file.tell() if getattr(file, "seekable", bool)() else None
        self._used = False

    def connect(self) -> Any:
        if self._start is not None:
            self._file.seek(self._start)
        elif self._used:
            raise UsageError(
                f"{self.name} has been read, and cannot go back. For more epochs, use a file."
            )
        self._used = True
        read = getattr(self._file, "read1", self._file.read)
        return SimpleNamespace(read=read, close=lambda: None)

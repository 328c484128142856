"""What a data store's `open_read` returns."""

from __future__ import annotations

import contextlib
import io
import numbers
from collections.abc import Iterator
from typing import Any, Self

from feedline.compat.mlio.errors import NotSupportedError, StreamError, of_stream
from feedline.core.arguments import integer
from feedline.core.errors import DataError, StorageError
from feedline.stores.streams import Stream


class MemorySlice(bytes):
    """Bytes from a stream."""


class InputStream:
    """A subclass writes `read(buffer)`, which fills the buffer and returns a count, and `close`."""

    seekable = False
    supports_zero_copy = False
    closed = False

    def read(self, size: Any) -> Any:
        """For a number, up to that many bytes. For a writable buffer, how many it has got."""
        raise NotSupportedError(f"{type(self).__name__} has no read method.")

    def seek(self, position: int) -> None:
        raise NotSupportedError("The stream can only be read from start to end.")

    @property
    def size(self) -> int:
        raise NotSupportedError("The stream's size is not known before its end.")

    @property
    def position(self) -> int:
        raise NotSupportedError("The stream does not count its bytes.")

    def close(self) -> None:
        """Release what the stream holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextlib.contextmanager
def as_stream_errors() -> Iterator[None]:
    try:
        yield
    except (DataError, StorageError) as error:
        raise of_stream(error) from None


class Opened(InputStream):
    def __init__(self, stream: Stream) -> None:
        self._exits = contextlib.ExitStack()
        self._content = self._exits.enter_context(stream.open())
        self._position = 0
        self.seekable = self._content.seekable()

    def _require_open(self) -> None:
        if self.closed:
            raise StreamError("The stream is closed.")

    def read(self, size: Any) -> Any:
        self._require_open()
        if not isinstance(size, numbers.Integral):
            target = memoryview(size).cast("B")
            data = self.read(len(target))
            target[: len(data)] = data
            return len(data)
        with as_stream_errors():
            data = MemorySlice(self._content.read(integer("size", size)))
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        if not self.seekable:
            super().seek(position)  # Which refuses.
        self._position = self._content.seek(min(integer("position", position), self.size))

    @property
    def size(self) -> int:
        self._require_open()
        if not self.seekable:
            return super().size
        size = self._content.seek(0, io.SEEK_END)
        self._content.seek(self._position)
        return size

    @property
    def position(self) -> int:
        return self._position

    def close(self) -> None:
        self.closed = True
        self._exits.close()


def read_some(stream: Any, size: int) -> bytes:
    """Read up to `size` bytes from an InputStream of any class, or from a Python file."""
    if isinstance(stream, Opened) or not isinstance(stream, InputStream):
        return stream.read(size)  # type: ignore[no-any-return]
    buffer = bytearray(size)
    return bytes(memoryview(buffer)[: stream.read(memoryview(buffer))])

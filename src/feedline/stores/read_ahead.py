"""Many small reads of a remote file as a few larger ones."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from feedline.core.storage_interface import File

_FIRST_BYTES = 64 << 10
_MOST_PIECES = 64


def reading_ahead(file: File, most: int, near: int = 0) -> Callable[[int, int], bytes]:
    """`file.read`, thread-safe. It fetches more and more at a time, up to `most` bytes, while
    each read starts at most `near` bytes after the last fetch, and holds up to twice as much."""
    return _Ahead(file, most, near).read if file.remote else file.read


class _Ahead:
    def __init__(self, file: File, most: int, near: int) -> None:
        self._file, self._most, self._near = file, most, near
        self._lock = threading.Lock()
        self._pieces: deque[tuple[int, bytes]] = deque(maxlen=_MOST_PIECES)
        self._step = _FIRST_BYTES

    def read(self, offset: int, length: int) -> bytes:
        if length >= self._most or offset + length > self._file.size:
            return self._file.read(offset, length)
        with self._lock:
            for start, data in self._pieces:
                if start <= offset and offset + length <= start + len(data):
                    return data[offset - start : offset - start + length]
            start, data = self._pieces[0] if self._pieces else (-1, b"")
            onward = start <= offset <= start + len(data) + self._near
            self._step = min(4 * self._step, self._most) if onward else _FIRST_BYTES
            head = data[offset - start :] if onward else b""
            more = min(max(length, self._step), self._file.size - offset - len(head))
            data = head + self._file.read(offset + len(head), more)
            while sum(len(held) for _, held in self._pieces) > self._most:
                self._pieces.pop()
            self._pieces.appendleft((offset, data))
            return data[:length]

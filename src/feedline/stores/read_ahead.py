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
    if not file.remote:
        return file.read
    lock, step = threading.Lock(), _FIRST_BYTES
    pieces: deque[tuple[int, bytes]] = deque(maxlen=_MOST_PIECES)

    def read(offset: int, length: int) -> bytes:
        nonlocal step
        if length >= most or offset + length > file.size:
            return file.read(offset, length)
        with lock:
            for start, data in pieces:
                if start <= offset and offset + length <= start + len(data):
                    return data[offset - start : offset - start + length]
            start, data = pieces[0] if pieces else (-1, b"")
            onward = start <= offset <= start + len(data) + near
            step = min(4 * step, most) if onward else _FIRST_BYTES
            head = data[offset - start :] if onward else b""
            more = min(max(length, step), file.size - offset - len(head))
            data = head + file.read(offset + len(head), more)
            while sum(len(held) for _, held in pieces) > most:
                pieces.pop()
            pieces.appendleft((offset, data))
            return data[:length]

    return read

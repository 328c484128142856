"""Bytes as a file that libsndfile reads without taking the GIL for each of its small reads."""

from __future__ import annotations

import contextlib
import io
import os
import threading

from feedline.core.callback_file import CallbackFile
from feedline.core.per_process_value import Lazy

_MOST_COPIED = 2 << 20
"""Copying more would cost more than the callbacks do."""
_threads = Lazy(threading.local)


def as_file(data: bytes) -> int | CallbackFile:
    """A descriptor is the thread's own, and holds the bytes until the thread asks again."""
    if len(data) <= _MOST_COPIED and hasattr(os, "memfd_create"):
        with contextlib.suppress(OSError):
            own = _threads.get()
            if not hasattr(own, "file"):
                own.file = _Descriptor(os.memfd_create("feedline-sound"), "r+")
            number: int = own.file.fileno()
            if os.pwrite(number, data, 0) == len(data):
                os.ftruncate(number, len(data))
                os.lseek(number, 0, os.SEEK_SET)
                return number
    return CallbackFile(data)


class _Descriptor(io.FileIO):
    def __del__(self) -> None:
        """It ends with its thread, which is no leak to warn of."""
        self.close()

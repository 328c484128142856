"""`direct://`: local files, read past the page cache with O_DIRECT."""

from __future__ import annotations

import errno
import mmap
import os
from collections.abc import Sequence
from typing import Any

from feedline.core.errors import UsageError
from feedline.core.storage_interface import Store
from feedline.stores.local import LocalFile, LocalStore
from feedline.stores.ranged import RangedFile

_ALIGNMENT = 4096


class DirectStore(LocalStore):
    def __init__(self) -> None:
        if not hasattr(os, "O_DIRECT"):
            raise UsageError(
                "direct:// needs O_DIRECT, which this system lacks. Give a plain path."
            )

    def file(self, path: str) -> DirectFile:
        return DirectFile(path)

    # LocalStore's own would open the path again, through the page cache.
    read = Store.read
    native = Store.native


class DirectFile(RangedFile):
    remote = False

    def __init__(self, path: str) -> None:
        self._local = LocalFile(path)
        self.path, self.size, self.version = path, self._local.size, self._local.version

    def fetch(self, spans: Sequence[tuple[int, int]]) -> list[Any]:
        def read_all(descriptor: int) -> list[Any]:
            return [_read(descriptor, start, stop) for start, stop in spans]

        return self._local.with_descriptor(read_all, os.O_DIRECT)


def _read(descriptor: int, start: int, stop: int) -> memoryview:
    first, done = start - start % _ALIGNMENT, 0
    buffer = memoryview(mmap.mmap(-1, stop - first + -stop % _ALIGNMENT, mmap.MAP_PRIVATE))
    while first + done < stop:
        more = os.preadv(descriptor, [buffer[done:]], first + done)
        if not more:
            raise OSError(errno.EIO, "the file shrank while it was read")
        done += more
    return buffer[start - first : stop - first]

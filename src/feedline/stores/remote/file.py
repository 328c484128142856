"""One object of an object store, as a `File`."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, run_starts
from feedline.stores.memory import MemoryFile
from feedline.stores.ranged import RangedFile
from feedline.stores.remote.block_cache import BlockCache
from feedline.stores.remote.client import Entry
from feedline.stores.remote.requests import GetRequest, Requests

_PART_BYTES = 8 << 20
"""One connection is slower than several, and a failure costs only one part."""
SHORT_ROW_BYTES = 16 << 10
_SCATTERED = 4
MOST_HELD_BYTES = 256 << 20


class _Tables:
    """Arrays of short rows, fetched whole: a request for each row would take far longer."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.held: weakref.WeakKeyDictionary[RemoteFile, dict[int, MemoryFile]]
        self.held = weakref.WeakKeyDictionary()

    def get(self, file: RemoteFile, start: int, size: int) -> MemoryFile | None:
        """The array, or None without room. Nothing is evicted, as a shuffle needs it again."""
        with self.lock:
            own = self.held.setdefault(file, {})
            if start not in own:
                used = sum(table.size for tables in self.held.values() for table in tables.values())
                if used + size <= MOST_HELD_BYTES:
                    own[start] = MemoryFile(file.read(start, size))
            return own.get(start)


_tables = Lazy(_Tables)


class RemoteFile(RangedFile):
    remote = True

    def __init__(self, requests: Requests, entry: Entry, cache: BlockCache | None) -> None:
        self.path, self.size, self.version = entry.key, entry.size or 0, entry.version
        self._requests = requests
        self._entry = entry
        self._cache = cache if entry.version else None

    def fetch(self, spans: Sequence[tuple[int, int]]) -> list[Any]:
        if self._cache is None:
            return self._download(spans)
        identity = f"{self.path} {self.size} {self.version}"
        return self._cache.read(identity, self.size, spans, self._download)

    def _download(self, spans: Sequence[tuple[int, int]]) -> list[Any]:
        parts = [
            [(first, min(stop, first + _PART_BYTES)) for first in range(start, stop, _PART_BYTES)]
            for start, stop in spans
        ]
        wanted = [GetRequest(*self._entry, part) for own in parts for part in own]
        got = iter(self._requests.get_all(wanted))
        return [next(got) if len(own) == 1 else b"".join(next(got) for _ in own) for own in parts]

    def gather(
        self, start: int, count: int, firsts: Indices, lengths: Indices, out: NDArray[Any]
    ) -> None:
        runs = len(run_starts(firsts, lengths))
        table = None
        if runs >= _SCATTERED and out.size < SHORT_ROW_BYTES * runs:
            table = _tables.get().get(self, start, count * out.shape[1])
        if table is None:
            super().gather(start, count, firsts, lengths, out)
        else:
            table.gather(0, count, firsts, lengths, out)

    def close(self) -> None:
        tables = _tables.get()
        with tables.lock:
            tables.held.pop(self, None)

"""Objects' sizes and versions from listings and earlier requests, so nothing is asked twice."""

from __future__ import annotations

import re
import sqlite3
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from feedline.stores.remote.client import Entry

_MOST_SAVED = 200_000
_ADD = """INSERT INTO objects VALUES (?, ?, ?) ON CONFLICT (url)
    DO UPDATE SET size = excluded.size, version = excluded.version WHERE size IS NULL"""
"""The version that was seen first stands."""


class MetadataCache:
    """Entries by URL, in a nameless SQLite database, which spills to a temporary file."""

    def __init__(self, entries: Iterable[Entry] = (), whole: Iterable[str] = ()) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute(
            "CREATE TABLE objects (url PRIMARY KEY, size, version) WITHOUT ROWID"
        )
        self.whole = set(whole)
        """The folders that were listed completely."""
        self.subfolders: dict[str, set[str]] = {}
        """The subfolders of each folder whose top level was listed completely."""
        self.absent: deque[str] = deque(maxlen=256)
        self.add(entries)

    def saved(self) -> tuple[list[Entry], set[str]]:
        """The constructor's arguments for a copy, which gets at most `_MOST_SAVED` entries."""
        entries = self._ask("SELECT * FROM objects LIMIT ?", _MOST_SAVED)
        return entries, set(self.whole) if len(entries) < _MOST_SAVED else set()

    def _ask(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def add(self, entries: Iterable[Entry]) -> None:
        with self._lock:
            self._database.executemany(_ADD, entries)

    def get(self, url: str) -> Entry | None:
        found = self._ask("SELECT * FROM objects WHERE url = ?", url)
        return Entry(*found[0]) if found else None

    def any_url(self) -> str | None:
        return next((url for (url,) in self._ask("SELECT url FROM objects LIMIT 1")), None)

    def covers(self, url: str) -> bool:
        return any(url[: slash.end()] in self.whole for slash in re.finditer("/", url))

    def lacks(self, url: str) -> bool:
        """For a URL that `get` does not find: whether it is known not to be there."""
        return self.covers(url) or url in tuple(self.absent)

    def below(self, folder: str, page: int = 1000) -> Iterator[Entry]:
        """The entries below `folder`, which ends in "/". The next character after "/" is "0"."""
        query = "SELECT * FROM objects WHERE url > ? AND url < ? ORDER BY url LIMIT ?"
        last = folder
        while found := self._ask(query, last, folder[:-1] + "0", page):
            yield from map(Entry._make, found)
            last = found[-1][0]

    def __del__(self) -> None:
        self._database.close()

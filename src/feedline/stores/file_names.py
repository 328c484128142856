"""Lists of file names in natural order, in memory that does not grow with their number."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import hashlib
import io
import itertools
import os
import re
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from feedline.cache_folder import cache_folder, remove_unused
from feedline.core.errors import StorageError
from feedline.core.per_process_value import Lazy

IN_MEMORY = 50_000
"""Longer lists are sorted on disk and kept in the cache folder."""
_DIGITS = re.compile(rb"0*([0-9]+)")
_ENDS = struct.Struct("<2q")


def natural_key(name: str) -> bytes:
    """Sorts 2 before 10, and a folder's files together."""
    raw = os.fsencode(name)
    keys = [_DIGITS.sub(_by_length, part) + b"\0" + part for part in raw.split(b"/")]
    return b"\0".join(keys)


def _by_length(match: re.Match[bytes]) -> bytes:
    return b"0%c%b" % (min(len(match[1]), 255), match[1])


def natural_sort(names: Iterable[str]) -> Iterator[str]:
    names = iter(names)
    first = list(itertools.islice(names, IN_MEMORY))
    if len(first) < IN_MEMORY:
        yield from sorted(first, key=natural_key)
        return
    import sqlite3

    # A nameless SQLite database sorts in temporary files, which it removes itself.
    with contextlib.closing(sqlite3.connect("")) as database:
        try:
            database.execute("CREATE TABLE names (key BLOB, name BLOB)")
            pairs = ((natural_key(n), os.fsencode(n)) for n in itertools.chain(first, names))
            database.executemany("INSERT INTO names VALUES (?, ?)", pairs)
            for (name,) in database.execute("SELECT name FROM names ORDER BY key"):
                yield os.fsdecode(name)
        except sqlite3.Error as error:
            raise StorageError(
                f"The list of files cannot be sorted: {error}. Set TMPDIR to a folder with room."
            ) from error


class Names:
    """A sequence of names, as one run of bytes followed by a table of offsets."""

    def __init__(self, names: Iterable[str]) -> None:
        names = iter(names)
        first = list(itertools.islice(names, IN_MEMORY))
        self._bytes: bytes | None = None
        self._file: Lazy[io.FileIO] | None = None
        folder = _index_folder() if len(first) == IN_MEMORY else None
        if folder is None:
            text = io.BytesIO()
            self._write(itertools.chain(first, names), text, io.BytesIO())
            self._bytes = text.getvalue()
            return
        try:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, "names")
                with draft.open("wb") as out, tempfile.TemporaryFile(dir=scratch) as table:
                    self._write(itertools.chain(first, names), out, table)
                # Named by its content, so that ranks which list the same folder share one file.
                path = draft.replace(folder / self.digest)
        except OSError as error:
            raise StorageError(
                f"The list of files cannot be kept in {folder}: {error.strerror}. "
                "Set FEEDLINE_CACHE to a folder with room."
            ) from error
        self._file = Lazy(functools.partial(io.FileIO, path))
        self._file.get()

    def _write(self, names: Iterator[str], text: IO[bytes], table: IO[bytes]) -> None:
        digest = hashlib.sha256()
        self._count = self._table = 0
        table.write(bytes(8))
        while run := [os.fsencode(name) for name in itertools.islice(names, 4096)]:
            ends = list(itertools.accumulate(map(len, run), initial=self._table))[1:]
            text.write(b"".join(run))
            table.write(struct.pack(f"<{len(run)}q", *ends))
            digest.update(b"\0".join([*run, b""]))
            self._count, self._table = self._count + len(run), ends[-1]
        table.seek(0)
        shutil.copyfileobj(table, text)
        self.digest = digest.hexdigest()

    def _read(self, offset: int, length: int) -> bytes:
        if self._file is None:
            assert self._bytes is not None
            return self._bytes[offset : offset + length]
        return os.pread(self._file.get().fileno(), length, offset)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> str:
        if not 0 <= number < self._count:
            raise IndexError(number)
        start, stop = _ENDS.unpack(self._read(self._table + 8 * number, 16))
        return os.fsdecode(self._read(start, stop - start))

    def __iter__(self) -> Iterator[str]:
        for first in range(0, self._count, 4096):
            count = min(4096, self._count - first) + 1
            ends = struct.unpack(f"<{count}q", self._read(self._table + 8 * first, 8 * count))
            text = self._read(ends[0], ends[-1] - ends[0])
            for start, stop in itertools.pairwise(ends):
                yield os.fsdecode(text[start - ends[0] : stop - ends[0]])


def _index_folder() -> Path | None:
    """The cache folder for long lists, or None if it is not writable, as in some containers."""
    folder = cache_folder() / "names-1"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    remove_unused(folder)
    return folder if os.access(folder, os.W_OK) else None


def fits_glob(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Both are split at slashes. Only `**` stands for several parts."""
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        rest = pattern[1:] or ["*"]
        return any(fits_glob(parts[skip:], rest) for skip in range(len(parts)))
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and fits_glob(parts[1:], pattern[1:])

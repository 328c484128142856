"""Indexes of files, such as record offsets, kept in the user's cache folder."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import struct
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from feedline.cache_folder import cache_folder, remove_unused
from feedline.core.errors import StorageError
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices
from feedline.core.storage_interface import File
from feedline.stores.place import file_fingerprint

Found: TypeAlias = tuple[Indices, dict[str, Any]]
"""A table of numbers, and notes that JSON can hold."""

_HEAD = struct.Struct("<qI4x")
_HELD_BYTES = 64 * 1024
"""Larger tables are mapped, so that memory does not grow with the data."""


class Index:
    """The result of `scan`, which runs only if this version of the file has not been scanned.

    `kind` names the scan and its version. Without a writable cache the result stays in memory.
    """

    def __init__(self, file: File, kind: str, scan: Callable[[], Found]) -> None:
        lasting = file.version is not None
        path = _path(file, kind) if lasting else Path()
        found = _load(path) if lasting else None
        stored = found is not None
        if found is None:
            found = scan()
            stored = lasting and _save(path, found)
        table, self.notes = found
        self._held: Indices | None = None
        self._mapped = Lazy(functools.partial(_map, path, len(table)), handle=True)
        if not stored or table.nbytes <= _HELD_BYTES:
            self._held = np.array(table)

    @property
    def table(self) -> Indices:
        return self._mapped.get() if self._held is None else self._held


def remembered(digest: str, find: Callable[[], Indices]) -> Indices:
    """The result of `find`, cached on disk under this digest."""
    path = cache_folder() / "indexes-1" / digest
    if (found := _load(path)) is None:
        _save(path, found := (find(), {}))
    return found[0]


def _path(file: File, kind: str) -> Path:
    # The content counts too, because archives and copies hand out old modification times.
    key = (kind, file.path, file.size, file.version, file.remote or file_fingerprint(file))
    return cache_folder() / "indexes-1" / hashlib.sha256(ascii(key).encode()).hexdigest()


def _load(path: Path) -> Found | None:
    try:
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        count, checksum = _HEAD.unpack_from(content.data)
    except (OSError, ValueError, struct.error):
        return None
    body = content[_HEAD.size :]
    if zlib.crc32(body.data, count & 0xFFFFFFFF) != checksum or not 0 <= 8 * count < len(body):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return body[: 8 * count].view("<i8"), json.loads(body[8 * count :].tobytes())


def _map(path: Path, count: int) -> Indices:
    try:
        return np.asarray(np.memmap(path, "<i8", "r", _HEAD.size, (count,)))
    except (OSError, ValueError) as error:
        raise StorageError(f"The index {path} is gone. Open the data again.") from error


def _save(path: Path, found: Found) -> bool:
    table, notes = np.ascontiguousarray(found[0], "<i8"), json.dumps(found[1]).encode()
    checksum = zlib.crc32(notes, zlib.crc32(table.data, len(table) & 0xFFFFFFFF))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_unused(path.parent)
        # Renamed into place, because other ranks scan the same file at the same time.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.writelines([_HEAD.pack(len(table), checksum), table.data, notes])
        os.replace(draft.name, path)
    except OSError:
        return False
    return True

"""A digest that tells whether an interrupted conversion was of the same data and options.

A source's fingerprint only samples the bytes, and knows nothing of options such as `fill`. So
this takes all that the source holds, and the size and version of every file that it reads.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import os
import pickle
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.core.per_process_value import Lazy
from feedline.core.source import Source
from feedline.sources.view import View
from feedline.stores.ranged import each

_BLOCKS_AT_ONCE = 4096
_PASSING = (
    "RemoteStore",
    "Requests",
    "BlockCache",
    "FixedLayout",
    "VariableLayout",
    "Parser",
    "CsvFile",
    "RecordFile",
)
"""Classes that hold credentials, caches or hints for speed. By name, to spare their import."""


class _UnknownError(Exception):
    """A value cannot be hashed in a way that would show a change."""


def identity(view: View, *settings: object) -> str | None:
    """The digest, or None for the user's own code, which may give other samples each time."""
    digest = _Digest()
    try:
        digest.add((view.fingerprint(), view, settings))
        for paths in _paths(view.source):
            digest.add(each(digest.version_of, paths, view.source.hints.remote))
    except (_UnknownError, RecursionError):
        return None
    return digest.hash.hexdigest()[:32]


def _paths(source: Source) -> Iterator[list[str]]:
    count, before = source.blocks.count, set[str]()
    for first in range(0, count, _BLOCKS_AT_ONCE):
        found = set(source.paths(np.arange(first, min(count, first + _BLOCKS_AT_ONCE))))
        yield sorted(found - before)
        before = found


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}
        """Each object's number, by its id. The object is held so that no other gets that id."""
        self._store: Any = None

    def version_of(self, path: str) -> tuple[object, ...]:
        if "://" in path and self._store is not None:
            file = self._store.size(path) and self._store.file(path)
            return (path, file.size, file.version) if file else (path,)
        try:
            status = os.stat(path)
        except OSError:  # A Zarr chunk that was never written, or data in memory.
            return (path,)
        return path, status.st_size, status.st_mtime_ns

    def _take(self, label: str, data: Any = b"") -> None:
        self.hash.update(f"{label} {len(data)};".encode())
        self.hash.update(data)

    def add(self, value: Any) -> None:
        kind = type(value)
        if value is None or isinstance(value, str | int | float | np.dtype | np.generic):
            self._take(kind.__name__, ascii(value).encode())
        elif isinstance(value, bytes | bytearray | memoryview):
            self._take("bytes", memoryview(value).cast("B"))
        elif isinstance(value, np.ndarray):
            self._array(value)
        elif isinstance(value, Mapping):
            self.add([pair for pair in value.items() if not self._passes(pair[1])])
        elif isinstance(value, list | tuple | set | frozenset):
            self._take(f"{len(value)} items")
            for item in sorted(value, key=repr) if isinstance(value, set | frozenset) else value:
                self.add(item)
        elif id(value) in self._seen:
            self._take(f"object {self._seen[id(value)][0]} again")
        elif not self._passes(value):
            self._seen[id(value)] = len(self._seen), value
            self._object(value)

    def _passes(self, value: object) -> bool:
        if type(value).__name__ == "RemoteStore":
            self._store = value
        return isinstance(value, Lazy) or (
            type(value).__name__ in _PASSING and type(value).__module__.startswith("feedline.")
        )

    def _array(self, array: Any) -> None:
        self._take(f"{array.dtype} {array.shape}")
        if isinstance(array, np.ma.MaskedArray):
            self.add((np.ma.getmaskarray(array), array.filled(0)))
        elif array.dtype.hasobject:
            self.add(array.tolist())
        else:
            rows = np.atleast_1d(array)
            for part in np.array_split(rows, 1 + rows.nbytes // 2**24):
                self.hash.update(part.tobytes())

    def _object(self, value: Any) -> None:
        kind = type(value)
        self._take(kind.__qualname__)
        if isinstance(value, Source) and value.hints.user_code:
            raise _UnknownError
        if isinstance(value, type | types.FunctionType):
            if "<" in value.__qualname__ and not value.__module__.startswith("feedline."):
                raise _UnknownError  # The name of a lambda or a closure says nothing.
            self._take(value.__qualname__)
        elif isinstance(value, functools.partial):
            self.add((value.func, value.args, value.keywords))
        elif isinstance(value, types.MethodType):
            self.add((value.__func__, value.__self__))
        elif dataclasses.is_dataclass(value):
            self.add([getattr(value, field.name) for field in dataclasses.fields(value)])
        elif isinstance(state := value.__getstate__(), dict):
            # What is computed on first use follows from the rest, and may not be there yet.
            lazy = functools.cached_property
            self.add({n: v for n, v in state.items() if type(getattr(kind, n, None)) is not lazy})
        else:
            try:
                self.add(pickle.dumps(value))
            except Exception:
                raise _UnknownError from None

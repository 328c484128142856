"""Reading the files that a column of paths names."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import BYTES
from feedline.core.source import Source, Times, read, spread
from feedline.core.storage_interface import Store
from feedline.formats.memory_limit import require_room
from feedline.formats.sample_files import attempt
from feedline.sources.derived import Derived, SameSamples
from feedline.sources.in_memory import InMemory
from feedline.stores.local import LocalStore
from feedline.stores.place import StoreFor, path_of, url_scheme
from feedline.stores.ranged import each

_PROBED = 16


@dataclass(frozen=True)
class MediaRoot:
    """Where paths start: at `folder`, or without one beside the file that lists them."""

    store: Store
    folder: str | None
    local_list: bool

    @classmethod
    def of(cls, listed_in: Store | None, given: Any, store_for: StoreFor) -> MediaRoot:
        """`listed_in` is None for data that is no file, whose paths start in the working folder."""
        local = listed_in is None or not listed_in.remote
        if given is None:
            return cls(listed_in or LocalStore(), None if listed_in else os.getcwd(), local)
        if not isinstance(given, str | os.PathLike):
            raise UsageError(f"media_root must be the path of a folder, not {given!r}.")
        store, folder = store_for(given)
        if store.kind(folder) != "folder":
            raise UsageError(f"media_root is {given}, which is no folder. Check the path.")
        return cls(store, folder, local)

    def find(self, written: str, folder: str) -> str:
        """A list may come from anyone, so it must not lead to the user's other data."""
        scheme, path = url_scheme(written), written.replace("\\", "/")
        if path.startswith("/") or scheme == "file":
            if self.local_list and not self.store.remote:
                return path_of(path)
        else:
            start = folder.partition("://")[0] + "://" if url_scheme(folder) else ""
            whole = path.partition("://")[2] if scheme else f"{folder[len(start) :]}/{path}"
            found = start + posixpath.normpath(whole)
            if scheme in (None, url_scheme(folder)) and found.startswith(folder.rstrip("/") + "/"):
                return found
        # A query may hold a signature.
        shown = written.partition("?")[0][:200]
        raise BadSampleError(f"{shown!r} lies outside {folder}. Name a folder above as media_root=")

    def read(self, path: str) -> bytes:
        present = self.store.remote or os.path.isfile(path)
        data = self.store.read_if_present(path) if present else None
        if data is None:
            raise BadSampleError(f"there is no file {path}. If it lies elsewhere, pass media_root=")
        return data


class _MediaFiles(SameSamples, Derived):
    """`paths` has, for each column that gets bytes, the column that names a file in their place."""

    def __init__(self, inner: Source, paths: Mapping[str, str], root: MediaRoot) -> None:
        super().__init__(inner)
        self.inner, self.blocks, self._paths, self._root = inner, inner.blocks, paths, root
        self.schema = {**inner.schema, **dict.fromkeys(paths, replace(BYTES, nullable=True))}
        self.hints = replace(self.hints, remote=self.hints.remote or root.store.remote)
        self._starts, self._folders = np.zeros(1, np.int64), [root.folder or ""]
        if root.folder is None:
            self._starts = inner.first_of_each_file()
            self._folders = [posixpath.dirname(inner.locate(n)[0]) for n in self._starts.tolist()]

    def _wanted(self, rows: Rows, indices: Indices) -> Iterator[tuple[str, int, Any]]:
        """For each value its column and row, and its bytes, its file's path, an error or None."""
        owners = (np.searchsorted(self._starts, indices, "right") - 1).tolist()
        for name, other in self._paths.items():
            pairs = zip(rows.columns[name], rows.columns[other], owners, strict=True)
            for row, (data, path, owner) in enumerate(pairs):
                if isinstance(pair := data, Mapping):
                    data, path = pair.get("bytes"), pair.get("path")
                found: Any = data if isinstance(data, bytes) else None
                if found is None and isinstance(path, str | os.PathLike) and row not in rows.bad:
                    found = attempt(self._root.find, os.fspath(path), self._folders[owner])
                yield name, row, found

    def _loaded(self, rows: Rows, indices: Indices) -> Rows:
        def load(found: Any) -> Any:
            return attempt(self._root.read, found) if isinstance(found, str) else found

        wanted, bad = list(self._wanted(rows, indices)), dict(rows.bad)
        values = each(load, [found for _, _, found in wanted], self._root.store.remote)
        columns = {name: np.empty(rows.size, object) for name in self._paths}
        for (name, row, _), value in zip(wanted, values, strict=True):
            if isinstance(value, BadSampleError):
                bad.setdefault(row, value)
            else:
                columns[name][row] = value
        return Rows(rows.columns | columns, rows.size, bad)

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        rows = self.inner.read_blocks(blocks, times)
        with times.fetching():
            return self._loaded(rows, self.blocks.members(blocks))

    def read_plain(self, index: int) -> Sample:
        sample = self.inner.read_plain(index)
        rows = Rows({name: column_ops.objects([value]) for name, value in sample.items()}, 1)
        rows = self._loaded(rows, np.array([index]))
        for error in rows.bad.values():
            raise error
        return rows.sample(0)

    def files(self, indices: Indices) -> list[str]:
        rows = read(self.inner, self.blocks.read_of(indices))
        return [found for _, _, found in self._wanted(rows, indices) if isinstance(found, str)]

    def paths(self, blocks: Indices) -> Iterator[str]:
        yield from self.inner.paths(blocks)
        if self.blocks.single:
            yield from self.files(blocks)


def with_files(table: Source, paths: Mapping[str, str], root: MediaRoot) -> Source:
    """A table of paths is held in memory, so that each batch reads only its own samples' files."""
    source = _MediaFiles(table, paths, root)
    first = max(min(len(table), _PROBED), int(table.blocks.sizes(np.arange(len(table))[:1]).sum()))
    named = source.files(np.array(spread(first, _PROBED), np.int64))
    if not named and any(table.schema[name].kind == "bytes" for name in paths):
        return source  # The table holds the bytes, and paths are the exception.
    if not table.blocks.single:
        cure = "list the files in several tables, and open fewer"
        require_room(len(table) * table.sample_bytes, table.locate(0)[0], cure)
        source = _MediaFiles(InMemory(table), paths, root)
    sizes = each(lambda path: root.store.size(path) or 0, named, root.store.remote)
    source.sample_bytes += sum(sizes) * len(paths) // max(1, len(sizes))
    return source

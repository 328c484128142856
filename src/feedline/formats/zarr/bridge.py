"""Feedline's stores as zarr-python's, for what is no local path."""

from __future__ import annotations

import asyncio
import posixpath
import zipfile
from collections.abc import AsyncIterator, Iterable
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest
from zarr.abc.store import Store as ZarrStore

from feedline.core.storage_interface import Store


class Bridge(ZarrStore):
    """Reads the folder or the zip archive at `root`."""

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, store: Store, root: str) -> None:
        super().__init__(read_only=True)
        self._store, self._root = store, root
        zipped = store.kind(root) == "file"
        self._archive = zipfile.ZipFile(store.file(root).native()) if zipped else None

    def __eq__(self, other: object) -> bool:
        return self is other

    def _read(self, key: str, part: Any) -> bytes | None:
        path = posixpath.join(self._root, key)
        if self._archive is not None:
            data = self._archive.read(key) if self._has(key) else None
            return data and data[_as_slice(part)]
        if part is None or not self._has(key):
            return self._store.read_if_present(path)
        file = self._store.file(path)
        start, stop, _ = _as_slice(part).indices(file.size)
        return file.read(start, max(0, stop - start))

    def _has(self, key: str) -> bool:
        if self._archive is not None:
            return key in self._archive.NameToInfo
        return self._store.size(posixpath.join(self._root, key)) is not None

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await asyncio.to_thread(self._read, key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[Any]) -> list[Any]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._has, key)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        if self._archive is None:
            names = [name for name, _ in self._store.children(posixpath.join(self._root, prefix))]
        else:
            prefix = posixpath.join(prefix, "")
            inside = (n[len(prefix) :] for n in self._archive.namelist() if n.startswith(prefix))
            names = [name.partition("/")[0] for name in inside]
        for name in filter(None, dict.fromkeys(names)):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for name in self._archive.namelist() if self._archive else self._store.walk(self._root):
            if name.startswith(prefix):
                yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()


def _as_slice(part: Any) -> slice:
    if part is None:
        return slice(None)
    if isinstance(part, RangeByteRequest):
        return slice(part.start, part.end)
    return slice(part.offset if isinstance(part, OffsetByteRequest) else -part.suffix, None)

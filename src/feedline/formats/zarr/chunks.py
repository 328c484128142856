"""Reading Zarr's chunks. zarr-python costs a millisecond a call, so they are read directly."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError, DataError, StorageError, listing
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices
from feedline.core.source import spread
from feedline.core.storage_interface import File, Store
from feedline.formats.arrays.base import Array, LibraryArray
from feedline.formats.arrays.chunked import Cell, ChunkedArray, Grid, cells_of
from feedline.formats.zarr.codecs import Decoder, crc32c, decoder_of, zstd
from feedline.jit import native
from feedline.jit.loading import GATHER, GATHER_BYTES
from feedline.stores.local import LocalStore, read_pieces
from feedline.stores.ranged import each

_ABSENT = 2**64 - 1
_INDEX_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]


@dataclass(frozen=True)
class Keys:
    """An array's files: its chunks, or its shards. `complete` says that all were written."""

    store: Store
    folder: str
    pattern: str
    counts: tuple[int, ...]
    rows: int
    complete: bool
    metadata: File | None
    """The array's own, if it is local. It changes when the array is written anew."""

    @classmethod
    def of(cls, store: Store, root: str, node: Any, complete: bool) -> Keys:
        sizes = node.shards or node.chunks
        axes = zip(node.shape, sizes, strict=True)
        counts = tuple(-(-size // max(1, each)) for size, each in axes)
        pattern = node.metadata.encode_chunk_key((0,) * node.ndim).replace("0", "{}")
        folder = posixpath.join(root, node.path, "")
        if store.remote:  # The store then knows a chunk that is lost or replaced later.
            collections.deque(store.walk(folder), maxlen=0)
        own = folder + ("zarr.json" if node.metadata.zarr_format == 3 else ".zarray")
        metadata = store.file(own) if not store.remote and store.kind(own) else None
        keys = cls(store, folder, pattern, counts, sizes[0], complete, metadata)
        if node.metadata.zarr_format == 2 and node.ndim > 1:
            keys._require_stated_separator()
        return keys

    def _require_stated_separator(self) -> None:
        """Old nested stores do not state theirs, and zarr-python then finds no chunk at all."""
        first, other = self.path((0,) * len(self.counts)), "." if "/" in self.pattern else "/"
        key = other.join("0" * len(self.counts))
        if self.store.size(first) is None and self.store.size(self.folder + key) is not None:
            raise DataError(
                f"{self.folder} has the chunk {key}, which its .zarray names otherwise, so all "
                f'would read as the fill value. Set "dimension_separator": "{other}" there.'
            )

    def path(self, cell: Cell) -> str:
        return self.folder + self.pattern.format(*cell)

    def paths(self, starts: Indices, counts: Indices) -> Iterator[str]:
        return map(self.path, sorted(cells_of(starts, counts, self.rows, self.counts)))

    def probed(self) -> list[str]:
        first = (0,) * (len(self.counts) - 1)
        return [self.path((band, *first)) for band in spread(self.counts[0], 3)]

    def absent(self, path: str) -> None:
        """Raises unless this missing chunk may read as the fill value."""
        if not any(self.store.kind(self.folder + name) for name in ("zarr.json", ".zarray")):
            raise StorageError(f"{self.folder} has gone since it was opened.")
        if self.metadata is not None:
            self.metadata.native()
        if self.complete:
            raise BadSampleError("this chunk is lost: feedline.json says that it was written", path)

    def missing(self, paths: Iterable[str]) -> list[str]:
        paths = list(paths)
        sizes = each(self.store.size, paths, self.store.remote)
        return [path for path, size in zip(paths, sizes, strict=True) if size is None]

    def doubts(self) -> Iterator[str]:
        cells = itertools.product(*map(range, self.counts))
        lost = self.missing(map(self.path, cells))
        if lost and not self.complete:
            names = listing(path[len(self.folder) :] for path in lost)
            yield (
                f"{self.folder} lacks the chunks {names}. Zarr reads them as the fill value: "
                "that is right if they were never written, and wrong if they were lost."
            )


@dataclass(eq=False)
class ThroughZarr(LibraryArray):
    """An array that zarr-python reads. `keys` is None in a zipped store."""

    keys: Keys | None = None

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        if self.keys is not None:
            for path in self.keys.missing(self.keys.paths(starts, counts)):
                self.keys.absent(path)
        return super().fetch(starts, counts)

    def paths(self, starts: Indices, counts: Indices) -> Iterator[str]:
        return self.keys.paths(starts, counts) if self.keys else super().paths(starts, counts)

    def doubts(self) -> Iterator[str]:
        return self.keys.doubts() if self.keys else iter(())


class _Chunks(ChunkedArray):
    def __init__(
        self, keys: Keys, name: str, handle: Lazy[Any], grid: Grid, decoders: Sequence[Decoder]
    ) -> None:
        super().__init__(keys.folder, name, handle, grid)
        self.keys = keys
        self._decoders = decoders

    def chunk_path(self, cell: Cell) -> str:
        return self.keys.path(cell)

    def _kernel(self) -> Any:
        return GATHER.get(self.length * self.row_bytes >= GATHER_BYTES)

    def read_chunks(self, cells: Sequence[Cell]) -> Sequence[Any]:
        store = self.keys.store
        if type(store) is not LocalStore or not (kernel := self._kernel()):
            return each(self._read_chunk, cells, store.remote)
        found = self._read_at_once(kernel, cells)
        return [
            self._read_chunk(cell) if chunk is None else chunk.data
            for cell, chunk in zip(cells, found, strict=True)
        ]

    @property
    def _room(self) -> int:
        """More than any codec makes of a chunk."""
        return self.grid.chunk_bytes * 65 // 64 + 1024

    def _read_at_once(self, kernel: Any, cells: Sequence[Cell]) -> list[Any]:
        """None for a chunk that is absent, or odd in any way."""
        room = self._room
        found = read_pieces(kernel, [(self.keys.path(cell), 0, room) for cell in cells])
        return [None if chunk is None or len(chunk) == room else chunk for chunk in found]

    def decompress_into(self, chunks: Sequence[Any], out: Any) -> bool:
        only_zstd = [getattr(decoder, "func", None) for decoder in self._decoders] == [zstd]
        if not (only_zstd and all(chunks) and (kernel := self._kernel()) and all(native.zstd())):
            return False
        table = np.empty((len(chunks), 4), np.int64)
        table[:, 0] = [np.frombuffer(chunk, np.uint8).ctypes.data for chunk in chunks]
        table[:, 1] = list(map(len, chunks))
        table[:, 3] = size = self.grid.chunk_bytes
        table[:, 2] = out.ctypes.data + size * np.arange(len(chunks))
        kernel.unzstd(*native.zstd(), table)
        return not table[:, 3].any()

    def _read_chunk(self, cell: Cell) -> bytes | None:
        path = self.keys.path(cell)
        chunk = self.keys.store.read_if_present(path)
        if chunk is None:
            self.keys.absent(path)
        return chunk

    def decompress(self, stored: Any) -> Any:
        for decoder in self._decoders:
            stored = decoder(stored, self.grid.chunk_bytes)
        return stored

    def paths(self, starts: Indices, counts: Indices) -> Iterator[str]:
        return self.keys.paths(starts, counts)

    def doubts(self) -> Iterator[str]:
        return self.keys.doubts()


def _shard_index(
    keys: Keys, inner: tuple[int, ...], at_end: bool, path: str
) -> tuple[File, Any] | None:
    if keys.store.size(path) is None:
        keys.absent(path)
        return None
    file, size = keys.store.file(path), 16 * math.prod(inner) + 4
    try:
        index = crc32c(file.read(max(0, file.size - size) if at_end else 0, size), 0)
    except ValueError:
        raise BadSampleError("the shard is cut off, or its index is damaged", path) from None
    return file, np.frombuffer(index, "<u8").reshape(*inner, 2)


class _Shards(_Chunks):
    """Files that hold `inner` chunks each, and an index of them."""

    def configure(self, inner: tuple[int, ...], index_at_end: bool) -> _Shards:
        self._inner = inner
        read_index = functools.partial(_shard_index, self.keys, inner, index_at_end)
        self._indexes = Lazy(
            functools.partial(_cached, read_index, (16 << 20) // (16 * math.prod(inner) + 1024))
        )
        return self

    def chunk_path(self, cell: Cell) -> str:
        return self.keys.path(tuple(map(operator.floordiv, cell, self._inner)))

    def _find(self, cell: Cell) -> tuple[File, int, int] | None:
        """The chunk's shard, offset and size."""
        outer, inside = zip(*map(divmod, cell, self._inner), strict=True)
        if not (shard := self._indexes.get()(self.keys.path(outer))):
            return None
        offset, size = shard[1][inside].tolist()
        return None if offset == _ABSENT else (shard[0], offset, size)

    def _read_chunk(self, cell: Cell) -> bytes | None:
        found = self._find(cell)
        return bytes(found[0].read(*found[1:])) if found else None

    def _read_at_once(self, kernel: Any, cells: Sequence[Cell]) -> list[Any]:
        room, found = self._room, zip(cells, map(self._find, cells), strict=True)
        sound = {c: own for c, own in found if own and own[2] < room and own[1] < own[0].size}
        pieces = [(file.path, offset, size) for file, offset, size in sound.values()]
        chunks = dict(zip(sound, read_pieces(kernel, pieces) if pieces else (), strict=True))
        for file in {own[0] for own in sound.values()}:
            file.native()  # It raises if the shard has changed.
        whole = {c: own for c, own in chunks.items() if own is not None and len(own) == sound[c][2]}
        return list(map(whole.get, cells))


def _cached(function: Callable[[str], Any], entries: int) -> Callable[[str], Any]:
    return functools.lru_cache(max(4, entries))(function)


def fast_array(keys: Keys, node: Any, handle: Lazy[Any]) -> Array | None:
    """None for codecs that only zarr-python knows."""
    meta, dtype, sharding = node.metadata.to_dict(), np.dtype(node.dtype), None
    if dtype.kind not in "biufc":
        return None
    if meta["zarr_format"] == 2:
        if meta["filters"]:
            return None
        names = [meta["compressor"]["id"]] if meta["compressor"] else []
    else:
        codecs = list(meta["codecs"])
        if [codec["name"] for codec in codecs] == ["sharding_indexed"]:
            sharding = codecs[0]["configuration"]
            if list(sharding["index_codecs"]) != _INDEX_CODECS:
                return None
            codecs = list(sharding["codecs"])
        if codecs[0]["name"] != "bytes":
            return None
        big = codecs[0].get("configuration", {}).get("endian") == "big"
        dtype = dtype.newbyteorder(">" if big else "<")
        names = [codec["name"] for codec in codecs[:0:-1]]
    decoders = [decoder for name in names if (decoder := decoder_of(name))]
    # Inflating needs the size of its output, which is only known for the innermost layer.
    if len(decoders) < len(names) or set(names[:-1]) - {"crc32c"}:
        return None
    fill = 0 if node.fill_value is None else node.fill_value
    grid = Grid(node.shape, node.chunks, dtype, fill, meta.get("order") == "F")
    if sharding is None:
        return _Chunks(keys, node.path, handle, grid, decoders)
    inner = tuple(shard // chunk for shard, chunk in zip(node.shards, node.chunks, strict=True))
    at_end = getattr(sharding["index_location"], "value", sharding["index_location"]) == "end"
    return _Shards(keys, node.path, handle, grid, decoders).configure(inner, at_end)

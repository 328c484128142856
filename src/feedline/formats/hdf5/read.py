"""Reading HDF5.

h5py holds one lock for all calls, so it is asked once for offsets, and our threads read and
inflate the bytes themselves. Layouts that this does not cover go through h5py.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np

from feedline.core.errors import DataError, FeedlineError, StorageError, explain
from feedline.core.per_process_value import Lazy
from feedline.core.schema import BYTES, NESTED, TEXT, Column, array_column, choose
from feedline.core.source import Source
from feedline.core.storage_interface import File
from feedline.formats.arrays.base import Array, ContiguousArray, LibraryArray
from feedline.formats.arrays.chunked import Cell, ChunkedArray, Grid, inflate, unshuffle
from feedline.formats.arrays.source import ArraySource
from feedline.formats.base import Request
from feedline.formats.hdf5 import HDF5_SUFFIXES
from feedline.formats.memory_limit import require_room
from feedline.sources.concat import join
from feedline.stores.place import file_fingerprint

_DEFLATE, _SHUFFLE, _FLETCHER32 = 1, 2, 3


@contextlib.contextmanager
def _understood(file: File) -> Iterator[None]:
    try:
        yield
    except FeedlineError:
        raise
    except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
        if getattr(error, "errno", None):
            raise StorageError(f"{file.path} cannot be read: {explain(error)}.") from error
        if file.read(0, min(3, file.size)) == b"CDF":
            raise DataError(
                f"{file.path} is NetCDF-3, which is not HDF5. Convert it with `nccopy -k nc4`."
            ) from None
        raise DataError(
            f"{file.path} is no HDF5 file, or is cut off or damaged ({explain(error)}). "
            "Copy or write it again."
        ) from None


def _open_file(file: File) -> Any:
    import h5py

    with _understood(file):
        return h5py.File(file.native(), "r")


def _open_array(file: File, path: str) -> Any:
    import h5py

    dataset = _open_file(file)[path]
    if "unknown" in str(dataset.compression):  # In a new process the plug-ins are not loaded yet.
        _load_plugins()
    text = h5py.check_string_dtype(dataset.dtype)
    return dataset.asstr("utf-8") if text and text.length is None else dataset


def open_hdf5(request: Request) -> Source:
    files = request.files("HDF5", HDF5_SUFFIXES)
    return join(list(files), lambda path: _open_one(files.store.file(path), request))


def _open_one(file: File, request: Request) -> Source:
    with _understood(file), _open_file(file) as root:
        paths = {
            unquote(path) if request.stored else path: path
            for path in _array_paths(root, request.columns)
        }
        wanted = request.columns and [n if n in paths else n.lstrip("/") for n in request.columns]
        names = choose(paths, wanted, file.path)
        arrays = {
            label: _array(file, root, paths[name])
            for label, name in zip(request.columns or names, names, strict=True)
        }
    source = ArraySource(file.path, arrays, "h5py", functools.partial(file_fingerprint, file))
    source.close()  # So that the user may open the file for writing.
    return source


def _array_paths(root: Any, wanted: Sequence[str] | None) -> list[str]:
    import h5py

    def is_array(path: str) -> bool:
        node = root.get(path)
        return isinstance(node, h5py.Dataset) and bool(node.shape)

    if wanted and all(name.strip("/") and "%" not in name and is_array(name) for name in wanted):
        return [name.lstrip("/") for name in wanted]  # Walking a large file takes long.
    paths: list[str] = []
    root.visit_links(paths.append)
    for path in paths:
        if root.get(path) is None and not wanted:
            raise DataError(
                f"{root.filename}: the link {path!r} leads nowhere. Name the others with columns=."
            )
    # NetCDF keeps an empty array for each dimension.
    return [p for p in paths if is_array(p) and b"but not a netCDF variable" not in _label(root[p])]


def _label(dataset: Any) -> bytes:
    label = dataset.attrs.get("NAME")
    return label if isinstance(label, bytes) else b""


def _column(dataset: Any) -> Column:
    import h5py

    shape, dtype = dataset.shape[1:], dataset.dtype
    if text := h5py.check_string_dtype(dtype):
        return NESTED if shape else TEXT if text.length is None else BYTES
    if (element := h5py.check_vlen_dtype(dtype)) is not None and not shape:
        return array_column(element, [None])
    return array_column(dtype.base, (*shape, *dtype.shape))


def _require_readable(file: File, dataset: Any, path: str, filters: Sequence[int]) -> None:
    import h5py

    if not all(map(h5py.h5z.filter_avail, filters)):
        _load_plugins()
    for number in filters:
        if not h5py.h5z.filter_avail(number):
            raise DataError(
                f"{file.path}: array {path!r} needs filter {number}. Install hdf5plugin."
            )
    if (dataset.is_virtual or dataset.external) and not isinstance(file.native(), str):
        raise DataError(
            f"{file.path}: array {path!r} lies in other files, which HDF5 finds only by local "
            "paths. Open a local copy."
        )
    # HDF5 would read a virtual array's lost parts as the fill value.
    for name in (
        {part.file_name for part in dataset.virtual_sources()} if dataset.is_virtual else ()
    ):
        folders = (
            os.path.dirname(dataset.file.filename),
            "",
            *os.environ.get("HDF5_VDS_PREFIX", "").split(":"),
        )
        places = [
            os.path.join(folder, n) for folder in folders for n in (name, os.path.basename(name))
        ]
        if "%" not in name and not any(map(os.path.exists, places)):
            raise DataError(f"{file.path}: array {path!r} lies in {name}, which is not there.")


def _load_plugins() -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module("hdf5plugin")


def _array(file: File, root: Any, path: str) -> Array:
    import h5py

    dataset = root[path]
    column, length, dtype = _column(dataset), dataset.shape[0], dataset.dtype
    handle = Lazy(functools.partial(_open_array, file, path), handle=True)
    plist = dataset.id.get_create_plist()
    filters = [plist.get_filter(number)[0] for number in range(plist.get_nfilters())]
    _require_readable(file, dataset, path, filters)
    same_bytes = (
        column.form == "dense"
        and not dtype.shape
        and dataset.size
        and (dataset.id.get_type() == h5py.h5t.py_create(dtype, logical=True))
    )
    if same_bytes and dataset.file == root and not dataset.is_virtual:
        # HDF5 lists chunks at the wrong places if the one growing axis is not the first.
        listable = dataset.maxshape[0] is None or dataset.maxshape.count(None) != 1
        if dataset.chunks is None and dataset.id.get_storage_size() == dataset.nbytes:
            if (offset := dataset.id.get_offset()) is not None:
                return ContiguousArray(file, path, column, length, handle, offset, dtype)
        elif dataset.chunks and set(filters) <= {_DEFLATE, _SHUFFLE, _FLETCHER32} and listable:
            grid = Grid(dataset.shape, dataset.chunks, dtype, dataset.fillvalue)
            return _Chunks(file, path, handle, grid, filters)
    return LibraryArray(
        file.path, path, column, length, handle, dataset.chunks and dataset.chunks[0]
    )


def _chunk_table(file: File, path: str, grid: Grid) -> Any:
    """Each chunk's offset (-1 if it was never written), size and skipped filters."""
    count = math.prod(grid.counts)
    require_room(24 * count, f"{file.path}: the list of {count:,} chunks", "use larger ones")
    table = np.full((count, 3), -1, np.int64)
    strides = [math.prod(grid.counts[axis + 1 :]) for axis in range(len(grid.shape))]
    axes = list(zip(grid.chunks, strides, strict=True))

    def note(chunk: Any) -> None:
        number = sum(
            at // size * stride for at, (size, stride) in zip(chunk.chunk_offset, axes, strict=True)
        )
        table[number] = chunk.byte_offset, chunk.size, chunk.filter_mask

    with _understood(file), _open_file(file) as root:
        dataset = root[path]
        dataset.id.chunk_iter(note)
        written = np.flatnonzero(table[:, 0] >= 0)
        if root.userblock_size and len(written):
            # Versions of HDF5 disagree on whether these offsets count the user block.
            corner = np.multiply(np.unravel_index(written[0], grid.counts), grid.chunks)
            offset, size, _ = table[written[0]].tolist()
            if file.read(offset, size) != dataset.id.read_direct_chunk(tuple(corner))[1]:
                table[written, 0] += root.userblock_size
    return table.reshape(*grid.counts, 3)


class _Chunks(ChunkedArray):
    def __init__(
        self, file: File, path: str, handle: Lazy[Any], grid: Grid, filters: Sequence[int]
    ) -> None:
        super().__init__(file.path, path, handle, grid)
        self._file = file
        self._filters = list(enumerate(filters))[::-1]
        self._table = Lazy(functools.partial(_chunk_table, file, path, grid))

    def read_chunks(self, cells: Sequence[Cell]) -> Sequence[Any]:
        entries = self._table.get()[tuple(zip(*cells, strict=True))].tolist()
        written = [(offset, size) for offset, size, _ in entries if offset >= 0]
        if self._file.remote and written:  # This bridges the gaps that other arrays leave.
            contents: Iterator[Any] = iter(self._file.read_many(*zip(*written, strict=True)))
        else:
            contents = (part.data for part in self._file.load(written))
        return [None if offset < 0 else (next(contents), skipped) for offset, _, skipped in entries]

    def decompress(self, stored: Any) -> Any:
        data, skipped = stored
        for number, kind in self._filters:
            if skipped >> number & 1:
                continue
            if kind == _DEFLATE:
                data = inflate(data, self.grid.chunk_bytes + 4)  # With room for a checksum.
            elif kind == _SHUFFLE:
                whole = len(data) - len(data) % self.grid.dtype.itemsize
                body = unshuffle(memoryview(data)[:whole], self.grid.dtype.itemsize)
                data = body if whole == len(data) else bytes(body) + bytes(data[whole:])
            else:
                import numcodecs

                data = numcodecs.Fletcher32().decode(data)
        return data

    def doubts(self) -> Iterator[str]:
        if missing := int((self._table.get()[..., 0] < 0).sum()):
            yield (
                f"{self.path}: {missing:,} chunks of array {self.name!r} were never written, "
                f"and read as {self.grid.fill}."
            )

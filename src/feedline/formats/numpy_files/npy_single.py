"""`npy_single`: one `.npy` file for each column, or one `.npz`, with samples on axis 0."""

from __future__ import annotations

import contextlib
import functools
import itertools
import posixpath
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import IO, Any
from urllib.parse import unquote

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, Ragged, edges, ranges
from feedline.core.schema import Column, array_column, choose
from feedline.core.source import Source
from feedline.core.storage_interface import File
from feedline.formats.arrays import container, splits
from feedline.formats.arrays.base import Array, ContiguousArray
from feedline.formats.arrays.source import ArraySource
from feedline.formats.base import Format, Output, Request, file_name, is_plain_array, is_vector
from feedline.formats.memory_limit import require_room
from feedline.formats.npy_header import MOST_HEADER_BYTES, Header, parse_header, read_header
from feedline.formats.numpy_files.npz import ZIP_ERRORS, column_names, member_info
from feedline.stores.local import LocalFile
from feedline.stores.mapped_file import MappedFile

_OFFSETS = "#offsets"
"""Beside a column of varying length, where each sample starts. `file_name` never gives a #."""
_SCIPY = (
    "SciPy wrote it, and its arrays are the parts of one sparse matrix. "
    'Open that with fl.open({"x": scipy.sparse.load_npz(path)}).'
)


def open_arrays(request: Request, *, split: str | None = None) -> Source:
    files = request.files(".npy", [".npy", ".npz"])
    label = request.place.label
    first = files.store.file(files.path(0))
    makers: dict[str, Callable[[], Array | None]]
    if archived := len(files) == 1 and first.read(0, min(2, first.size)) == b"PK":
        makers = _archive_members(first)
    else:
        lone = len(files) == 1 and request.place.folder is None and request.stored is None
        makers = {}
        for name, path in zip(files.names, files, strict=True):
            column = "data" if lone else unquote(posixpath.splitext(name)[0])
            makers[column] = functools.partial(_npy_file, files.store.file(path), column)
    own = splits.names_in_split((n for n in makers if not n.endswith(_OFFSETS)), split, label)
    arrays = {}
    for name in choose(own, request.columns, label):
        array, offsets_name = makers[own[name]](), own[name] + _OFFSETS
        if array is not None and offsets_name in makers and (offsets := makers[offsets_name]()):
            array = _Vectors(array, offsets)
        if array is None and request.columns is not None:
            raise DataError(f"{label}: {name!r} is a single value, with no axis of samples.")
        if array is not None:
            arrays[name] = array
    variant = f" {sorted(own[name] for name in arrays)}" if splits.chooses(split) else ""
    if archived:
        sparse = not request.columns and "format" in makers.keys() - arrays and "shape" in arrays
        found = container.Container(first.path, arrays, files.fingerprint, notes=[_SCIPY] * sparse)
        container.check_layouts([found], request, split)
        return _Archive(first, arrays, files.fingerprint, variant)
    path = first.path if len(files) == 1 else files.base
    return ArraySource(path, arrays, "numpy.memmap", files.fingerprint, True, variant)


def _npy_file(file: File, name: str) -> Array | None:
    return _in_place(file, name, read_header(file))


def _in_place(file: File, name: str, header: Header) -> Array | None:
    """The uncompressed array at `header.start`. None for a single value."""
    if not header.shape:
        return None
    if header.end > file.size:
        raise DataError(
            f"{file.path} is cut off: it has {file.size:,} of {header.end:,} bytes. "
            "Copy or write it again."
        )
    column, length = array_column(header.dtype, header.shape[1:]), header.shape[0]
    handle = Lazy(functools.partial(_map, file, header), handle=True)
    if column.form == "dense" and (header.order == "C" or len(header.shape) == 1):
        return ContiguousArray(file, name, column, length, handle, header.start, header.dtype)
    if isinstance(file, LocalFile) and header.end > header.start:
        return _Mapped(file, name, column, handle, header)
    return _Loaded(file.path, name, column, length, handle)


def _map(file: File, header: Header) -> Any:
    shape, dtype, start = header.shape, header.dtype, header.start
    if header.end == start:
        return np.empty(shape, dtype)
    if isinstance(native := file.native(), str):
        return np.asarray(np.memmap(native, dtype, "r", start, shape, header.order))
    # Without a mapping, NumPy's own way is to load the array whole.
    return np.ndarray(shape, dtype, file.read(start, header.end - start), order=header.order)


class _Loaded(Array):
    """An array that NumPy holds whole."""

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        return column_ops.conform(self.handle.get()[ranges(starts, counts)], self.column)


class _Mapped(Array):
    """Text, and arrays in Fortran order, in a local file: NumPy gathers them from a mapping."""

    def __init__(
        self, file: File, name: str, column: Column, handle: Lazy[Any], header: Header
    ) -> None:
        super().__init__(file.path, name, column, header.shape[0], handle)
        self._header = header
        self._mapping = Lazy(functools.partial(MappedFile, file), handle=True)

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        mapping, header = self._mapping.get(), self._header
        shape, dtype = header.shape, header.dtype
        array = np.ndarray(shape, dtype, mapping.bytes, header.start, order=header.order)
        rows = mapping.copy(array.__getitem__, ranges(starts, counts))
        return column_ops.conform(rows, self.column)

    def close(self) -> None:
        super().close()
        self._mapping.drop()


class _Vectors(Array):
    """Samples of varying length, as one run of values and each sample's offset in it."""

    def __init__(self, values: Array, offsets: Array) -> None:
        column = array_column(values.column.dtype, [None])
        super().__init__(values.path, values.name, column, offsets.length - 1, values.handle)
        self._values, self._offsets = values, offsets
        self.row_bytes = 16 + values.length * values.row_bytes // max(1, self.length)

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        firsts, stops = (
            self._offsets.decode(self._offsets.fetch(starts + shift, counts)) for shift in (0, 1)
        )
        if len(firsts) and (
            firsts.min() < 0 or stops.max() > self._values.length or (stops < firsts).any()
        ):
            raise BadSampleError("its offsets are damaged", self._offsets.path)
        lengths = stops - firsts
        return Ragged(self._values.decode(self._values.fetch(firsts, lengths)), lengths[:, None])

    def read_plain(self, rows: Any) -> Any:
        limits = self._offsets.read_plain(slice(rows.start, rows.stop + 1)).tolist()
        return column_ops.objects(
            self._values.read_plain(slice(a, b)) for a, b in itertools.pairwise(limits)
        )

    def paths(self, starts: Indices, counts: Indices) -> Iterator[str]:
        return iter((self._values.path, self._offsets.path))

    def close(self) -> None:
        self._values.close()
        self._offsets.close()


class _Archive(ArraySource):
    def __init__(
        self, file: File, arrays: Mapping[str, Array], fingerprint: Callable[[], str], variant: str
    ) -> None:
        super().__init__(file.path, arrays, "numpy.memmap", fingerprint, variant=variant)
        self._file = file

    def doubts(self) -> Iterator[str]:
        """Members that are read in place have one CRC each, which only a whole pass can check."""
        with _archive(self._file) as archive:
            if (member := archive.testzip()) is not None:
                raise ValueError(f"the checksum of {member!r} is wrong")
        return super().doubts()


@contextlib.contextmanager
def _archive(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file.native()) as archive:
            yield archive
    except ZIP_ERRORS as error:
        raise DataError(
            f"{file.path} is cut off or damaged ({explain(error)}). Copy it again."
        ) from None


def _archive_members(file: File) -> dict[str, Callable[[], Array | None]]:
    with _archive(file) as archive:
        members = {n: member_info(archive, m) for n, m in column_names(archive.namelist()).items()}
    return {name: functools.partial(_member, file, name, info) for name, info in members.items()}


def _member(file: File, name: str, info: zipfile.ZipInfo) -> Array | None:
    try:
        if stored := info.compress_type == zipfile.ZIP_STORED:
            extra = sum(struct.unpack("<HH", file.read(info.header_offset + 26, 4)))
            header = read_header(file, start := info.header_offset + 30 + extra)
        else:
            with zipfile.ZipFile(file.native()) as archive, archive.open(info) as stream:
                header = parse_header(stream.read(MOST_HEADER_BYTES))
        if header.end != info.file_size:
            raise ValueError(f"it has {info.file_size:,} bytes, and its header says {header.end:,}")
    except (BadSampleError, *ZIP_ERRORS) as error:
        raise DataError(
            f"{file.path}, {info.filename}: {getattr(error, 'cause', error)}."
        ) from None
    if stored:
        return _in_place(file, name, replace(header, start=start + header.start))
    if not header.shape:
        return None
    # A compressed member can only be read from its start, so it is kept whole in memory.
    require_room(header.end, f"{file.path}, {info.filename}", "save it without compression")
    whole = Lazy(functools.partial(_inflate_member, file, info.filename))
    column = array_column(header.dtype, header.shape[1:])
    return _Loaded(file.path, name, column, header.shape[0], whole)


def _inflate_member(file: File, member: str) -> Any:
    try:
        with np.load(file.native(), allow_pickle=False) as archive:
            return archive[member]
    except ZIP_ERRORS as error:
        raise DataError(f"{file.path}, {member} is damaged ({explain(error)}).") from None


class _Growing:
    """A `.npy` file that is written a run of rows at a time."""

    def __init__(self, stream: IO[bytes], dtype: Any, shape: tuple[int, ...]) -> None:
        self._stream, self._shape = stream, shape
        self._fields = np.lib.format.header_data_from_array_1_0(np.empty((0, *shape), dtype))
        self.rows = 0
        self.write_header()

    def write_header(self) -> None:
        # NumPy leaves room in a header for its first number to grow.
        self._fields["shape"] = (self.rows, *self._shape)
        self._stream.seek(0)
        np.lib.format.write_array_header_1_0(self._stream, self._fields)

    def append(self, values: Any) -> None:
        self._stream.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        self.rows += len(values)


def write(output: Output) -> None:
    with contextlib.ExitStack() as stack:

        def create(stem: str, dtype: Any, shape: tuple[int, ...] = ()) -> _Growing:
            stream = stack.enter_context((output.folder / f"{stem}.npy").open("xb"))
            return _Growing(stream, dtype, shape)

        values, offsets = {}, {}
        for name, own in output.schema.items():
            values[name] = create(file_name(name), own.dtype, () if is_vector(own) else own.dims)
            if is_vector(own):
                offsets[name] = create(file_name(name) + _OFFSETS, np.int64)
                offsets[name].append(edges([]))
        for rows in output.chunks:
            for name, column in rows.columns.items():
                if name in offsets:
                    offsets[name].append(column.offsets[1:] + values[name].rows)
                values[name].append(column.values if name in offsets else column)
        for file in (*values.values(), *offsets.values()):
            file.write_header()


NPY_SINGLE = Format("npy_single", open_arrays, write, lambda c: is_plain_array(c) or is_vector(c))

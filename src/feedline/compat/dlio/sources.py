"""The files of each of DLIO's formats as a source, made of Feedline's own readers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.compat.dlio.file_types import OFFSETS, SIZES
from feedline.compat.dlio.workload import Workload
from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError, DataError
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, Ragged
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import BYTES, NESTED, array_column
from feedline.core.source import Source
from feedline.formats.arrays.base import ContiguousArray
from feedline.formats.arrays.source import ArraySource
from feedline.formats.base import Request
from feedline.formats.npy_header import parse_array
from feedline.formats.registry import get_format
from feedline.sources.concat import Joined
from feedline.sources.mapped import ColumnMap, mapped
from feedline.stores.file_names import Names
from feedline.stores.memory import MemoryFile
from feedline.stores.place import Files, Place, file_fingerprint
from feedline.stores.ranged import each
from feedline.stores.streams import FileStream

_RUN_BYTES = 256 << 10
_INDEX_BYTES = 32 << 20


def _request(files: Files, columns: Sequence[str] | None = None) -> Request:
    return Request(Place.of(files), columns)


def _only(files: Files, name: str) -> Files:
    return Files(files.store, files.base, Names([name]))


def _parquet(workload: Workload, files: Files) -> Source:
    return get_format("parquet").open(_request(files, workload.columns))


def _tfrecord(workload: Workload, files: Files) -> Source:
    from feedline.formats.records import Records
    from feedline.formats.tfrecord.framing import FRAMING
    from feedline.formats.tfrecord.read import RecordPerFile, TFRecordSource
    from feedline.formats.tfrecord.survey import FeatureOptions

    no_images = FeatureOptions.of(None, (), (), (), ())
    if workload.samples_per_file == 1 and len(Records(_only(files, files.names[0]), FRAMING)) == 1:
        return RecordPerFile(_request(files), files, no_images)  # Then the others need no index.
    source = TFRecordSource(_request(files), [files], no_images)
    if not source.blocks.single:  # A block ends with its file, so that files can be shuffled.
        starts = source.blocks.starts(np.arange(source.blocks.count))
        starts = np.union1d(starts, source.first_of_each_file())
        source.blocks = Blocks.of_sizes(np.diff(starts, append=len(source)))
    return source


def _images(workload: Workload, files: Files) -> Source:
    """As bytes, since DLIO's files need not hold images."""
    return mapped(
        get_format("images").open(_request(files, ["image"])), ColumnMap({"image": BYTES})
    )


def _csv(workload: Workload, files: Files) -> Source:
    """A row is one text. As columns, its thousands of values would differ from file to file."""
    if not all(name.lower().endswith(".csv") for name in files.names):
        # The format's own reader would take most blocks from a copy in the cache folder.
        return _WholeFiles(files, _lines)
    whole_lines = {"delimiter": "\x1f", "quote": None, "header": None, "max_line_bytes": 1 << 30}
    return get_format("csv").open(_request(files), names=["row"], types="string", **whole_lines)


def _lines(data: bytes) -> list[Any]:
    try:
        with FileStream(MemoryFile(data, "it")).open() as content:
            lines = content.read().splitlines()
    except DataError as error:
        raise BadSampleError(str(error).removeprefix("it: ").rstrip(".")) from None
    return [np.frombuffer(line, np.uint8) for line in lines if line]


def _hdf5(workload: Workload, files: Files) -> Source:
    def open_one(name: str) -> Source:
        return get_format("hdf5").open(_request(_only(files, name)), unpack=False)

    return _joined(files, open_one)


def _indexed_binary(workload: Workload, files: Files) -> Source:
    def open_one(name: str) -> Source:
        file = files.store.file(f"{files.base}/{name}")
        count, size = _layout(files, file.path)
        if count * size > file.size:
            raise DataError(
                f"{file.path} is cut off: it has {file.size:,} of {count * size:,} bytes. "
                "Copy or generate it again."
            )
        column = array_column(np.uint8, [size])
        plain = Lazy(functools.partial(np.memmap, file.path, np.uint8, "r", 0, (count, size)))
        array = ContiguousArray(file, "data", column, count, plain, 0, column.dtype)
        if file.remote or not workload.sample_shuffle:
            array.chunk_rows = max(1, _RUN_BYTES // size)
        fingerprint = functools.partial(file_fingerprint, file)
        return ArraySource(file.path, {"data": array}, "numpy.memmap", fingerprint)

    return _joined(files, open_one)


def _layout(files: Files, path: str) -> tuple[int, int]:
    """The count of a file's samples and their size, from its two indexes of uint64."""
    for suffix in (OFFSETS, SIZES):
        if not files.store.size(path + suffix):
            raise DataError(f"{path}{suffix} is missing or empty. Copy or generate it again.")
    offsets, sizes = (files.store.file(path + suffix) for suffix in (OFFSETS, SIZES))
    if offsets.size != sizes.size or sizes.size % 8:
        raise DataError(
            f"{offsets.path} has {offsets.size:,} bytes and {sizes.path} has {sizes.size:,}, but "
            "each needs 8 for a sample. Copy or generate them again."
        )
    size, end = int.from_bytes(sizes.read(0, 8), "little"), 0
    for at in range(0, sizes.size, _INDEX_BYTES):
        starts, lengths = (
            np.frombuffer(index.read(at, min(_INDEX_BYTES, sizes.size - at)), "<u8")
            for index in (offsets, sizes)
        )
        ends = starts + lengths
        # DLIO's generator counts from 0 again for each buffer that it writes.
        follows = (starts == np.append(np.uint64(end), ends[:-1])) | (starts == 0)
        if not (sound := follows & (lengths == size) & (lengths > 0)).all():
            row = int(sound.argmin())
            raise DataError(
                f"{path}, sample {at // 8 + row}: its indexes say {lengths[row]:,} bytes at "
                f"{starts[row]:,}. A file's samples must have one size above 0, and follow each "
                "other. Generate it again."
            )
        end = int(ends[-1])
    return sizes.size // 8, size


def _joined(files: Files, open_one: Callable[[str], Source]) -> Source:
    """The files as one source. Its arrays are ragged if their shapes differ from file to file."""
    parts = each(open_one, files.names, files.store.remote)
    if any(part.schema != parts[0].schema for part in parts):
        parts = [mapped(part, _AnyShape(part)) for part in parts]
    return parts[0] if len(parts) == 1 else Joined(parts, list(files))


class _AnyShape(ColumnMap):
    def __init__(self, source: Source) -> None:
        self._arrays = {n: c for n, c in source.schema.items() if c.form == "dense" and c.shape}
        loose = {n: array_column(c.dtype, [None] * len(c.shape)) for n, c in self._arrays.items()}
        super().__init__({**source.schema, **loose})

    def rows(self, rows: Rows) -> Rows:
        loose = {
            name: Ragged(rows.columns[name].reshape(-1), np.tile(column.dims, (rows.size, 1)))
            for name, column in self._arrays.items()
        }
        return replace(rows, columns=rows.columns | loose)


def _npy(workload: Workload, files: Files) -> Source:
    return _WholeFiles(files, _in_npy)


def _in_npy(data: bytes) -> Any:
    return _last_axis(parse_array(data))


def _npz(workload: Workload, files: Files) -> Source:
    # With a schema, the reader does not probe: eight of U-Net 3D's files are over a gigabyte.
    request = replace(_request(files, ["x"]), stored={"x": NESTED}, sample_bytes=1)
    return _WholeFiles(files, functools.partial(_x_of, get_format("npz").open(request)))


def _x_of(archives: Any, data: bytes) -> Any:
    if "x" not in (arrays := archives.parse(0, data)):
        raise BadSampleError("it has no array `x`, which holds the samples in DLIO's files")
    return _last_axis(arrays["x"])


def _last_axis(array: Any) -> Any:
    if not array.size or not array.ndim or array.dtype.kind not in "biufc":
        raise BadSampleError(f"{array.dtype} {array.shape} holds no samples of numbers")
    return np.moveaxis(np.atleast_2d(array), -1, 0)


class _WholeFiles(Source):
    """A file is a block, which `split` makes into as many arrays as the first file has."""

    def __init__(self, files: Files, split: Callable[[bytes], Sequence[Any]]) -> None:
        self._files, self._split = files, split
        first = self._samples(0, files.store.read(files.path(0)))
        self._count, self._described = len(first), _described(first)
        self.schema = {"x": array_column(first[0].dtype, [None] * first[0].ndim)}
        self.sample_bytes = first[0].nbytes
        self.blocks = Blocks(len(files) * self._count, self._count)

    def _samples(self, file: int, data: bytes) -> Sequence[Any]:
        try:
            if not len(samples := self._split(data)):
                raise BadSampleError("it holds no samples")
        except BadSampleError as error:
            raise BadSampleError(error.cause, self._files.path(file)) from None
        return samples

    def fetch(self, blocks: Indices) -> Any:
        contents = self._files.store.read_all(list(self.paths(blocks)))
        return list(zip(blocks.tolist(), contents, strict=True))

    def decode(self, fetched: Any) -> Rows:
        samples, column = list[Any](), self.schema["x"]
        for file, data in fetched:
            if (found := _described(own := self._samples(file, data))) != self._described:
                cause = f"it has {found}, and the first file has {self._described}"
                raise BadSampleError(cause, self._files.path(file))
            samples.extend(own)
        return Rows(
            {"x": Ragged.from_arrays(samples, column.dtype, len(column.shape))}, len(samples)
        )

    def read_plain(self, index: int) -> Sample:
        file, row = divmod(index, self._count)
        return self.decode(self.fetch(np.array([file]))).sample(row)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._files.path(index // self._count), f"sample {index % self._count}"

    def first_of_each_file(self) -> Indices:
        return self.blocks.starts(np.arange(self.blocks.count))

    def fingerprint(self) -> str:
        return self._files.fingerprint()

    def paths(self, blocks: Indices) -> Iterator[str]:
        return map(self._files.path, blocks.tolist())


def _described(samples: Sequence[Any]) -> str:
    return f"{len(samples):,} samples of {samples[0].ndim}-dimensional {samples[0].dtype}"


OPENERS: dict[str, Callable[[Workload, Files], Source]] = {
    "parquet": _parquet,
    "tfrecord": _tfrecord,
    "npz": _npz,
    "npy": _npy,
    "hdf5": _hdf5,
    "csv": _csv,
    "jpeg": _images,
    "png": _images,
    "indexed_binary": _indexed_binary,
    "mmap_indexed_binary": _indexed_binary,
}

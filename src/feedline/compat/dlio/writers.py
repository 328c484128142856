"""One synthetic file in each of DLIO's formats."""

from __future__ import annotations

import contextlib
import gzip
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feedline.compat.dlio.file_types import OFFSETS, SIZES
from feedline.compat.dlio.workload import Field, Workload
from feedline.core.arguments import format_bytes
from feedline.core.errors import UsageError
from feedline.core.parallel_map import check_cancelled
from feedline.core.rows_by_column import Rows
from feedline.core.schema import array_column
from feedline.formats.base import Output, Shard
from feedline.formats.registry import get_format

PARQUET_MARK = b"feedline.synthetic"
_CHUNK_BYTES = 8 << 20
_MOST_PIECE_BYTES = (1 << 31) - 1
_ITEM_TYPES = {"list": "float32", "string": "uint8", "binary": "uint8"}
_LABELS = ("label", "labels")


@dataclass(frozen=True)
class Draft:
    """A file to write: each of its samples has this `shape`. `target` is alone in its folder."""

    workload: Workload
    shape: tuple[int, ...]
    rng: np.random.Generator
    target: Path

    @property
    def count(self) -> int:
        return self.workload.samples_per_file or 1

    @property
    def sample_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.workload.record.dtype).itemsize

    def counts(self, step: int) -> Iterator[int]:
        """The sizes of the parts, if the samples are made `step` at a time."""
        for first in range(0, self.count, step):
            check_cancelled()
            yield min(step, self.count - first)

    def chunks(self) -> Iterator[Any]:
        """The samples, a power of two at a time."""
        step = 1 << max(1, _CHUNK_BYTES // self.sample_bytes).bit_length() - 1
        return (self.numbers((count, *self.shape)) for count in self.counts(step))

    def numbers(self, shape: Sequence[int]) -> Any:
        return _numbers(self.workload.record.dtype, math.prod(shape), self.rng).reshape(shape)


def piece_bytes(workload: Workload, shape: tuple[int, ...]) -> int:
    """How much of a file with such samples is made at once. Raises if a format cannot hold it."""
    count = workload.samples_per_file or 1
    sample = math.prod(shape) * np.dtype(workload.record.dtype).itemsize
    if workload.format == "parquet":
        sample = sum(f.size * _item(f).itemsize for f in _fields(workload, shape))
        piece = sample * min(workload.row_group_size, count)
        what, key = "A row group", "parquet.row_group_size"
    elif workload.format == "tfrecord":
        piece, what, key = sample, "A record", "record_length_bytes"
    else:
        return sample * count if workload.format in ("npy", "npz") else sample
    if piece > _MOST_PIECE_BYTES:
        raise UsageError(
            f"{what} would take {format_bytes(piece)}, and the limit is 2 GiB. Lower dataset.{key}."
        )
    return piece


def _numbers(dtype: Any, count: int, rng: np.random.Generator) -> Any:
    """Random, so that a storage system can neither compress nor deduplicate them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.random(count, np.float64 if dtype.itemsize == 8 else np.float32).astype(dtype)
    if dtype.kind == "b":
        return rng.integers(0, 2, count, bool)
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def _write_as(
    format: str, draft: Draft, count: int, chunks: Iterator[dict[str, Any]], **options: Any
) -> None:
    """Write with Feedline's own writer, and rename its one file to `draft.target`."""
    first = next(chunks)
    schema = {name: array_column(own.dtype, own.shape[1:]) for name, own in first.items()}
    rows = (Rows(own, len(next(iter(own.values())))) for own in itertools.chain([first], chunks))
    folder, writer = draft.target.parent, get_format(format).write
    assert writer is not None
    size = sum(column.nbytes for column in schema.values())
    writer(Output(folder, schema, count, size, rows, Shard(0, 1, 0, count)), **options)
    (written,) = (path for path in folder.rglob("*") if path.is_file())
    written.replace(draft.target)


def _tfrecord(draft: Draft) -> None:
    size = draft.sample_bytes
    chunks = ({"image": own, "size": np.full(len(own), size)} for own in draft.chunks())
    _write_as("tfrecord_single", draft, draft.count, chunks, compression=draft.workload.compression)


def _hdf5(draft: Draft) -> None:
    chunks = ({"records_0": own, "labels": np.zeros(len(own), int)} for own in draft.chunks())
    _write_as("hdf5", draft, draft.count, chunks, compression=draft.workload.compression)


def _npy(draft: Draft) -> None:
    _write_as("npy", draft, 1, iter([{"x": draft.numbers((1, *draft.shape, draft.count))}]))


def _npz(draft: Draft) -> None:
    x, y = draft.numbers((1, *draft.shape, draft.count)), np.zeros((1, draft.count), int)
    compress = draft.workload.compression == "zip"
    _write_as("npz", draft, 1, iter([{"x": x, "y": y}]), compress=compress)


def _raw(draft: Draft) -> None:
    with draft.target.open("wb") as file:
        file.writelines(chunk.data for chunk in draft.chunks())


def _indexed_binary(draft: Draft) -> None:
    _raw(draft)
    size, step = draft.sample_bytes, _CHUNK_BYTES // 8
    with (
        Path(f"{draft.target}{OFFSETS}").open("wb") as offsets,
        Path(f"{draft.target}{SIZES}").open("wb") as sizes,
    ):
        for first in range(0, draft.count, step):
            numbers = np.arange(first, min(draft.count, first + step))
            offsets.write((numbers * size).astype("<u8").data)
            sizes.write(np.full(len(numbers), size, "<u8").data)


def _csv(draft: Draft) -> None:
    """Values of three digits, so that a row's text has the record's length."""
    words = np.array([b"%d," % number for number in range(100, 256)])
    width = max(1, round(draft.sample_bytes / words.itemsize))
    step = max(1, _CHUNK_BYTES // draft.sample_bytes)
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(draft.target.open("wb"))
        if draft.workload.compression == "gzip":
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        for count in draft.counts(step):
            shape = count, width
            text = words[draft.rng.integers(len(words), size=shape, dtype=np.uint8)].view(np.uint8)
            text[:, -1] = ord("\n")
            file.write(text.tobytes())


def _fields(workload: Workload, shape: tuple[int, ...]) -> Sequence[Field]:
    """Without `parquet.columns`, the columns that training will ask for share the record."""
    if workload.fields:
        return workload.fields
    names = workload.columns or []
    labels = [Field(name, "int64") for name in names if name in _LABELS]
    others = [name for name in names if name not in _LABELS] or ["data"]
    size = max(1, math.prod(shape) // len(others))
    return [*(Field(name, workload.record.dtype, size) for name in others), *labels]


def _item(field: Field) -> np.dtype[Any]:
    return np.dtype(_ITEM_TYPES.get(field.dtype, field.dtype))


def _parquet(draft: Draft) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    workload, step = draft.workload, draft.workload.row_group_size
    fields = _fields(workload, draft.shape)
    varies = workload.record.varies and not workload.fields

    def table(rows: int) -> Any:
        return pa.table({each.name: _column(each, rows, draft.rng, varies) for each in fields})

    # Without a dictionary, Parquet spends four bytes on each of these values.
    narrow = [
        field.name + ".list.element" * (field.size > 1 or varies)
        for field in fields
        if field.dtype.endswith("int8")
    ]
    options = {"compression": workload.compression, "use_dictionary": narrow}
    schema = table(0).schema.with_metadata({PARQUET_MARK: b"1"})
    with draft.target.open("wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for count in draft.counts(step):
            writer.write_table(table(count), row_group_size=step)


def _column(field: Field, rows: int, rng: np.random.Generator, varies: bool) -> Any:
    """If the length `varies` from file to file, a list's type must not hold it."""
    import pyarrow as pa

    count, edges = rows * field.size, np.arange(rows + 1, dtype=np.int32) * field.size
    if field.dtype == "string":
        values = rng.integers(ord("a"), ord("z") + 1, count, np.uint8)
    else:
        values = _numbers(_item(field), count, rng)
    if field.dtype in ("string", "binary"):
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(values)]
        return pa.Array.from_buffers(pa.type_for_alias(field.dtype), rows, buffers)
    if varies and field.name not in _LABELS:
        return pa.ListArray.from_arrays(edges, values)
    if field.size > 1 or field.dtype == "list":
        return pa.FixedSizeListArray.from_arrays(pa.array(values), field.size)
    return pa.array(values)


WRITERS: dict[str, Callable[[Draft], None]] = {
    "parquet": _parquet,
    "tfrecord": _tfrecord,
    "npz": _npz,
    "npy": _npy,
    "hdf5": _hdf5,
    "csv": _csv,
    "jpeg": _raw,
    "png": _raw,
    "indexed_binary": _indexed_binary,
    "mmap_indexed_binary": _indexed_binary,
}

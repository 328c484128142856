"""Parquet files as a source."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core import arguments, columns
from feedline.core.blocks import Blocks
from feedline.core.collate import collate
from feedline.core.lazy import Lazy
from feedline.core.ragged import Indices, edges
from feedline.core.rows import Rows, Sample
from feedline.core.schema import Column, choose
from feedline.core.source import Source
from feedline.formats.base import Request
from feedline.formats.detect import PARQUET_SUFFIXES
from feedline.formats.parquet.flat_columns import FlatColumns
from feedline.formats.parquet.footer import Footer
from feedline.formats.parquet.schema import shared_schema
from feedline.formats.tables.arrow_columns import from_arrow, pick
from feedline.formats.tables.hive import partitions


class ParquetSource(Source):
    """`union` takes the columns of all files together. `nested` keeps columns as Python values."""

    plain_reader = "pyarrow.parquet"

    def __init__(
        self,
        request: Request,
        *,
        union: bool = False,
        nested: Sequence[str] = (),
        row_group_cache_size: int = 4,
    ) -> None:
        self._files = files = request.files("Parquet", PARQUET_SUFFIXES)
        label = request.place.label
        self._footers = [Footer(files.store.file(path)) for path in files]
        stored = list(dict.fromkeys(name for footer in self._footers for name in footer.fields))
        self._partitions = {
            n: p for n, p in partitions(list(files.names), files.base).items() if n not in stored
        }
        names = choose([*stored, *self._partitions], _with_fields(request.columns, stored), label)
        self._stored = [name for name in names if name not in self._partitions]
        if request.stored is None:
            as_objects = choose(stored, arguments.names("nested", nested), label)
            found = shared_schema(self._footers, self._stored, as_objects, union)
        else:
            found = dict(request.stored)
        self.schema = {
            n: self._partitions[n].column if n in self._partitions else found[n] for n in names
        }
        groups = [
            (number, group, rows)
            for number, footer in enumerate(self._footers)
            for group in range(footer.metadata.num_row_groups)
            if (rows := footer.metadata.row_group(group).num_rows)
        ]
        self._groups = np.array(groups, np.int64).reshape(-1, 3)
        self._file_starts = edges([footer.metadata.num_rows for footer in self._footers])
        self.blocks = Blocks.of_sizes(self._groups[:, 2])
        self.sample_bytes = sum(c.nbytes or self._loose_bytes(n, c) for n, c in self.schema.items())
        self.cached_blocks = size = arguments.integer("row_group_cache_size", row_group_cache_size)
        self._flat = FlatColumns(self._footers, self.schema)
        self._plain_groups = Lazy(
            functools.partial(_plain_reader, self._footers, self._stored, size)
        )

    def _loose_bytes(self, name: str, column: Column) -> int:
        """A varying column's bytes in one sample, by the first row group."""
        if name in self._partitions or not len(self._groups):
            return 64
        number, group, rows = self._groups[0].tolist()
        footer = self._footers[number]
        chunks = [footer.metadata.row_group(group).column(leaf) for leaf in footer.leaves([name])]
        each = column.dtype.itemsize if column.kind == "ragged" else 32 * (column.kind == "nested")
        return int(
            64 + sum(max(c.total_uncompressed_size, c.num_values * each) for c in chunks) // rows
        )

    def fetch(self, blocks: Indices) -> Any:
        fetched = []
        for number, group, rows in self._groups[blocks].tolist():
            footer = self._footers[number]
            leaves = footer.leaves(self._stored)
            fetched.append(
                (number, group, rows, leaves, footer.file.view(footer.spans(group, leaves)))
            )
        return fetched

    def decode(self, fetched: Any) -> Rows:
        return Rows.join([self._decode_group(*each) for each in fetched])

    def _decode_group(
        self, number: int, group: int, rows: int, leaves: list[int], buffer: Any
    ) -> Rows:
        footer = self._footers[number]
        with footer.decoding(group):
            flat = self._flat.decode(number, group, rows, buffer)
            if flat:
                leaves = footer.leaves([name for name in self._stored if name not in flat])
            table = footer.read(buffer, group, leaves) if leaves or not flat else None
            return self._rows(table, number, rows, flat)

    def read_plain_block(self, block: int) -> Rows:
        number, group, rows = self._groups[block].tolist()
        footer = self._footers[number]
        with footer.decoding(group):
            return self._rows(footer.read_plain(group, self._stored), number, rows, {})

    def _rows(self, table: Any, file: int, rows: int, flat: dict[str, Any]) -> Rows:
        fields, out = self._footers[file].fields, {}
        for name, column in self.schema.items():
            if name in flat:
                out[name] = flat[name]
            elif name in fields:
                out[name] = from_arrow(pick(table, fields[name].path), column, name)
            else:
                one = collate({name: column}, [{name: self._constant(name, file)}], 1)
                out[name] = columns.take(one.columns[name], np.zeros(rows, np.int64))
        return Rows(out, rows)

    def _constant(self, name: str, file: int) -> Any:
        """The value of a column that the file does not store."""
        return (
            columns.item(self._partitions[name].values, file) if name in self._partitions else None
        )

    def read_plain(self, index: int) -> Sample:
        block = self.blocks.holding(np.array([index]))
        number, group, _ = self._groups[block[0]].tolist()
        row = index - int(self.blocks.starts(block)[0])
        arrays = self._plain_groups.get()(number, group)
        return {
            name: _plain_value(arrays[name], row, column)
            if name in arrays
            else self._constant(name, number)
            for name, column in self.schema.items()
        }

    def locate(self, index: int) -> tuple[str, str | None]:
        number = int(np.searchsorted(self._file_starts, index, "right")) - 1
        return self._files.path(number), f"row {index - self._file_starts[number]}"

    def fingerprint(self) -> str:
        return f"{self._files.fingerprint()} {sorted(self.schema)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return map(self._files.path, np.unique(self._groups[blocks, 0]).tolist())

    def close(self) -> None:
        self._plain_groups.drop()


def _with_fields(wanted: Sequence[str] | None, stored: Sequence[str]) -> list[str] | None:
    """A struct's name stands for all of its fields."""
    if wanted is None:
        return None
    return [
        field
        for name in wanted
        for field in ([] if name in stored else [n for n in stored if n.startswith(f"{name}.")])
        or [name]
    ]


def _plain_reader(footers: Sequence[Footer], names: Sequence[str], cache_size: int) -> Any:
    @functools.lru_cache(cache_size)
    def read_group(number: int, group: int) -> dict[str, Any]:
        footer = footers[number]
        with footer.decoding(group):
            table = footer.read_plain(group, names)
        return {n: pick(table, footer.fields[n].path) for n in names if n in footer.fields}

    return read_group


def _plain_value(array: Any, row: int, column: Column) -> Any:
    if column.dtype.kind in "mM" and not column.shape:
        return array.slice(row, 1).to_numpy(zero_copy_only=False).astype(column.dtype)[0]
    scalar = array[row]
    if column.dtype.kind != "O":
        scalar = scalar.value if hasattr(scalar.type, "storage_type") else scalar
    value = scalar.as_py() if scalar is not None else None
    if column.form == "object" or value is None:
        return value
    if column.nullable and column.shape:
        given = np.array(value, object)
        missing = np.equal(given, np.array(None))
        return np.ma.MaskedArray(np.where(missing, 0, given).astype(column.dtype), missing)
    shape = (len(value), *column.dims[1:]) if column.kind == "ragged" else column.dims
    return np.array(value, column.dtype).reshape(shape)

"""Files of tables as a source. A block is a group of rows."""

from __future__ import annotations

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple

import numpy as np

from feedline.core import arguments, column_ops
from feedline.core.block_layout import Blocks
from feedline.core.collate import collate
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Column, Schema, choose
from feedline.core.source import Source
from feedline.formats.base import Request
from feedline.formats.hive import partitions
from feedline.formats.memory_limit import fits, require_room
from feedline.formats.tables.arrow_columns import from_arrow, pick
from feedline.formats.tables.features import class_meanings, class_names
from feedline.formats.tables.schema import T, shared_schema, unlike
from feedline.stores.place import Files
from feedline.stores.ranged import each


class Group(NamedTuple):
    """A fetched group of `rows` rows, by its file's number and its own."""

    file: int
    number: int
    rows: int
    buffer: Any


class TableSource(Source, Generic[T]):
    """`union` takes the columns of all files together. `nested` keeps columns as Python values."""

    def __init__(
        self,
        request: Request,
        files: Files,
        tables: Sequence[T],
        union: bool,
        nested: Sequence[str],
    ) -> None:
        self._files, self._tables, label = files, tables, request.place.label
        stored = list(dict.fromkeys(name for table in unlike(tables) for name in table.fields))
        folders = {} if request.partitions is False else partitions(list(files.names), files.base)
        self._partitions = {name: own for name, own in folders.items() if name not in stored}
        self._folders, self.store = folders, files.store
        names = choose([*stored, *self._partitions], with_fields(request.columns, stored), label)
        self._stored = [name for name in names if name not in self._partitions]
        if request.stored is None:
            as_objects = choose(stored, arguments.names("nested", nested), label)
            found = shared_schema(tables, self._stored, as_objects, union, request.null_is_empty)
        else:
            found = _as_written(tables, request.stored)
        self.schema = {
            n: self._partitions[n].column if n in self._partitions else found[n] for n in names
        }
        lists = {name for name, column in self.schema.items() if column.kind == "ragged"}
        self._null_is_empty = lists.intersection(request.null_is_empty)
        features = {table.file.path: table.features for table in unlike(tables)}
        self.classes, self.media = class_names(features, names), tables[0].features.media
        self.meanings = list(class_meanings(tables[0].features, names))
        self._fixed_bytes = sum(column.nbytes for column in self.schema.values())
        sizes = [table.group_sizes() for table in tables]
        groups = [
            (n, group, rows)
            for n, own in enumerate(sizes)
            for group, rows in enumerate(own)
            if rows
        ]
        self._groups = np.array(groups, np.int64).reshape(-1, 3)
        self._file_starts = edges([sum(own) for own in sizes])
        self.blocks = Blocks.of_sizes(self._groups[:, 2])
        self._plain_groups = Lazy(self._group_cache)

    @abstractmethod
    def plain_table(self, file: int, group: int) -> Any:
        """A group with at least the stored columns, as the users of pyarrow read it."""

    def decode_directly(self, groups: Sequence[Group]) -> dict[str, Any]:
        """Those columns of all groups that are decoded without pyarrow, in the schema's order."""
        return {}

    def fetch(self, blocks: Indices) -> list[Group]:
        groups = self._groups[blocks].tolist()
        wanted: dict[int, list[int]] = {}
        for file, group, _ in groups:
            wanted.setdefault(file, []).append(group)

        def fetch_from(file: int) -> list[Any]:
            table = self._tables[file]
            return table.fetch(wanted[file], table.leaves(self._stored))

        found = each(fetch_from, wanted, self._files.store.remote)
        by_file = dict(zip(wanted, map(iter, found), strict=True))
        return [Group(file, group, rows, next(by_file[file])) for file, group, rows in groups]

    def decode(self, fetched: Sequence[Group]) -> Rows:
        for file, number, rows, _ in fetched:
            if not fits(size := rows * self._fixed_bytes):
                require_room(size, f"{self._files.path(file)}: group {number} of {rows:,} rows")
        found = self.decode_directly(fetched)
        files, counts = np.array([(group.file, group.rows) for group in fetched]).T
        for name in self._partitions.keys() & self.schema.keys():
            found[name] = self._partitions[name].values[files].repeat(counts)
        if left := [name for name in self.schema if name not in found]:
            found |= Rows.join([self._decode_run(run, left) for run in self.runs(fetched)]).columns
        return Rows({name: found[name] for name in self.schema}, int(counts.sum()))

    def runs(self, groups: Sequence[Group]) -> list[list[Group]]:
        """The groups in runs that pyarrow reads in one call."""
        return [[group] for group in groups]

    def _decode_run(self, run: Sequence[Group], names: Sequence[str]) -> Rows:
        files, numbers, counts, buffers = zip(*run, strict=True)
        table = self._tables[files[0]]
        # Damage in a longer run is narrowed down by reading its groups again, each by itself.
        with table.decoding(numbers[0]):
            leaves = table.leaves(names)
            arrow = table.read(buffers, numbers, leaves) if leaves else None
            return self._rows(arrow, files[0], sum(counts), names)

    def read_plain_block(self, block: int) -> Rows:
        file, group, rows = self._groups[block].tolist()
        with self._tables[file].decoding(group):
            return self._rows(self.plain_table(file, group), file, rows, self.schema).finished()

    def _rows(self, arrow: Any, file: int, rows: int, names: Iterable[str]) -> Rows:
        fields, out = self._tables[file].fields, {}
        for name in names:
            column = self.schema[name]
            if name in fields:
                out[name] = from_arrow(self._pick(arrow, file, name), column, name)
            else:
                one = collate({name: column}, [{name: self._constant(name, file)}], 1)
                out[name] = column_ops.take(one.columns[name], np.zeros(rows, np.int64))
        return Rows(out, rows)

    def _pick(self, arrow: Any, file: int, name: str) -> Any:
        array = pick(arrow, self._tables[file].fields[name].path)
        return array.fill_null([]) if name in self._null_is_empty and array.null_count else array

    def _constant(self, name: str, file: int) -> Any:
        """The value of a column that the file does not store."""
        if name in self._null_is_empty:
            return np.empty(self.schema[name].dims, self.schema[name].dtype)
        folder = self._folders.get(name)
        value = folder and column_ops.item(folder.values, file)
        # Some writers store a partition's value in their files too, and those files give its type.
        return value if name in self._partitions else _parsed(value, self.schema[name])

    def _group_cache(self) -> Any:
        @functools.lru_cache(self.hints.cached_blocks)
        def arrays(file: int, group: int) -> dict[str, Any]:
            fields = self._tables[file].fields
            with self._tables[file].decoding(group):
                arrow = self.plain_table(file, group)
            return {name: self._pick(arrow, file, name) for name in self._stored if name in fields}

        return arrays

    def read_plain(self, index: int) -> Sample:
        block = self.blocks.holding(np.array([index]))
        file, group, _ = self._groups[block[0]].tolist()
        row = index - int(self.blocks.starts(block)[0])
        arrays = self._plain_groups.get()(file, group)
        return {
            name: _plain_value(arrays[name], row, column)
            if name in arrays
            else self._constant(name, file)
            for name, column in self.schema.items()
        }

    def locate(self, index: int) -> tuple[str, str | None]:
        file = int(np.searchsorted(self._file_starts, index, "right")) - 1
        return self._files.path(file), f"row {index - self._file_starts[file]}"

    def fingerprint(self) -> str:
        return f"{self._files.fingerprint()} {sorted(self.schema)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return map(self._files.path, np.unique(self._groups[blocks, 0]).tolist())

    def first_of_each_file(self) -> Indices:
        return np.unique(self._file_starts)[:-1]

    def close(self) -> None:
        self._plain_groups.drop()
        for table in self._tables:
            table.file.close()


def _parsed(value: Any, column: Column) -> Any:
    """A folder's value as one of the column's, or None if it is none."""
    if value is None or column.shape:
        return None
    text, kind = str(value), column.dtype.kind
    if column.kind == "text":
        return text
    if kind == "b":
        return {"true": np.True_, "false": np.False_}.get(text.lower())
    with contextlib.suppress(ValueError, OverflowError):
        if kind == "M" and text.isdigit():  # NumPy would take 20200102 for a year.
            text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
        return np.array(text, column.dtype)[()] if kind in "iufM" else None
    return None


def _as_written(tables: Sequence[T], written: Schema) -> dict[str, Column]:
    """Only whether values are missing is taken on trust. Other differences show in the result."""
    found = dict(written)
    for table in unlike(tables):
        for name in written.keys() & table.fields.keys():
            if table.fields[name].column != replace(written[name], nullable=False):
                found[name] = table.fields[name].column
    return found


def with_fields(wanted: Sequence[str] | None, stored: Sequence[str]) -> list[str] | None:
    """A struct's name stands for all of its fields."""
    if wanted is None:
        return None
    return [
        field
        for name in wanted
        for field in ([] if name in stored else [n for n in stored if n.startswith(f"{name}.")])
        or [name]
    ]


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

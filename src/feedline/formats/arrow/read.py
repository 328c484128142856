"""Arrow IPC files as a source."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core import arguments, columns
from feedline.core.blocks import Blocks
from feedline.core.collate import collate
from feedline.core.lazy import Lazy
from feedline.core.ragged import Indices, edges
from feedline.core.rows import Rows, Sample
from feedline.core.schema import choose
from feedline.core.source import Source
from feedline.formats.arrow.ipc import IpcFile
from feedline.formats.base import Request
from feedline.formats.detect import ARROW_SUFFIXES
from feedline.formats.parquet.read import _plain_value, _with_fields
from feedline.formats.tables.arrow_columns import from_arrow, pick
from feedline.formats.tables.hive import partitions
from feedline.formats.tables.schema import shared_schema

_DERIVED = re.compile(r"(^|/)cache-[0-9a-f]{16}[^/]*\.arrow$")
"""Hugging Face keeps the results of `map` and `shuffle` beside the data."""


class ArrowSource(Source):
    """`union` takes the columns of all files together. `nested` keeps columns as Python values."""

    plain_reader = "pyarrow.ipc"

    def __init__(
        self, request: Request, *, union: bool = False, nested: Sequence[str] = ()
    ) -> None:
        files, label = request.files("Arrow", ARROW_SUFFIXES), request.place.label
        originals = files.where(lambda name: not _DERIVED.search(name))
        self._files = files = originals if request.place.folder and len(originals) else files
        self._tables = tables = [IpcFile(files.store.file(path)) for path in files]
        stored = list(dict.fromkeys(name for table in tables for name in table.fields))
        self._partitions = {
            n: p for n, p in partitions(list(files.names), files.base).items() if n not in stored
        }
        names = choose([*stored, *self._partitions], _with_fields(request.columns, stored), label)
        self._stored = [name for name in names if name not in self._partitions]
        if request.stored is None:
            as_objects = choose(stored, arguments.names("nested", nested), label)
            found = shared_schema(tables, IpcFile.filled_groups, self._stored, as_objects, union)
        else:
            found = dict(request.stored)
        self.schema = {
            n: self._partitions[n].column if n in self._partitions else found[n] for n in names
        }
        self._groups = [(n, g) for n, table in enumerate(tables) for g in table.filled_groups()]
        sizes = [tables[number].batches[group].rows for number, group in self._groups]
        self.blocks = Blocks.of_sizes(sizes)
        self._firsts: list[int] = edges(sizes).tolist()
        self._file_starts = edges([sum(b.rows for b in table.batches) for table in tables])
        loose = sum(column.form != "dense" for column in self.schema.values())
        each = sum(table.file.size for table in tables) // max(1, len(self))
        fixed = sum(column.nbytes for column in self.schema.values())
        self.sample_bytes = max(1, fixed + (64 * loose + each if loose else 0))
        self._plain = Lazy(functools.partial(_plain_reader, tables, self._stored))

    def fetch(self, blocks: Indices) -> Any:
        fetched = []
        for number, group in (self._groups[block] for block in blocks.tolist()):
            table = self._tables[number]
            leaves = table.leaves(self._stored)
            fetched.append((number, group, leaves, table.file.view(table.spans(group, leaves))))
        return fetched

    def decode(self, fetched: Any) -> Rows:
        return Rows.join([self._decode_batch(*each) for each in fetched])

    def _decode_batch(self, number: int, group: int, leaves: list[int], buffer: Any) -> Rows:
        table, out = self._tables[number], {}
        rows = table.batches[group].rows
        with table.decoding(group):
            batch = table.read(buffer, group, leaves)
            for name, column in self.schema.items():
                if name in table.fields:
                    out[name] = from_arrow(pick(batch, table.fields[name].path), column, name)
                else:
                    one = collate({name: column}, [{name: self._constant(name, number)}], 1)
                    out[name] = columns.take(one.columns[name], np.zeros(rows, np.int64))
        return Rows(out, rows)

    def _constant(self, name: str, file: int) -> Any:
        partition = self._partitions.get(name)
        return partition and columns.item(partition.values, file)

    def read_plain(self, index: int) -> Sample:
        block = bisect.bisect_right(self._firsts, index) - 1
        number, group = self._groups[block]
        arrays, row = self._plain.get()(number, group), index - self._firsts[block]
        return {
            name: _row(arrays[name], row, column)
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
        return map(self._files.path, {self._groups[block][0] for block in blocks.tolist()})

    def close(self) -> None:
        self._plain.drop()


def _plain_reader(tables: Sequence[IpcFile], names: Sequence[str]) -> Any:
    batches_of = functools.lru_cache(64)(lambda number: tables[number].plain_batches())
    # Uncompressed batches are views of a mapping, and cost nothing to keep.
    compressed = any(batch.transformed for table in tables for batch in table.batches)

    @functools.lru_cache(Source.cached_blocks if compressed else 1024)
    def read_batch(number: int, group: int) -> dict[str, Any]:
        table = tables[number]
        with table.decoding(group):
            batch = batches_of(number)(group)
            arrays = {n: pick(batch, table.fields[n].path) for n in names if n in table.fields}
            for array in arrays.values():
                array.validate(full=True)
        return arrays

    return read_batch


def _row(array: Any, row: int, column: Any) -> Any:
    """Arrays of numbers go to NumPy at once, and not through Python's lists."""
    if column.shape and column.dtype.kind in "iuf" and not column.nullable:
        values = array.slice(row, 1)
        while hasattr(values, "flatten") and not values.null_count:
            values = values.flatten()
        if not values.null_count and getattr(values.type, "num_buffers", 0) == 2:
            numbers = np.array(values.to_numpy(zero_copy_only=False), column.dtype)
            if numbers.size:
                return numbers.reshape(-1, *column.dims[1:])
    return _plain_value(array, row, column)

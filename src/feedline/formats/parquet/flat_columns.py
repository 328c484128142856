"""Which columns of a row group go to the compiled kernel, and handing them over."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.core import columns
from feedline.core.kernels import Kernel
from feedline.core.memory import ALIGNMENT
from feedline.core.schema import Column, Schema
from feedline.formats.parquet.footer import Footer

LEAST_VALUES = 50_000_000
"""Loading the cached kernel takes about 0.25 s, and it saves about 2.5 ns a value. So a data set
of this many values repays the load in two epochs, and one of twice as many in its first."""

KERNEL = Kernel("feedline.formats.parquet.kernel")
_PHYSICAL_TYPES = {
    "f4": "FLOAT",
    "f8": "DOUBLE",
    **dict.fromkeys(["i4", "u4"], "INT32"),
    **dict.fromkeys(["i8", "u8", "m8", "M8"], "INT64"),
}
_TIME_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_IS_SNAPPY = {"UNCOMPRESSED": False, "SNAPPY": True}
_BYTE = np.dtype(np.uint8)


class _Leaf(NamedTuple):
    name: str
    number: int
    column: Column
    physical_type: str
    optional: bool


def _physical_type(column: Column) -> str | None:
    if column.form != "dense" or column.shape or not column.dtype.isnative:
        return None
    return _PHYSICAL_TYPES.get(f"{column.dtype.kind}{column.dtype.itemsize}")


def _leaves(footer: Footer, schema: Schema) -> list[_Leaf]:
    """The columns whose stored bytes are exactly their dtype's."""
    if not footer.codecs_are_known or not _trusts_writer(footer):
        return []
    found = []
    for name, column in schema.items():
        field, physical_type = footer.fields.get(name), _physical_type(column)
        if field is None or physical_type is None or len(field.path) > 1:
            continue
        stored = footer.metadata.schema.column(field.leaves[0])
        if (
            (field.column.dtype, field.column.shape) == (column.dtype, ())
            and stored.physical_type == physical_type
            and stored.max_repetition_level == 0
            and stored.max_definition_level <= 1
            and (column.dtype.kind != "M" or _has_unit(stored, np.datetime_data(column.dtype)[0]))
        ):
            optional = stored.max_definition_level == 1
            found.append(_Leaf(name, field.leaves[0], column, physical_type, optional))
    return found


def _trusts_writer(footer: Footer) -> bool:
    """Arrow under its old name marked compressed pages of version 2 as uncompressed."""
    try:
        return (footer.metadata.created_by or "").lower().split()[:1] != ["parquet-cpp"]
    except UnicodeDecodeError:
        return False


def _has_unit(stored: Any, unit: str) -> bool:
    return f'"{_TIME_UNITS.get(unit)}"' in stored.logical_type.to_json()


class FlatColumns:
    """Decodes a data set's flat numeric columns, if it is large enough to repay the kernel."""

    def __init__(self, footers: Sequence[Footer], schema: Schema) -> None:
        self._footers, self._schema = footers, schema
        values = sum(
            footer.metadata.num_rows
            * sum(name in footer.fields and bool(_physical_type(c)) for name, c in schema.items())
            for footer in footers
        )
        self._worthwhile = values >= LEAST_VALUES and sys.byteorder == "little"
        self._latest: tuple[int, list[_Leaf]] = (-1, [])

    def decode(self, file: int, group: int, rows: int, buffer: Any) -> dict[str, Any]:
        """The columns that the kernel took. The others are left for pyarrow."""
        if not self._worthwhile:
            return {}
        footer, latest = self._footers[file], self._latest
        if latest[0] != file:
            latest = self._latest = file, _leaves(footer, self._schema)
        stored = footer.metadata.row_group(group)
        offered, chunks, size, largest = [], [], 0, 0
        for leaf in latest[1]:
            chunk = stored.column(leaf.number)
            snappy, start = _IS_SNAPPY.get(chunk.compression), chunk.data_page_offset
            if (
                snappy is not None
                and chunk.num_values == rows > 0
                and chunk.physical_type == leaf.physical_type
                and start > 0
            ):
                start = min(chunk.dictionary_page_offset or start, start)
                width, length = leaf.column.dtype.itemsize, chunk.total_compressed_size
                offered.append((leaf, size))
                chunks.append((start, length, size, width, leaf.optional, snappy))
                size += rows * width + -(rows * width) % ALIGNMENT
                largest = max(largest, snappy and chunk.total_uncompressed_size)
        if not chunks or (kernel := KERNEL.get()) is None:
            return {}
        out, taken = columns.empty((size,), _BYTE), np.zeros(len(chunks), bool)
        # A damaged footer may claim any size, and no sound dictionary and page need more.
        scratch = columns.empty((min(largest, 17 * rows + (1 << 20)),), _BYTE)
        fields = np.empty(kernel.header.SLOTS, np.int64)
        data, table = np.frombuffer(buffer, _BYTE), np.array(chunks, np.int64)
        kernel.decode_chunks(data, table, rows, out, scratch, fields, taken)
        decoded = {}
        for (leaf, offset), took in zip(offered, taken.tolist(), strict=True):
            if took:
                values = np.ndarray(rows, leaf.column.dtype, out, offset)
                decoded[leaf.name] = (
                    np.ma.MaskedArray(values, np.zeros(rows, bool))
                    if leaf.column.nullable
                    else values
                )
        return decoded

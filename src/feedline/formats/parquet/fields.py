"""A Parquet file's columns, and where its leaves keep them. Files of one writer share this."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.errors import DataError
from feedline.core.schema import Column
from feedline.formats.parquet.slots import Type
from feedline.formats.tables.arrow_columns import column_of, flat_fields

_TYPES = {
    "b1": Type.BOOLEAN,
    "f4": Type.FLOAT,
    "f8": Type.DOUBLE,
    **dict.fromkeys(["i1", "u1", "i2", "u2", "i4", "u4"], Type.INT32),
    **dict.fromkeys(["i8", "u8", "m8", "M8"], Type.INT64),
}
_TIME_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
NOT_OFFERED = (0, -1, 0, -1)


@dataclass(frozen=True)
class Field:
    """A column: its `path` through structs, and the `leaves` that Parquet stores it in.

    `offer` has the slots of `Leaf`, if the kernel would give the values that pyarrow gives.
    """

    path: tuple[str, ...]
    column: Column
    leaves: range
    offer: tuple[int, int, int, int]


def physical_type(column: Column) -> Type | None:
    """How the column's values are usually stored. None if the kernel knows no such column."""
    if column.kind in ("text", "bytes"):
        return Type.BYTE_ARRAY
    if column.dtype == "M8[D]":
        return Type.INT32
    return _TYPES.get(f"{column.dtype.kind}{column.dtype.itemsize}")


def fields_of(metadata: Any, schema: Any, path: str) -> dict[str, Field]:
    """`schema` is the file's in Arrow's types."""
    fields: dict[str, Field] = {}
    leaf, trusted = 0, _trusts_writer(metadata)
    for parts, kind in flat_fields(schema):
        name, leaves = ".".join(parts), range(leaf, leaf := leaf + _leaf_count(kind))
        if name in fields:
            raise DataError(f"{path} has two columns named {name!r}. Rename one.")
        column = column_of(kind)
        offer = _offer(leaves[0], metadata.schema.column(leaves[0]), kind, column)
        fields[name] = Field(parts, column, leaves, offer if trusted else NOT_OFFERED)
    return fields


def _leaf_count(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(n).type) for n in range(kind.num_fields)) or 1


def _trusts_writer(metadata: Any) -> bool:
    """Arrow under its old name marked compressed pages of version 2 as uncompressed."""
    try:
        return (metadata.created_by or "").lower().split()[:1] != ["parquet-cpp"]
    except UnicodeDecodeError:
        return False


def _offer(number: int, leaf: Any, kind: Any, column: Column) -> tuple[int, int, int, int]:
    stored, present = physical_type(column), leaf.max_definition_level
    if stored is None or stored.name != leaf.physical_type or present > 127:
        return NOT_OFFERED
    if column.dtype.kind == "M" and stored == Type.INT64:
        unit = _TIME_UNITS.get(np.datetime_data(column.dtype)[0])
        if f'"{unit}"' not in leaf.logical_type.to_json():
            return NOT_OFFERED
    if leaf.max_repetition_level != bool(column.shape) or 0 in column.shape:
        return NOT_OFFERED
    if not column.shape:
        return number, stored, present, -1
    element = getattr(kind, "storage_type", kind).value_field
    return number, stored, present, present - 1 - element.nullable

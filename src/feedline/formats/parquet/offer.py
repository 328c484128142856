"""Which chunks of a Parquet file the compiled kernel is offered."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from feedline.core.memory import ALIGNMENT
from feedline.core.ragged import Indices
from feedline.core.schema import Column, Schema
from feedline.formats.parquet.footer import Footer

_PHYSICAL_TYPES = {
    "f4": "FLOAT",
    "f8": "DOUBLE",
    **dict.fromkeys(["i4", "u4"], "INT32"),
    **dict.fromkeys(["i8", "u8", "m8", "M8"], "INT64"),
}
_TYPE_NUMBERS = {"INT32": 1, "INT64": 2, "FLOAT": 4, "DOUBLE": 5}
_TIME_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_UNCOMPRESSED, _SNAPPY = 0, 1


class Offer(NamedTuple):
    """The kernel's `chunks`, with a length of 0 for those that it is not offered.

    It needs `scratch` bytes, and `room` to read a chunk.
    """

    chunks: Indices
    scratch: int
    room: int


def physical_type(column: Column) -> str | None:
    """None for a column that the kernel does not know."""
    if column.form != "dense" or column.shape or not column.dtype.isnative:
        return None
    return _PHYSICAL_TYPES.get(f"{column.dtype.kind}{column.dtype.itemsize}")


def _leaf(footer: Footer, name: str, column: Column) -> tuple[int, int, int]:
    """Its number, its type's, and whether it is optional. The type is -1 unless the stored bytes
    are exactly the dtype's."""
    field, kind = footer.fields.get(name), physical_type(column)
    if field is None or kind is None or len(field.path) > 1:
        return 0, -1, 0
    stored = footer.metadata.schema.column(field.leaves[0])
    same = (
        (field.column.dtype, field.column.shape) == (column.dtype, ())
        and stored.physical_type == kind
        and stored.max_repetition_level == 0
        and stored.max_definition_level <= 1
        and (column.dtype.kind != "M" or _has_unit(stored, np.datetime_data(column.dtype)[0]))
    )
    return field.leaves[0], _TYPE_NUMBERS[kind] if same else -1, stored.max_definition_level


def _trusts_writer(footer: Footer) -> bool:
    """Arrow under its old name marked compressed pages of version 2 as uncompressed."""
    try:
        return (footer.metadata.created_by or "").lower().split()[:1] != ["parquet-cpp"]
    except UnicodeDecodeError:
        return False


def _has_unit(stored: Any, unit: str) -> bool:
    return f'"{_TIME_UNITS.get(unit)}"' in stored.logical_type.to_json()


def offer_of(footer: Footer, flat: Schema, kernel: Any) -> Offer | None:
    """None if there is nothing for the kernel. This also fills in the footer's `places`."""
    slot, size = kernel.chunks, footer.file.size
    shape = (footer.metadata.num_row_groups, footer.metadata.num_columns)
    # Each chunk takes a byte of the footer at the very least, whatever that claims.
    if not _trusts_writer(footer) or not 0 < math.prod(shape) <= len(footer.encoded):
        return None
    table, stack = np.full((*shape, slot.SLOTS), -1, np.int64), np.empty((slot.DEPTH, 3), np.int64)
    if not kernel.list_chunks(np.frombuffer(footer.encoded, np.uint8), table, stack):
        return None
    offsets = table[..., [slot.DATA_OFFSET, slot.DICTIONARY_OFFSET]]
    starts = np.where(offsets > 0, offsets, size).min(axis=-1)
    footer.places = np.stack([starts, table[..., slot.STORED_SIZE]], -1)

    numbers, kinds, optional = np.array([_leaf(footer, *pair) for pair in flat.items()]).T
    own, starts = table[:, numbers], starts[:, numbers]
    rows, snappy = np.array(footer.group_sizes())[:, None], own[..., slot.CODEC] == _SNAPPY
    offered = (
        (snappy | (own[..., slot.CODEC] == _UNCOMPRESSED))
        & (own[..., slot.VALUES] == rows)
        & (own[..., slot.TYPE] == kinds)
        & (own[..., slot.DATA_OFFSET] > 0)
        & (own[..., slot.STORED_SIZE] <= size - starts)
    )
    if not offered.any():
        return None
    lengths = own[..., slot.STORED_SIZE] * offered
    widths = [column.dtype.itemsize for column in flat.values()]
    chunks = np.stack(np.broadcast_arrays(starts, lengths, rows, widths, optional, snappy), -1)
    # A damaged footer may claim any size, and no sound dictionary and page need more.
    scratch = np.minimum(own[..., slot.SIZE] * (snappy & offered), 17 * rows + (1 << 20)).max()
    room = int(lengths.max()) + ALIGNMENT
    return Offer(np.ascontiguousarray(chunks, np.int64), max(0, int(scratch)), room)

"""Page headers, in Thrift's compact protocol, as parquet.thrift defines them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline.formats.parquet.kernel.integers import varint
from feedline.jit.addresses import Bytes, byte
from feedline.jit.compiling import compiled

# A field's slot is its struct's first slot plus its number.
_PAGE, _V1, _DICTIONARY, _V2, _STATISTICS, SLOTS = range(0, 96, 16)
TYPE, SIZE, STORED_SIZE, CHECKSUM = 1, 2, 3, 4
V1, DICTIONARY, V2 = 5, 7, 8
V1_VALUES, V1_ENCODING, V1_DEFINITION_ENCODING, V1_REPETITION_ENCODING = range(_V1 + 1, _V1 + 5)
DICTIONARY_VALUES, DICTIONARY_ENCODING = _DICTIONARY + 1, _DICTIONARY + 2
V2_VALUES, V2_NULLS, V2_ROWS, V2_ENCODING = range(_V2 + 1, _V2 + 5)
V2_DEFINITION_BYTES, V2_REPETITION_BYTES, V2_COMPRESSED = range(_V2 + 5, _V2 + 8)

_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT, _UNKNOWN = 1, 2, 5, 6, 8, 12, 16


def _wire_types() -> NDArray[np.int64]:
    structs = {
        _PAGE: [_I32, _I32, _I32, _I32, _STRUCT, _UNKNOWN, _STRUCT, _STRUCT],
        _V1: [_I32, _I32, _I32, _I32, _STRUCT],
        _DICTIONARY: [_I32, _I32, _TRUE],
        _V2: [_I32, _I32, _I32, _I32, _I32, _I32, _TRUE, _STRUCT],
        _STATISTICS: [_BINARY, _BINARY, _I64, _I64, _BINARY, _BINARY, _TRUE, _TRUE, _I64],
    }
    table = np.full(SLOTS, _UNKNOWN, np.int64)
    for first, fields in structs.items():
        table[first + 1 : first + 1 + len(fields)] = fields
    return table


_WIRE_TYPES = _wire_types()
_INNER = np.full(SLOTS, _STATISTICS, np.int64)
_INNER[[V1, DICTIONARY, V2]] = _V1, _DICTIONARY, _V2


@compiled
def read_header(data: Bytes, at: int, fields: NDArray[np.int64]) -> int:
    """Fills the `SLOTS` fields, with -1 for absent ones, and returns the position after them."""
    slot = SLOTS
    while slot:
        slot -= 1
        fields[slot] = -1
    above = 0  # A stack of the enclosing structs' slots, a byte each.
    while True:
        tag = byte(data, at)
        at += 1
        if tag == 0:
            if not above:
                return at
            slot = above & 255
            above >>= 8
            continue
        step, kind = tag >> 4, tag & 15
        if step <= 0 or (slot & 15) + step > 15:
            return -1
        slot += step
        if _WIRE_TYPES[slot] != (_TRUE if kind == _FALSE else kind):
            return -1
        if kind == _STRUCT:
            fields[slot] = 1
            above = above << 8 | slot
            slot = _INNER[slot]
        elif kind <= _FALSE:
            fields[slot] = _FALSE - kind
        else:
            value, at = varint(data, at)
            if value < 0:
                return -1
            if kind == _BINARY:
                at += value
            elif slot == CHECKSUM:
                fields[slot] = (value >> 1 ^ -(value & 1)) & 0xFFFFFFFF
            elif value & 1:  # Zigzag's sign.
                return -1
            else:
                fields[slot] = value >> 1

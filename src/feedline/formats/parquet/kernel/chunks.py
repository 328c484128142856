"""The column chunks that a footer lists, in Thrift's compact protocol.

pyarrow tells the same one value a call, which takes longer than decoding a chunk does. And asked
for a codec that it does not know, it aborts the process.
"""

from __future__ import annotations

import numpy as np
from numba import types
from numpy.typing import NDArray

from feedline.core.compiling import compiled
from feedline.formats.parquet.kernel.integers import long_varint, varint
from feedline.formats.parquet.kernel.memory import BYTES, Bytes, byte

# The numbers of ColumnMetaData's fields in parquet.thrift.
TYPE, CODEC, VALUES, SIZE, STORED_SIZE, DATA_OFFSET, DICTIONARY_OFFSET = 1, 4, 5, 6, 7, 9, 11
SLOTS = 12
DEPTH = 16
SIGNATURE = (BYTES.copy(readonly=True), types.int64[:, :, ::1], types.int64[:, ::1])

_FALSE, _I8, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 2, 3, 5, 6, 7, 8, 9, 12
_FILE, _GROUP, _CHUNK, _METADATA, _OTHER = range(5)
_INNER_FIELD = np.array([4, 1, 3, -1, -1])
"""For each of those, the field that holds the next."""
_WIRE_TYPES = np.array([0, _I32, 0, 0, _I32, _I64, _I64, _I64, 0, _I64, 0, _I64])
_ENCRYPTION = 8


def list_chunks(data: Bytes, out: NDArray[np.int64], stack: NDArray[np.int64]) -> bool:
    """`out[group, leaf]` gets the fields named above, and is -1 throughout before.

    The footer must list exactly that many groups and leaves. `stack` has `DEPTH` rows of three.
    """
    if out.shape[2] != SLOTS or stack.shape[1] != 3:
        return False
    # In a struct `element` is 0, and `count` its last field. In a list, that many are left.
    role, element, count = _FILE, 0, 0
    at = depth = groups = leaves = 0
    while True:
        kind, inner = element, role
        if element:
            ended = count == 0
            count -= 1
            at += not ended and kind <= _FALSE  # Only in a list does a boolean take a byte.
        else:
            tag = byte(data, at)
            at += 1
            ended, kind = tag == 0, tag & 15
            count += tag >> 4
            if tag < 16 and not ended:
                return False
            inner = role + 1 if count == _INNER_FIELD[role] else _OTHER
        if ended:
            if not element and role == _GROUP:
                if leaves != out.shape[1]:
                    return False
                groups, leaves = groups + 1, 0
            elif not element and role == _CHUNK:
                if groups >= len(out) or leaves >= out.shape[1] or not _whole(out[groups, leaves]):
                    return False
                leaves += 1
            if not depth:
                return at == len(data) and groups == len(out)
            depth -= 1
            role, element, count = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        if inner != _OTHER and kind != (_STRUCT if element or inner == _METADATA else _LIST):
            return False
        if role == _CHUNK and not element and count >= _ENCRYPTION:
            return False
        wanted = _WIRE_TYPES[count] if role == _METADATA and count < SLOTS else 0
        if wanted:
            value, at = long_varint(data, at)
            if kind != wanted or value < 0 or value & 1:  # That bit is zigzag's sign.
                return False
            if groups >= len(out) or leaves >= out.shape[1]:
                return False
            out[groups, leaves, count] = value >> 1
        elif kind in (_LIST, _STRUCT):
            if depth == len(stack):
                return False
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = role, element, count
            role, element, count, depth = inner, 0, 0, depth + 1
            if kind == _LIST:
                tag = byte(data, at)
                element, count, at = tag & 15, tag >> 4, at + 1
                if count == 15:
                    count, at = varint(data, at)
                if not 0 <= count <= len(data) or (count and not element):
                    return False
                element = element or _STRUCT  # Some writers give an empty list no type.
        else:
            at = _after(data, at, kind)
        if not 0 <= at <= len(data):
            return False


@compiled
def _whole(fields: NDArray[np.int64]) -> bool:
    given = fields[TYPE] | fields[CODEC] | fields[VALUES] | fields[SIZE] | fields[STORED_SIZE]
    return bool(given | fields[DATA_OFFSET] >= 0)


@compiled
def _after(data: Bytes, at: int, kind: int) -> int:
    """Where a plain value ends, or -1."""
    if kind == _I8:
        return at + 1
    if kind == _DOUBLE:
        return at + 8
    if kind == _BINARY:
        length, at = varint(data, at)
        return -1 if length < 0 else at + length
    if _I8 < kind <= _I64:
        return long_varint(data, at)[1]
    return at if 0 < kind <= _FALSE else -1

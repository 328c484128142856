"""The column chunks that a footer lists, in Thrift's compact protocol.

pyarrow tells the same one value a call, which for small files takes longer than decoding them.
And asked for a codec that it does not know, it aborts the process.
"""

from __future__ import annotations

import numpy as np
from numba import types
from numpy.typing import NDArray

from feedline.formats.parquet.kernel.integers import long_varint, varint
from feedline.formats.parquet.slots import Chunk
from feedline.jit.addresses import BYTES, Bytes, byte
from feedline.jit.compiling import compiled

DEPTH = 16
SIGNATURE = (BYTES.copy(readonly=True), types.int64[:, :, ::1], types.int64[:, ::1])

_FALSE, _I8, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 2, 3, 5, 6, 7, 8, 9, 12
_FILE, _GROUP, _CHUNK, _METADATA, _STATISTICS, _OTHER = range(6)
_INNER_FIELD = np.array([4, 1, 3, 12, -1, -1])
"""For each of those, the field that holds the next."""
_WIRE_TYPES = np.array([0, _I32, 0, 0, _I32, _I64, _I64, _I64, 0, _I64, 0, _I64])
_COUNT, _ENCRYPTION = 3, 8
"""The first is the field of a file's rows, a group's rows, and the nulls in statistics."""
_REFUSED = (-1, 0, 0)


def list_chunks(
    data: Bytes, out: NDArray[np.int64], stack: NDArray[np.int64]
) -> tuple[int, int, int]:
    """Fills `out[group, leaf]`, which is -1 throughout before, with the slots of `Chunk`.

    Returns the number of groups, or -1, and where the part starts and ends that tells of rows.
    The rest is the same in files of one schema and writer. `stack` has `DEPTH` rows of three.
    """
    if out.shape[2] != Chunk.SLOTS or stack.shape[1] != 3:
        return _REFUSED
    # In a struct `element` is 0, and `count` its last field. In a list, that many are left.
    role, element, count = _FILE, 0, 0
    at = depth = groups = leaves = start = end = 0
    while True:
        kind, inner = element, role
        if element:
            ended = count == 0
            count -= 1
            at += not ended and kind <= _FALSE  # Only in a list does a boolean take a byte.
        else:
            if role == _FILE:
                start, end = at if count < _COUNT else start, at if count <= _COUNT + 1 else end
            tag = byte(data, at)
            at += 1
            ended, kind = tag == 0, tag & 15
            count += tag >> 4
            if tag < 16 and not ended:
                return _REFUSED
            inner = role + 1 if count == _INNER_FIELD[role] else _OTHER
        if ended:
            if not element and role == _GROUP:
                if leaves != out.shape[1] or not leaves or out[groups, 0, Chunk.ROWS] < 0:
                    return _REFUSED
                groups, leaves = groups + 1, 0
            elif not element and role == _CHUNK:
                if groups >= len(out) or leaves >= out.shape[1] or not _whole(out[groups, leaves]):
                    return _REFUSED
                leaves += 1
            if not depth:
                return (groups, start, end) if at == len(data) and groups else _REFUSED
            depth -= 1
            role, element, count = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        if inner != _OTHER and kind != (_STRUCT if element or inner >= _METADATA else _LIST):
            return _REFUSED
        if role == _CHUNK and not element and count >= _ENCRYPTION:
            return _REFUSED
        wanted, slot, first, stop = 0, count, leaves, leaves + 1
        if role == _METADATA and count < len(_WIRE_TYPES):
            wanted = _WIRE_TYPES[count]
        elif role == _STATISTICS and count == _COUNT:
            wanted, slot = _I64, Chunk.NULLS.value
        elif role == _GROUP and count == _COUNT and not element:
            wanted, slot, first, stop = _I64, Chunk.ROWS.value, 0, out.shape[1]
        if wanted:
            value, at = long_varint(data, at)
            if kind != wanted or value < 0 or value & 1:  # That bit is zigzag's sign.
                return _REFUSED
            if groups >= len(out) or stop > out.shape[1]:
                return _REFUSED
            for leaf in range(first, stop):
                out[groups, leaf, slot] = value >> 1
        elif kind in (_LIST, _STRUCT):
            if depth == len(stack):
                return _REFUSED
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = role, element, count
            role, element, count, depth = inner, 0, 0, depth + 1
            if kind == _LIST:
                tag = byte(data, at)
                element, count, at = tag & 15, tag >> 4, at + 1
                if count == 15:
                    count, at = varint(data, at)
                if not 0 <= count <= len(data) or (count and not element):
                    return _REFUSED
                element = element or _STRUCT  # Some writers give an empty list no type.
        else:
            at = _after(data, at, kind)
        if not 0 <= at <= len(data):
            return _REFUSED


@compiled
def _whole(fields: NDArray[np.int64]) -> bool:
    given = fields[Chunk.TYPE] | fields[Chunk.CODEC] | fields[Chunk.VALUES] | fields[Chunk.SIZE]
    return bool(given | fields[Chunk.STORED_SIZE] | fields[Chunk.DATA_OFFSET] >= 0)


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

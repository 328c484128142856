"""The two ways in which Parquet, Thrift and Snappy store unsigned integers."""

from __future__ import annotations

from feedline.jit.addresses import Bytes, byte
from feedline.jit.compiling import inlined


@inlined
def varint(data: Bytes, at: int) -> tuple[int, int]:
    """The value and the position after it. The value is -1 if it is cut off or over 32 bits."""
    value = shift = 0
    while shift < 35:
        digit = byte(data, at)
        at += 1
        value |= (digit & 127) << shift
        if digit < 128:
            return -1 if digit < 0 or value >> 32 else value, at
        shift += 7
    return -1, at


@inlined
def long_varint(data: Bytes, at: int) -> tuple[int, int]:
    """The same for 64 bits, which may come out negative. Here -1 is the position that fails."""
    value = shift = 0
    while shift < 64:
        digit = byte(data, at)
        at += 1
        value |= (digit & 127) << shift
        if digit < 128:
            return value, -1 if digit < 0 else at
        shift += 7
    return value, -1


@inlined
def little_endian(data: Bytes, at: int, length: int) -> int:
    """Up to seven bytes. It is negative if they are cut off."""
    value = 0
    while length > 0:
        length -= 1
        value = value << 8 | byte(data, at + length)
    return value

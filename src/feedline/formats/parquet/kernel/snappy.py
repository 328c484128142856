"""Snappy's raw format."""

from __future__ import annotations

from feedline.core.compiling import compiled
from feedline.formats.parquet.kernel.integers import little_endian, varint
from feedline.formats.parquet.kernel.memory import Bytes, byte, copy


@compiled
def is_one_literal(data: Bytes, size: int) -> bool:
    """Whether the last `size` bytes are the whole content, which then needs no copy."""
    stated, at = varint(data, 0)
    tag = byte(data, at)
    extra = (tag >> 2) - 59 if tag >> 2 >= 60 else 0
    length = (little_endian(data, at + 1, extra) if extra else tag >> 2) + 1
    return (
        (tag & 3 == 0) & (stated == size) & (length == size) & (at + 1 + extra + size == len(data))
    )


@compiled
def decompress(data: Bytes, out: Bytes) -> bool:
    """Fills all of `out`."""
    size, at = varint(data, 0)
    if size != len(out):
        return False
    done = 0
    while at < len(data):
        tag = byte(data, at)
        kind, length = tag & 3, (tag >> 2) + 1
        at += 1
        if kind == 0:
            # A copy of a fixed size is one instruction, and what follows overwrites the excess.
            if length <= 16 and at + 16 <= len(data) and done + 16 <= size:
                copy(out, done, data, at, 16)
            else:
                if length > 60:
                    extra = length - 60
                    length = little_endian(data, at, extra) + 1
                    at += extra
                if length <= 0 or at + length > len(data) or done + length > size:
                    return False
                copy(out, done, data, at, length)
            at += length
        else:
            if kind == 1:
                length = (tag >> 2 & 7) + 4
                back = tag >> 5 << 8 | byte(data, at)
            elif kind == 2:
                back = byte(data, at + 1) << 8 | byte(data, at)
            else:
                back = little_endian(data, at, 4)
            at += 4 if kind == 3 else kind
            if back <= 0 or back > done or done + length > size:
                return False
            to, end = done, done + length
            start = done - back
            if end + 16 > size:
                while to < end:
                    copy(out, to, out, to - back, 1)
                    to += 1
            elif back >= 16 or back >= length:
                while to < end:
                    copy(out, to, out, to - back, 16)
                    to += 16
            else:
                # The match repeats itself. Each copy doubles the pattern, until 16 bytes hold it.
                step = back
                while to < end:
                    copy(out, to, out, start, 16)
                    to += step
                    if step <= 8:
                        step *= 2
        done += length
    return done == size

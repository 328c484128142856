"""A dictionary page, used where it lies.

Values that Snappy cannot shrink are stored as they are, with a header before every 64 KiB. So a
dictionary is its bytes, and the `gap` that such a header leaves in them, or else a gap of 0.
"""

from __future__ import annotations

from feedline.core.compiling import compiled, inlined
from feedline.formats.parquet.kernel.integers import little_endian, varint
from feedline.formats.parquet.kernel.memory import Bytes

STRETCH_BITS = 16
GAP = 3
_STRETCH = 1 << STRETCH_BITS
_TWO_BYTES_OF_LENGTH = 61 << 2


@compiled
def stretches_start(data: Bytes, size: int) -> int:
    """Where the content starts if Snappy stored `size` bytes in that way, or -1."""
    stated, first = varint(data, 0)
    at, left = first, size
    while left > 0:
        length = min(left, _STRETCH)
        if little_endian(data, at, GAP) != (length - 1) << 8 | _TWO_BYTES_OF_LENGTH:
            return -1
        at, left = at + GAP + length, left - length
    return first + GAP if stated == size > 0 and at == len(data) else -1


@inlined
def place_of(offset: int, gap: int) -> int:
    """Where the content's byte stands. No value of 4 or 8 bytes lies across a gap."""
    return offset + gap * (offset >> STRETCH_BITS)

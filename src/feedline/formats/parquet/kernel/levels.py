"""Definition and repetition levels, which say what is missing and where lists start."""

from __future__ import annotations

import numpy as np

from feedline.formats.parquet.kernel.integers import little_endian, varint
from feedline.formats.parquet.kernel.runs import get, look_up, put
from feedline.jit.addresses import Bytes, get64, part, put64, trailing_zeros, within
from feedline.jit.compiling import compiled, inlined

NUMBERS = np.arange(256, dtype=np.uint8)
"""The table in which each index stands for itself."""
_ONES = 0x0101010101010101


@compiled
def all_are(data: Bytes, level: int, count: int) -> bool:
    """Whether the levels are one run of this level."""
    header, at = varint(data, 0)
    return (header == 2 * count) & (little_endian(data, at, 1) == level) & (at + 1 == len(data))


@compiled
def read_levels(data: Bytes, highest: int, out: Bytes) -> int:
    """Fills `out` with a byte for each level, and returns how many are the highest, or -1."""
    bits = 1
    while highest >> bits:
        bits += 1
    if not look_up(data, bits, part(NUMBERS, 0, highest + 1), 1, out):
        return -1
    count = 0
    for number in range(len(out)):
        count += out[number] == highest
    return count


@inlined
def _spread(values: Bytes, width: int, count: int, levels: Bytes, present: int, fill: int) -> None:
    base = within(values, 0, len(levels) * width)
    for row in range(len(levels) - 1, -1, -1):
        there = int(levels[np.uint64(row)] == present)
        count -= there
        # Arithmetic, since a branch on scattered nulls cannot be predicted.
        value = get(base + count * width, width)
        put(base + row * width, width, fill ^ (value ^ fill) & -there)


@compiled
def spread(values: Bytes, width: int, count: int, levels: Bytes, present: int, fill: int) -> None:
    """Moves the first `count` values to the rows that have one, and fills the others."""
    if width == 1:
        _spread(values, 1, count, levels, present, fill)
    elif width == 4:
        _spread(values, 4, count, levels, present, fill)
    else:
        _spread(values, 8, count, levels, present, fill)


@compiled
def note_lists(
    repeats: Bytes, levels: Bytes, present: int, empty: int, starts: Bytes, lists: int, values: int
) -> int:
    """Adds where each list starts among the values, and returns the new count of lists, or -1.

    Without `levels`, all values are present. Nulls are refused.
    """
    at = 0
    while at < len(repeats):
        if not len(levels) and at + 8 <= len(repeats):
            skipped = trailing_zeros(get64(within(repeats, at, 8)) ^ _ONES) >> 3
            at, values = at + skipped, values + skipped
            if skipped == 8:
                continue
        level = levels[at] if len(levels) else present
        if repeats[at]:
            if level != present or (len(levels) and at and levels[at - 1] != present):
                return -1
        elif (level != present and level != empty) or 8 * lists + 8 > len(starts):
            return -1
        else:
            put64(within(starts, 8 * lists, 8), values)
            lists += 1
        at, values = at + 1, values + (level == present)
    return lists

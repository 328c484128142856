"""Columns into rows and back, in tiles that stay in the first-level cache.

A line of `table` is a column's address, its bytes for each sample, and its place in a row. The
caller vouches for these, and for every turn lying inside the tank.
"""

from __future__ import annotations

from typing import Any

from numba import types

from feedline.core import addresses as at
from feedline.core.compiling import entry_point, inlined

TILE = 64
_AHEAD = 16


@inlined
def _strided(to: int, to_step: int, source: int, source_step: int, width: int, count: int) -> None:
    # Only a copy of a constant size becomes one instruction.
    if width == 4:
        for n in range(count):
            at.put32(to + n * to_step, at.get32(source + n * source_step))
    elif width == 8:
        for n in range(count):
            at.put64(to + n * to_step, at.get64(source + n * source_step))
    elif width == 1:
        for n in range(count):
            at.put8(to + n * to_step, at.get8(source + n * source_step))
    else:
        for n in range(count):
            at.copy(to + n * to_step, source + n * source_step, width)


def _scatter(table: Any, turns: Any, tank: Any, scratch: Any) -> None:
    base, tile, size, count = at.address(tank), at.address(scratch), tank.shape[1], len(turns)
    for first in range(0, count, TILE):
        rows = min(TILE, count - first)
        for column in range(len(table)):
            width = table[column, 1]
            source = table[column, 0] + first * width
            for line in range(0, TILE * width, 64):
                at.prefetch(source + TILE * width + line)
            _strided(tile + table[column, 2], size, source, width, width, rows)
        for row in range(rows):
            if first + row + _AHEAD < count:
                ahead = base + turns[first + row + _AHEAD] * size
                for line in range(0, size, 64):
                    at.prefetch(ahead + line)
            at.copy(base + turns[first + row] * size, tile + row * size, size)


def _gather(table: Any, tank: Any) -> None:
    base, count, size = at.address(tank), tank.shape[0], tank.shape[1]
    for first in range(0, count, TILE):
        rows, tile = min(TILE, count - first), base + first * size
        for column in range(len(table)):
            width = table[column, 1]
            to = table[column, 0] + first * width
            # Each column asks for its share of the next tile, so that the requests are spread.
            for line in range(0, TILE * width, 64):
                at.prefetch(tile + TILE * (size + table[column, 2]) + line)
                at.prefetch(to + TILE * width + line)
            _strided(to, width, tile + table[column, 2], size, width, rows)


_TABLE, _ROWS = types.int64[:, ::1], types.uint8[:, ::1]
scatter = entry_point(_scatter, (_TABLE, types.int64[::1], _ROWS, _ROWS))
"""Sample n of the columns becomes row `turns[n]` of the tank. `scratch` has `TILE` such rows."""
gather = entry_point(_gather, (_TABLE, _ROWS))
"""All rows of the tank become the columns."""

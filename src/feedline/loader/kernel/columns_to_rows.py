"""Columns into rows and back, in tiles that stay in the first-level cache.

Each column has an address in `columns`, and a line in `table`: its bytes for each sample, and its
place in a row. A line of `moves` is a column and how many go with it: itself alone, or as many of
4 or 8 bytes as fill a vector. The caller vouches for these, and for the turns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from feedline.jit import addresses as at
from feedline.jit.addresses import I32, I64, INT, NONE, instruction
from feedline.jit.compiling import inlined

TILE = 64
VECTOR_BYTES = 32
_LINE = 64
_AHEAD = 16


def _transposed(b: Any, vectors: list[Any]) -> list[Any]:
    """The stages interleave within a vector's halves, which is cheap. The last joins halves."""
    lanes = len(vectors)
    half = lanes // 2

    def mixed(first: Any, second: Any, picks: list[int]) -> Any:
        return b.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, lanes), picks))

    def within_halves(group: list[Any]) -> list[Any]:
        for _ in range(half.bit_length() - 1):
            group = [
                mixed(
                    group[n],
                    group[n + half // 2],
                    [
                        at // half * half + skip + at % half // 2 + at % 2 * lanes
                        for at in range(lanes)
                    ],
                )
                for n in range(half // 2)
                for skip in (0, half // 2)
            ]
        return group

    pairs = list(zip(within_halves(vectors[:half]), within_halves(vectors[half:]), strict=True))
    return [
        mixed(*pair, [skip + at % half + at // half * lanes for at in range(lanes)])
        for skip in (0, half)
        for pair in pairs
    ]


def _into_rows(b: Any, vector: Any, columns: list[Any], rows: list[Any]) -> None:
    for column in columns:
        at.ask_for(b, b.add(column, I64(_LINE * TILE // len(rows))))
    for part in range(_LINE // VECTOR_BYTES):
        loaded = [at.load(b, vector, column, part * VECTOR_BYTES) for column in columns]
        for value, row in zip(_transposed(b, loaded), rows[part * len(columns) :], strict=False):
            at.store(b, value, row)


def _into_columns(b: Any, vector: Any, columns: list[Any], rows: list[Any]) -> None:
    loaded, lanes = [at.load(b, vector, row) for row in rows], len(columns)
    parts = [_transposed(b, loaded[first : first + lanes]) for first in range(0, len(rows), lanes)]
    for column, *values in zip(columns, *parts, strict=True):
        at.stream(b, values, column)


def _band(width: int, move: Callable[..., None]) -> Any:
    """For a whole tile of the columns that fill a vector. `move` does a cache line of each."""
    lanes, samples = VECTOR_BYTES // width, _LINE // width
    vector = ir.VectorType(ir.FloatType() if width == 4 else ir.DoubleType(), lanes)

    def emit(b: Any, addresses: Any, offset: Any, tile: Any, size: Any) -> None:
        starts = [b.add(at.load(b, I64, addresses, 8 * n), offset) for n in range(lanes)]
        with cgutils.for_range(b, I64(TILE // samples)) as lines:
            columns = [b.add(start, b.mul(lines.index, I64(_LINE))) for start in starts]
            first = b.mul(lines.index, I64(samples))
            rows = [b.add(tile, b.mul(size, b.add(first, I64(n)))) for n in range(samples)]
            move(b, vector, columns, rows)

    return instruction(NONE, INT, INT, INT, INT)(emit)


_narrow_in, _wide_in = _band(4, _into_rows), _band(8, _into_rows)
_narrow_out, _wide_out = _band(4, _into_columns), _band(8, _into_columns)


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


@inlined
def _ask_for(start: int, stop: int) -> None:
    while start < stop:
        at.prefetch(start)
        start += _LINE


@inlined
def _place(held: Any, turns: Any, tile: int, first: int, start: int, stop: int) -> None:
    """Samples `start` to `stop` go to their turns, from the tile that begins at `first`."""
    base, size = at.address(held), held.shape[1]
    for sample in range(start, stop):
        to, source = base + turns[sample] * size, tile + (sample - first) * size
        if (base | size) % _LINE:
            if sample + _AHEAD < len(turns):
                ahead = base + turns[sample + _AHEAD] * size
                _ask_for(ahead & -_LINE, ahead + size)
            at.copy(to, source, size)
        elif size == 2 * _LINE:
            at.stream_line(to, source)
            at.stream_line(to + _LINE, source + _LINE)
        else:
            for line in range(0, size, _LINE):
                at.stream_line(to + line, source + line)


def scatter(columns: Any, table: Any, moves: Any, turns: Any, held: Any, scratch: Any) -> None:
    """Sample n of the columns becomes row `turns[n]` of `held`. `scratch` has two tiles."""
    size, count = held.shape[1], len(turns)
    tile, before = at.address(scratch), at.address(scratch) + TILE * size
    share, placed = (TILE - 1) // len(moves) + 1, 0
    for first in range(0, count, TILE):
        rows = min(TILE, count - first)
        for move in range(len(moves)):
            column, lanes = moves[move, 0], moves[move, 1]
            width, to = table[column, 0], tile + table[column, 1]
            addresses, offset = at.address(columns) + 8 * column, first * width
            if lanes == 1 or rows < TILE:
                for lane in range(lanes):
                    source = columns[column + lane] + offset
                    _ask_for(source + TILE * width, source + 2 * TILE * width)
                    _strided(to + lane * width, size, source, width, width, rows)
            elif width == 4:
                _narrow_in(addresses, offset, to, size)
            else:
                _wide_in(addresses, offset, to, size)
            # The tile before leaves a little at a time, so that memory works while we do.
            stop = min(first, placed + share)
            _place(held, turns, before, first - TILE, placed, stop)
            placed = stop
        tile, before = before, tile
    _place(held, turns, before, placed, placed, count)
    at.fence()


def gather(columns: Any, table: Any, moves: Any, held: Any) -> None:
    """All rows of `held` become the columns, which start at whole cache lines."""
    base, count, size = at.address(held), held.shape[0], held.shape[1]
    share = (TILE * size // len(moves) | _LINE - 1) + 1
    for first in range(0, count, TILE):
        rows, tile = min(TILE, count - first), base + first * size
        for move in range(len(moves)):
            column, lanes = moves[move, 0], moves[move, 1]
            width, source = table[column, 0], tile + table[column, 1]
            addresses, offset = at.address(columns) + 8 * column, first * width
            # Each move asks for its share of the next tile, so that the requests are spread.
            _ask_for(tile + TILE * size + move * share, tile + TILE * size + (move + 1) * share)
            if lanes == 1 or rows < TILE:
                for lane in range(lanes):
                    to = columns[column + lane] + offset
                    _ask_for(to + TILE * width, to + 2 * TILE * width)
                    _strided(to, width, source + lane * width, size, width, rows)
            elif width == 4:
                _narrow_out(addresses, offset, source, size)
            else:
                _wide_out(addresses, offset, source, size)
    at.fence()

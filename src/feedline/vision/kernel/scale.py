"""Scaling planes with Pillow's triangle filter, and only then turning them into colours.

Eight output rows are made together: first down the columns, and then, with the rows as the lanes
of a vector, across. So both passes read whole vectors, at any scale.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from llvmlite import ir

from feedline.jit.addresses import (
    I8,
    INT,
    NONE,
    clear,
    copy,
    get64,
    get_float,
    instruction,
    load,
    put64,
    put_float,
    store,
)
from feedline.jit.compiling import compiled, inlined
from feedline.vision.kernel import lanes
from feedline.vision.kernel.lanes import (
    FLOATS,
    LANES,
    WORDS,
    Formula,
    add_bytes,
    add_floats,
    put_lanes,
    zeros,
)


class Filter(NamedTuple):
    """One axis of a plane. Each of the `outputs` has an entry at `table`: the first of the
    `taps` samples that it mixes as an int64, and their weights as floats."""

    table: int
    outputs: int
    taps: int


@inlined
def entry(filter: Filter, number: int) -> int:
    return filter.table + min(number, filter.outputs - 1) * (8 + 4 * filter.taps)


@compiled
def make_filter(
    table: int, start: float, step: float, count: int, samples: int, antialias: bool
) -> Filter:
    """Its taps lie within `samples`, and are at most 2 x step, rounded up, or 2."""
    reach = step if antialias and step > 1 else 1.0
    taps = 1 if step == 1 and start == int(start) else min(samples, math.ceil(2 * reach))
    made = Filter(table, count, taps)
    for number in range(count):
        centre = min(max(start + (number + 0.5) * step, 0.0), float(samples))
        first = max(0, min(samples - taps, int(centre - taps / 2 + 0.5)))
        total, away = 0.0, first + 0.5 - centre
        for tap in range(taps):
            total += max(0.0, reach - abs(away + tap))
        at, share = entry(made, number), 1 / total
        put64(at, first)
        for tap in range(taps):
            put_float(at + 8 + 4 * tap, max(0.0, reach - abs(away + tap)) * share)
    return made


@compiled
def halved(table: int, fine: Filter, samples: int) -> Filter:
    """The filter for a plane of half the resolution, and with at most 2 + half the taps.

    It includes libjpeg's upsampling: 3/4 of a pixel's own sample, and 1/4 of the nearest other.
    """
    made = Filter(table, fine.outputs, min(samples, fine.taps // 2 + 2))
    for number in range(fine.outputs):
        given, at = entry(fine, number), entry(made, number)
        first = max(0, min(samples - made.taps, (get64(given) - 1) >> 1))
        put64(at, first)
        clear(at + 8, 4 * made.taps)
        for part in range(2 * fine.taps):
            pixel, is_other = get64(given) + (part >> 1), part & 1
            sample = max(0, min(samples - 1, (pixel >> 1) + is_other * (2 * (pixel & 1) - 1)))
            place = at + 8 + 4 * (sample - first)
            weight = get_float(given + 8 + 4 * (part >> 1)) * (0.75 - is_other / 2)
            put_float(place, get_float(place) + weight)
    return made


@compiled
def columns_of(
    to: int, spare: int, plane: int, stride: int, rows: Filter, cols: Filter, top: int
) -> None:
    """For each column of the plane, a vector of the output rows from `top` on.

    It reads and writes up to 31 columns past the last. `spare` is as large as what it writes.
    """
    left = get64(entry(cols, 0))
    width = (get64(entry(cols, cols.outputs - 1)) + cols.taps - left + 31) & -32
    mix_rows(to, spare, plane, stride, rows, top, left, width)


@compiled
def mix_rows(
    to: int, spare: int, plane: int, stride: int, rows: Filter, top: int, left: int, width: int
) -> None:
    """The same for `width` columns, a multiple of 32, from `left` on."""
    for row in range(8):
        weights = entry(rows, top + row)
        start = plane + get64(weights) * stride + left
        for x in range(width >> 5):
            a = b = c = d = zeros()
            at, weight = start + 32 * x, weights + 8
            for _ in range(rows.taps):
                a, b = add_bytes(a, at, weight), add_bytes(b, at + 8, weight)
                c, d = add_bytes(c, at + 16, weight), add_bytes(d, at + 24, weight)
                at, weight = at + stride, weight + 4
            place = spare + 1024 * x + 128 * row
            put_lanes(place, a)
            put_lanes(place + 32, b)
            put_lanes(place + 64, c)
            put_lanes(place + 96, d)
    for x in range(width >> 3):
        lanes.turn_tile(to + 32 * left + 256 * x, spare + 1024 * (x >> 2) + 32 * (x & 3), 128)


@instruction(NONE, INT, LANES, LANES, LANES)
def _put_colours(b: Any, at: Any, luma: Any, blue: Any, red: Any) -> None:
    """Eight pixels as red | green << 8 | blue << 16."""
    y, cb, cr = Formula(b, luma) + 0.5, Formula(b, blue) - 128, Formula(b, red) - 128
    packed = WORDS(None)
    for number, level in enumerate(
        (y + cr * 1.402, y - cb * 0.344136 - cr * 0.714136, y + cb * 1.772)
    ):
        byte = lanes.clipped(b, b.fptosi(level.value, WORDS))
        packed = b.or_(packed, b.shl(byte, WORDS([8 * number] * 8)))
    store(b, packed, at)


def _tile_writer(order: tuple[int, int, int]) -> Any:
    @instruction(NONE, INT, INT, INT)
    def put_tile(b: Any, to: Any, stride: Any, at: Any) -> None:
        """Eight columns of packed pixels as rows of 24 bytes, and 4 more of no meaning."""
        columns = [load(b, FLOATS, at, 32 * number) for number in range(8)]
        for number, row in enumerate(lanes.transposed(b, columns)):
            row = b.bitcast(row, ir.VectorType(I8, 32))
            for half in range(2):
                picks = [16 * half + 4 * (n // 3 % 4) + order[n % 3] for n in range(16)]
                pixels = lanes.shuffle(b, row, row, picks)
                store(b, pixels, lanes.row_at(b, to, stride, number), 12 * half)

    return put_tile


_put_rgb, _put_bgr = _tile_writer((0, 1, 2)), _tile_writer((2, 1, 0))


@compiled
def put_rows(
    out: int,
    stride: int,
    count: int,
    spare: int,
    luma: int,
    blue: int,
    red: int,
    fine: Filter,
    coarse: Filter,
    bgr: bool,
) -> None:
    """`count` rows of pixels from three planes' columns. `spare` has 64 bytes for each pixel of a
    row, and 1024 more."""
    tiles = (fine.outputs + 7) >> 3
    for x in range(fine.outputs):
        y = cb = cr = zeros()
        weights = entry(fine, x)
        first = 32 * get64(weights)
        for tap in range(fine.taps):
            y = add_floats(y, luma + first + 32 * tap, weights + 8 + 4 * tap)
        weights = entry(coarse, x)
        first = 32 * get64(weights)
        for tap in range(coarse.taps):
            cb = add_floats(cb, blue + first + 32 * tap, weights + 8 + 4 * tap)
            cr = add_floats(cr, red + first + 32 * tap, weights + 8 + 4 * tap)
        _put_colours(spare + 32 * x, y, cb, cr)
    band, length = spare + 256 * tiles, 24 * tiles + 32
    for tile in range(tiles):
        if bgr:
            _put_bgr(band + 24 * tile, length, spare + 256 * tile)
        else:
            _put_rgb(band + 24 * tile, length, spare + 256 * tile)
    for row in range(count):
        copy(out + row * stride, band + row * length, 3 * fine.outputs)

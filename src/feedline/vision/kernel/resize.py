"""Scaling packed pixels with the filter that JPEGs get, so that the encoding changes nothing."""

from __future__ import annotations

from typing import Any

from numba import types

from feedline.jit.addresses import FLOAT, INT, NONE, address, copy, get64, instruction, load, store
from feedline.vision.kernel import lanes
from feedline.vision.kernel.lanes import FLOATS, OCTETS, WORDS, Formula, add_floats, put_lanes
from feedline.vision.kernel.scale import entry, make_filter, mix_rows

SIGNATURE = INT(
    types.Array(types.uint8, 3, "A", readonly=True),
    types.uint8[::1],
    types.uint8[:, :, :],
    *[FLOAT] * 4,
)


@instruction(NONE, INT, INT, INT)
def _put_tile(b: Any, to: Any, stride: Any, at: Any) -> None:
    """Eight columns of floats as eight rows of bytes."""
    columns = [load(b, FLOATS, at, 32 * number) for number in range(8)]
    for number, row in enumerate(lanes.transposed(b, columns)):
        rounded = b.fptosi((Formula(b, row) + 0.5).value, WORDS)
        store(b, b.trunc(rounded, OCTETS), lanes.row_at(b, to, stride, number))


def resize(
    pixels: Any, scratch: Any, out: Any, y: float, x: float, step_y: float, step_x: float
) -> int:
    """0, or the size that `scratch` must have. Both images have rows of packed pixels.

    A row of `pixels` has at least 32 bytes. A pixel of `out` stands for `step`, from (y, x) on.
    """
    height, width, channels = pixels.shape
    tall, wide = out.shape[0], out.shape[1]
    size, tiles = width * channels, (wide * channels + 7) >> 3
    columns = (address(scratch) + 63) & -64
    spare = columns + 32 * size
    band = spare + max(32 * size, 256 * tiles)
    down = band + 64 * tiles
    across = down + tall * (20 + 8 * int(step_y + 1))
    needed = across + wide * (20 + 8 * int(step_x + 1)) - columns + 64
    if len(scratch) < needed:
        return int(needed)
    rows = make_filter(down, y, step_y, tall, height, True)
    cols = make_filter(across, x, step_x, wide, width, True)
    plane, stride = address(pixels), pixels.strides[0]
    for top in range(0, tall, 8):
        # The last columns overlap the others, since no byte past a row may be read.
        mix_rows(columns, spare, plane, stride, rows, top, 0, (size - 1) & -32)
        mix_rows(columns, spare, plane, stride, rows, top, size - 32, 32)
        for column in range(wide):
            weights = entry(cols, column)
            for channel in range(channels):
                total, at = lanes.zeros(), columns + 32 * (get64(weights) * channels + channel)
                for tap in range(cols.taps):
                    total = add_floats(total, at + 32 * channels * tap, weights + 8 + 4 * tap)
                put_lanes(spare + 32 * (column * channels + channel), total)
        for tile in range(tiles):
            _put_tile(band + 8 * tile, 8 * tiles, spare + 256 * tile)
        for row in range(min(8, tall - top)):
            to = address(out) + (top + row) * out.strides[0]
            copy(to, band + 8 * tiles * row, wide * channels)
    return 0

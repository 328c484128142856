"""Mirroring, normalising and moving the channels first, in one pass."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from feedline.jit.addresses import I8, INT, NONE, address, instruction, load, store
from feedline.vision.kernel.lanes import FLOATS, WORDS, Formula, row_at, shuffle, spread

SIGNATURE = NONE(
    types.Array(types.uint8, 3, "A", readonly=True),
    types.float32[:, :, :],
    types.float32[:, ::1],
    types.boolean,
)


def _converter(mirror: bool) -> Any:
    @instruction(NONE, INT, INT, INT, INT)
    def convert(b: Any, to: Any, plane_bytes: Any, at: Any, lines: Any) -> None:
        front, back = (load(b, ir.VectorType(I8, 16), at, offset) for offset in (0, 8))
        pixels = range(8)[:: -1 if mirror else 1]
        for channel in range(3):
            places = [3 * pixel + channel for pixel in pixels]
            levels = shuffle(b, front, back, [place + 8 * (place > 15) for place in places])
            slope, offset = (Formula(b, spread(b, lines, 8 * channel + n)) for n in (0, 4))
            made = Formula(b, b.sitofp(b.zext(levels, WORDS), FLOATS)) * slope + offset
            store(b, made.value, row_at(b, to, plane_bytes, channel))

    return convert


_straight, _mirrored = _converter(False), _converter(True)


def normalize(pixels: Any, out: Any, lines: Any, mirror: bool) -> None:
    """`out[c] = pixels[..., c] * lines[c, 0] + lines[c, 1]`, for packed rows of 8 or more."""
    width, numbers = pixels.shape[1], address(lines)
    for row in range(pixels.shape[0]):
        at = address(pixels) + row * pixels.strides[0]
        to = address(out) + row * out.strides[1]
        for group in range((width + 7) >> 3):
            x = min(8 * group, width - 8)
            if mirror:
                _mirrored(to + 4 * x, out.strides[0], at + 3 * (width - 8 - x), numbers)
            else:
                _straight(to + 4 * x, out.strides[0], at + 3 * x, numbers)

"""Undoing PNG's filters, which predict each byte from the pixels to its left and above."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from feedline.jit.addresses import (
    BYTES,
    I8,
    I16,
    INT,
    NONE,
    Bytes,
    instruction,
    load,
    store,
    within,
)

SIGNATURE = types.boolean(BYTES.copy(readonly=True), BYTES, INT, INT)
_SHORTS = ir.VectorType(I16, 4)


def _paeth(b: Any, left: Any, above: Any, corner: Any) -> Any:
    """The nearest of the three to left + above - corner, in a form with few steps after `left`."""

    def choose(test: str, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
        return b.select(b.icmp_signed(test, one, other), then, otherwise)

    edge = b.sub(b.sub(b.mul(corner, _SHORTS([3] * 4)), above), left)
    low, high = choose("<", left, above, left, above), choose(">", left, above, left, above)
    return choose("<=", edge, low, high, choose("<=", high, edge, low, corner))


def _line(predict: Callable[..., Any]) -> Any:
    """A pixel is one vector. Its spare lanes write garbage, which the next pixel replaces."""

    def emit(b: Any, to: Any, at: Any, before: Any, count: Any, step: Any) -> None:
        def pixel(address: Any) -> Any:
            return b.zext(load(b, ir.VectorType(I8, 4), address), _SHORTS)

        left, corner = (cgutils.alloca_once_value(b, _SHORTS(None)) for _ in range(2))
        with cgutils.for_range(b, count) as loop:
            offset = b.mul(loop.index, step)
            above = pixel(b.add(before, offset))
            guess = predict(b, b.load(left), above, b.load(corner))
            made = b.and_(b.add(pixel(b.add(at, offset)), guess), _SHORTS([255] * 4))
            store(b, b.trunc(made, ir.VectorType(I8, 4)), b.add(to, offset))
            b.store(made, left)
            b.store(above, corner)

    return instruction(NONE, INT, INT, INT, INT, INT)(emit)


_none = _line(lambda b, left, above, corner: _SHORTS(None))
_sub = _line(lambda b, left, above, corner: left)
_up = _line(lambda b, left, above, corner: above)
_average = _line(lambda b, left, above, corner: b.lshr(b.add(left, above), _SHORTS([1] * 4)))
_nearest = _line(_paeth)


def unfilter(lines: Bytes, out: Bytes, width: int, channels: int) -> bool:
    """`lines` has 3 spare bytes. `out` has a row of zeros before the pixels, and 3 bytes after."""
    size = width * channels
    for row in range((len(lines) - 3) // (size + 1)):
        kind, at = lines[row * (size + 1)], within(lines, row * (size + 1) + 1, size + 3)
        above = within(out, row * size, 2 * size + 3)
        if kind == 0:
            _none(above + size, at, above, width, channels)
        elif kind == 1:
            _sub(above + size, at, above, width, channels)
        elif kind == 2:
            _up(above + size, at, above, width, channels)
        elif kind == 3:
            _average(above + size, at, above, width, channels)
        elif kind == 4:
            _nearest(above + size, at, above, width, channels)
        else:
            return False
    return True

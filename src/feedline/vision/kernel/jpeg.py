"""From a JPEG to a scaled region of it, in one call."""

from __future__ import annotations

from typing import Any

from numba import types

from feedline.jit.addresses import FLOAT, INT, address, put_float
from feedline.jit.compiling import compiled, inlined
from feedline.vision.kernel import header, progressive, scan
from feedline.vision.kernel.scale import Filter, columns_of, halved, make_filter, put_rows
from feedline.vision.kernel.scan import Span

DONE, REFUSED = 0, -1
SIGNATURE = INT(
    types.Array(types.uint8, 1, "C", readonly=True),
    types.uint8[::1],
    types.uint8[:, :, :],
    *[INT] * 2,
    *[FLOAT] * 4,
    *[types.boolean] * 2,
)


@inlined
def _whole_lines(size: int) -> int:
    return (size + 63) & -64


@compiled
def _span(side: int, sampling: int, start: float, step: float, count: int, antialias: bool) -> Span:
    unit = 8 * sampling
    units, reach = (side + unit - 1) // unit, max(step if antialias else 0.0, 1.0) + sampling - 1
    first = min(units - 1, int(max(0.0, start + step / 2 - reach)) // unit)
    last = min(units - 1, int(max(0.0, start + step * (count - 0.5) + reach)) // unit)
    return Span(units, first, last + 1, sampling)


@compiled
def _filters(
    table: int, size: int, span: Span, side: int, start: float, step: float, count: int, soft: bool
) -> tuple[Filter, Filter]:
    """For the first plane, and for the others. Each may take `size` bytes."""
    first = 8 * span.sampling * span.first
    pixels = min(side, 8 * span.sampling * span.stop) - first
    fine = make_filter(table, start - first, step, count, pixels, soft)
    return fine, fine if span.sampling == 1 else halved(table + size, fine, (pixels + 1) >> 1)


def decode_region(
    data: Any,
    scratch: Any,
    out: Any,
    height: int,
    width: int,
    y: float,
    x: float,
    step_y: float,
    step_x: float,
    antialias: bool,
    bgr: bool,
) -> int:
    """DONE, REFUSED, or the size that `scratch` must have.

    The JPEG is grey or YCbCr, and of this height and width. `out` has rows of packed pixels, each
    of which stands for `step` pixels of the JPEG, from (y, x) on. They lie within the image.
    """
    base = (address(scratch) + 63) & -64
    if len(scratch) < header.HEADER_BYTES + 64:
        return header.HEADER_BYTES + 64
    end = address(data) + len(data)
    found = header.read(base, end - len(data), end, height, width)
    at, components, sampling, interval, frame = found
    if not at or 8 * (end - at) < (height >> 3) * (width >> 3):  # Too short for such a size.
        return REFUSED
    tall, wide = out.shape[0], out.shape[1]
    rows = _span(height, sampling & 3, y, step_y, tall, antialias)
    cols = _span(width, sampling >> 4, x, step_x, wide, antialias)
    stride = 8 * (cols.stop - cols.first)
    area, luma = stride * 8 * (rows.stop - rows.first), rows.sampling * cols.sampling
    down = _whole_lines(tall * (20 + 8 * int(step_y + 1)))
    across = _whole_lines(wide * (20 + 8 * int(step_x + 1)))
    line = 32 * (stride * cols.sampling + 32)

    stream = base + _whole_lines(header.HEADER_BYTES)
    planes = stream + _whole_lines(end - at + scan.SPARE_BYTES)
    filters = planes + area * (luma + components - 1) + 64
    columns = filters + 2 * (down + across)
    spare = columns + 3 * line
    blocks = spare + _whole_lines(max(line, 64 * wide + 1024))
    needed = blocks + (progressive.room(components, rows, cols) if frame else 0) - base + 64
    if len(scratch) < needed:
        return int(needed)
    if frame:
        if not progressive.read(base, at, end, frame, stream, blocks, interval, rows, cols):
            return REFUSED
        progressive.to_planes(base, blocks, planes, components, rows, cols)
    elif not scan.read(base, at, end, stream, planes, components, interval, rows, cols):
        return REFUSED

    fine_rows, coarse_rows = _filters(filters, down, rows, height, y, step_y, tall, antialias)
    filters += 2 * down
    fine_cols, coarse_cols = _filters(filters, across, cols, width, x, step_x, wide, antialias)
    if components == 1:
        for place in range(line >> 1):
            put_float(columns + line + 4 * place, 128.0)
    for top in range(0, tall, 8):
        columns_of(columns, spare, planes, stride * cols.sampling, fine_rows, fine_cols, top)
        for number in range(1, components):
            plane = planes + area * (luma + number - 1)
            columns_of(columns + number * line, spare, plane, stride, coarse_rows, coarse_cols, top)
        to, count = address(out) + top * out.strides[0], min(8, tall - top)
        blue, red = columns + line, columns + 2 * line
        put_rows(to, out.strides[0], count, spare, columns, blue, red, fine_cols, coarse_cols, bgr)
    return DONE

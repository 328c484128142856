"""A sequential JPEG's coded data. All is read, so that damage shows, but only a window is kept."""

from __future__ import annotations

from typing import NamedTuple

from feedline.jit.addresses import clear, get8, get64, put8, put16, put64, trailing_zeros
from feedline.jit.compiling import compiled
from feedline.vision.kernel.dct import BLOCK_BYTES, to_pixels
from feedline.vision.kernel.header import FACTORS, TABLES
from feedline.vision.kernel.huffman import MOST_BLOCK_BYTES, read_block

SPARE_BYTES = BLOCK_BYTES + 64 + 6 * MOST_BLOCK_BYTES + 64
"""What `read` needs besides the data's length. Damage may lead it one unit past the end."""
_ONES = 0x0101010101010101


class Span(NamedTuple):
    """One axis, in units: the groups of blocks that cover the same pixels in all components."""

    units: int
    first: int
    stop: int
    sampling: int
    """The first component's blocks in a unit. The others have one."""


@compiled
def unstuff(to: int, at: int, end: int) -> tuple[int, int]:
    """Copies data up to a marker, without the 0 after each 0xFF. Returns where both ended."""
    while at + 2 <= end:
        if at + 10 <= end:
            word = get64(at)
            put64(to, word)
            hits = (~word - _ONES) & word & (_ONES << 7)
            if not hits:
                to, at = to + 8, at + 8
                continue
            clean = trailing_zeros(hits) >> 3
            to, at = to + clean, at + clean
        byte = get8(at)
        put8(to, byte)
        if byte == 0xFF:
            if get8(at + 1):
                break
            at += 1
        to, at = to + 1, at + 1
    return to, at


@compiled
def read(
    header: int,
    source: int,
    end: int,
    spare: int,
    planes: int,
    components: int,
    interval: int,
    rows: Span,
    cols: Span,
) -> bool:
    """Writes the window of each component to `planes`, one after another and without gaps."""
    block, sums, stream = spare, spare + BLOCK_BYTES, spare + BLOCK_BYTES + 64
    clear(block, BLOCK_BYTES)
    stride = 8 * (cols.stop - cols.first)
    area, luma = stride * 8 * (rows.stop - rows.first), rows.sampling * cols.sampling
    left, marker, row, col = rows.units * cols.units, 0, 0, 0
    while left:
        stop, source = unstuff(stream, source, end)
        units = min(left, interval) if interval else left
        left -= units
        if source + 2 > end or get8(source + 1) != (0xD0 + marker % 8 if left else 0xD9):
            return False
        source, marker = source + 2, marker + 1
        clear(sums, 24)
        bits, count, at = 0, 0, stream
        for _ in range(units):
            keep = rows.first <= row < rows.stop and cols.first <= col < cols.stop
            for number in range(luma + components - 1):
                component = max(0, number - luma + 1)
                tables = header + TABLES + 16 * component
                dc, ac = get64(tables), get64(tables + 8)
                if keep:  # Twice, so that each copy is compiled for its case.
                    bits, count, at, change = read_block(dc, ac, bits, count, at, block, True)
                else:
                    bits, count, at, change = read_block(dc, ac, bits, count, at, block, False)
                if count < 0:
                    return False
                total = get64(sums + 8 * component) + change
                put64(sums + 8 * component, total)
                if not keep:
                    continue
                put16(block, total)
                y, x, plane, step = row - rows.first, col - cols.first, planes, stride
                if component:
                    plane += area * (luma + component - 1)
                else:
                    y = y * rows.sampling + (number >> (cols.sampling - 1))
                    x = x * cols.sampling + (number & (cols.sampling - 1))
                    step *= cols.sampling
                to_pixels(
                    plane + 8 * (y * step + x), step, block, header + FACTORS + 256 * component
                )
            if at > stop + 8:
                return False
            col += 1
            if col == cols.units:
                row, col = row + 1, 0
        if not 0 <= 8 * (stop - at) + count < 8:
            return False
    return True

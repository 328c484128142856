"""A progressive JPEG's scans, each of which adds some bits of some coefficients of every block.

All are read, so that damage shows. But of a block outside the window, later scans need to know only
which coefficients are not zero, and that is one word.
"""

from __future__ import annotations

from typing import NamedTuple

from feedline.jit.addresses import (
    address,
    clear,
    down,
    get8,
    get16,
    get64,
    get64_big,
    ones,
    put8,
    put16,
    put64,
    trailing_zeros,
    up,
)
from feedline.jit.compiling import compiled, inlined
from feedline.vision.kernel import header, huffman
from feedline.vision.kernel.dct import PLACES, to_pixels
from feedline.vision.kernel.scan import Span, unstuff

_BLOCK = 128
_STATE = 256
"""For each coefficient of three components, its lowest known bit plus 1. Then three sums of DC."""
_SUMS = 192
_BAD = 1 << 60
"""A position past any data."""


class _Plane(NamedTuple):
    """A component's blocks: a word for each of all, and coefficients for those in the window."""

    words: int
    stride: int
    coefficients: int
    top: int
    left: int
    tall: int
    wide: int


@compiled
def _plane(blocks: int, number: int, rows: Span, cols: Span) -> _Plane:
    units, kept = rows.units * cols.units, (rows.stop - rows.first) * (cols.stop - cols.first)
    tall, wide = (1, 1) if number else (rows.sampling, cols.sampling)
    before = rows.sampling * cols.sampling + number - 1 if number else 0
    words = blocks + _STATE + before * (8 * units + _BLOCK * kept)
    return _Plane(
        words,
        cols.units * wide,
        words + 8 * units * tall * wide,
        rows.first * tall,
        cols.first * wide,
        (rows.stop - rows.first) * tall,
        (cols.stop - cols.first) * wide,
    )


@compiled
def room(components: int, rows: Span, cols: Span) -> int:
    """The bytes that `blocks` must have."""
    return _plane(0, components, rows, cols).words


@inlined
def _block_at(plane: _Plane, y: int, x: int) -> int:
    """0 outside the window."""
    y, x = y - plane.top, x - plane.left
    inside = (y >= 0) & (y < plane.tall) & (x >= 0) & (x < plane.wide)
    return plane.coefficients + _BLOCK * (y * plane.wide + x) if inside else 0


@inlined
def _peek(stream: int, bit: int) -> int:
    """At least 57 bits, the first of them highest."""
    return int(up(get64_big(stream + (bit >> 3)), bit & 7))


@inlined
def _first(bits: int, count: int) -> int:
    return int(down(down(bits, 1), 63 - count))


@inlined
def _place(block: int, k: int) -> int:
    return int(block + get8(address(PLACES) + k))


@inlined
def _dc(stream: int, bit: int, table: int, total: int, low: int, block: int) -> int:
    """Without a `table`, this refines."""
    bits = _peek(stream, bit)
    if not table:
        if block:
            put16(block, get16(block) | up(_first(bits, 1), low))
        return bit + 1
    code = huffman.next_code(table, bits, False)
    used = (code & 255) + (code >> 8)
    put64(total, get64(total) + huffman.signed(_first(bits, used), code >> 8))
    if block:
        put16(block, up(get64(total), low))
    return bit + used if code else _BAD


@inlined
def _ac(
    stream: int, bit: int, table: int, k: int, last: int, low: int, word: int, block: int
) -> tuple[int, int]:
    """The position after the block, and how many of the next blocks have nothing."""
    known, empty = get64(word), 0
    while k <= last:
        bits = _peek(stream, bit)
        code = huffman.next_code(table, bits, True)
        length, size, zeros = code & 255, code >> 8 & 15, code >> 12
        if not size and zeros < 15:
            empty = up(1, zeros) - 1 + _first(up(bits, length), zeros)
            bit = bit + length + zeros if code else _BAD
            break
        k, bit = k + zeros, bit + length + size
        if k > last or size + low > 14:
            return _BAD, 0
        known |= up(size > 0, k)
        if block:
            put16(_place(block, k), up(huffman.signed(_first(bits, length + size), size), low))
        k += 1
    put64(word, known)
    return bit, empty


@inlined
def _corrections(stream: int, bit: int, count: int, found: int) -> int:
    """`found` with the next `count` bits, up to 63, below it."""
    if count > 32:
        found, bit, count = up(found, 32) | _first(_peek(stream, bit), 32), bit + 32, count - 32
    return int(up(found, count) | _first(_peek(stream, bit), count))


@inlined
def _refine(
    stream: int, bit: int, table: int, band: int, low: int, empty: int, word: int, block: int
) -> tuple[int, int]:
    """The same for one more bit, in which `empty` blocks gain no coefficient."""
    old, rest, new, found = get64(word) & band, band, 0, 0
    while rest and not empty:
        bits = _peek(stream, bit)
        code = huffman.next_code(table, bits, True)
        length, size, zeros = code & 255, code >> 8 & 15, code >> 12
        if not code or size > 1:
            return _BAD, 0
        if not size and zeros < 15:
            empty, bit = up(1, zeros) + _first(up(bits, length), zeros), bit + length + zeros
            break
        free = rest & ~old
        for _ in range(zeros):
            free &= free - 1
        if not free:
            return _BAD, 0
        # Each older coefficient on the way has a bit after the code.
        reached, bit = free ^ (free - 1), bit + length + size
        count = ones(old & rest & reached)
        if block:
            found = _corrections(stream, bit, count, found)
            sign = 2 * _first(up(bits, length), 1) - 1
            put16(_place(block, trailing_zeros(free)), up(sign * size, low))
        new, rest, bit = new | free & reached & -size, rest & ~reached, bit + count
    count = ones(old & rest)
    if block and old:
        found = up(_corrections(stream, bit, count, found), 64 - ones(old))
        while old:
            place = _place(block, trailing_zeros(old))
            sign = 1 - (get16(place) >> 14 & 2)
            put16(place, get16(place) + (up(sign, low) & found >> 63))
            old, found = old & (old - 1), up(found, 1)
    put64(word, get64(word) | new)
    return bit + count, max(0, empty - 1)


@compiled
def _prepare(head: int, frame: int, scan: int, blocks: int) -> int:
    """The number of the scan's first component. -1 unless it adds just what is due."""
    count, components = get8(scan), get8(frame + 5)
    start, last, bits = (
        get8(scan + 1 + 2 * count),
        get8(scan + 2 + 2 * count),
        get8(scan + 3 + 2 * count),
    )
    high, low, first = bits >> 4, bits & 15, 0
    while first < components and get8(frame + 6 + 3 * first) != get8(scan + 1):
        first += 1
    if first + count > components or low > 10 or (high and high != low + 1):
        return -1
    if not (start <= last < 64 and count == 1 if start else last == 0):
        return -1
    for number in range(first, first + count):
        named, state = scan + 1 + 2 * (number - first), blocks + 64 * number
        if get8(named) != get8(frame + 6 + 3 * number) or get8(named + 1) & 0xCC:
            return -1
        for k in range(start, last + 1):
            if get8(state + k) != (high + 1 if high else 0) or (k and not get8(state)):
                return -1
            put8(state + k, low + 1)
        if start or not high:
            name = 4 + (get8(named + 1) & 3) if start else get8(named + 1) >> 4
            counts = get64(head + header.FOUND + 8 * name)
            table = head + header.BUILT + number * huffman.TABLE_BYTES
            if not counts or not huffman.build(table, counts, start > 0):
                return -1
    return first


@compiled
def _scan(
    head: int,
    frame: int,
    scan: int,
    end: int,
    stream: int,
    blocks: int,
    interval: int,
    rows: Span,
    cols: Span,
) -> int:
    """The address of the marker after the coded data, or 0."""
    first, count = _prepare(head, frame, scan, blocks), get8(scan)
    if first < 0:
        return 0
    source = scan + 4 + 2 * count
    start, last, low = get8(source - 3), get8(source - 2), get8(source - 1) & 15
    refines, band = get8(source - 1) > 15, up(-1, start) & down(-1, 63 - last)
    planes = (
        _plane(blocks, 0, rows, cols),
        _plane(blocks, 1, rows, cols),
        _plane(blocks, 2, rows, cols),
    )
    plane, table = planes[first], head + header.BUILT + first * huffman.TABLE_BYTES
    tall, wide = rows.units, cols.units
    if count == 1 and not first:  # Alone, a component has no blocks that only fill a unit.
        tall, wide = (header.word(frame + 1) + 7) >> 3, (header.word(frame + 3) + 7) >> 3
    left, marker, y, x = tall * wide, 0, 0, 0
    while left:
        stop, source = unstuff(stream, source, end)
        units = min(left, interval) if interval else left
        left -= units
        if source + 2 > end or (left and get8(source + 1) != 0xD0 + marker % 8):
            return 0
        source, marker = source + 2, marker + 1
        clear(blocks + _SUMS, 24)
        bit, empty, limit = 0, 0, 8 * (stop - stream)
        for _ in range(units):
            word, block = plane.words + 8 * (y * plane.stride + x), _block_at(plane, y, x)
            if start and refines:
                bit, empty = _refine(stream, bit, table, band, low, empty, word, block)
            elif start and empty:
                empty -= 1
            elif start:
                bit, empty = _ac(stream, bit, table, start, last, low, word, block)
            for number in range(first, first + count * (not start)):
                own = 0 if refines else head + header.BUILT + number * huffman.TABLE_BYTES
                spans = (1, 1) if number or count == 1 else (rows.sampling, cols.sampling)
                for down_by in range(spans[0]):
                    for across in range(spans[1]):
                        if bit <= limit:
                            at_y, at_x = y * spans[0] + down_by, x * spans[1] + across
                            block = _block_at(planes[number], at_y, at_x)
                            bit = _dc(stream, bit, own, blocks + _SUMS + 8 * number, low, block)
            if bit > limit:
                return 0
            x += 1
            if x == wide:
                y, x = y + 1, 0
        if empty or limit - bit >= 8:
            return 0
    return int(source - 2)


@compiled
def read(
    head: int,
    at: int,
    end: int,
    frame: int,
    stream: int,
    blocks: int,
    interval: int,
    rows: Span,
    cols: Span,
) -> bool:
    """From the first scan's marker on. True if every coefficient came whole."""
    components = get8(frame + 5)
    clear(blocks, room(components, rows, cols))
    while at and at + 4 <= end and get8(at) == 0xFF and get8(at + 1) != 0xD9:
        marker, body, length = get8(at + 1), at + 4, header.word(at + 2) - 2
        at = body + length
        if length <= 0 or at > end:
            return False
        if marker == 0xDA and get8(body) and length == 4 + 2 * get8(body):
            at = _scan(head, frame, body, end, stream, blocks, interval, rows, cols)
        elif marker == 0xDD and length == 2:
            interval = header.word(body)
        elif marker != 0xC4 or not header.note_tables(head + header.FOUND, body, at, False):
            return False
    whole = at > 0 and at + 2 <= end and header.word(at) == 0xFFD9
    for k in range(64 * components):
        whole &= get8(blocks + k) == 1
    return whole


@compiled
def to_planes(head: int, blocks: int, to: int, components: int, rows: Span, cols: Span) -> None:
    """Writes the window of each component, one after another and without gaps."""
    for number in range(components):
        plane, factors = _plane(blocks, number, rows, cols), head + header.FACTORS + 256 * number
        for y in range(plane.tall):
            for x in range(plane.wide):
                block = plane.coefficients + _BLOCK * (y * plane.wide + x)
                to_pixels(to + 8 * (8 * y * plane.wide + x), 8 * plane.wide, block, factors)
        to += 64 * plane.tall * plane.wide

"""A JPEG's segments up to its one scan."""

from __future__ import annotations

from feedline.core.addresses import clear, get8, get64, put64, put_float
from feedline.core.compiling import compiled, inlined
from feedline.vision.kernel import huffman
from feedline.vision.kernel.dct import GAINS, PLACES

# What `read` writes: for each of three components the addresses of its DC and its AC table,
TABLES = 0
_FOUND = TABLES + 64  # the addresses in the file of 4 DC, 4 AC and 4 quantisation tables,
FACTORS = _FOUND + 128  # for each component the floats that its coefficients are multiplied by,
_BUILT = FACTORS + 3 * 256  # and the tables.
HEADER_BYTES = _BUILT + 6 * huffman.TABLE_BYTES


@inlined
def _word(at: int) -> int:
    return int(get8(at) << 8 | get8(at + 1))


@compiled
def _note_tables(found: int, at: int, end: int, quantises: bool) -> bool:
    while at + 17 <= end:
        name, size = get8(at), 65
        if name & (0xFC if quantises else 0xEC):
            return False
        if not quantises:
            size = 17
            for length in range(1, 17):
                size += get8(at + length)
            if size > 17 + 256:
                return False
        put64(found + 8 * ((8 if quantises else name >> 2 & 4) + (name & 3)), at + 1)
        at += size
    return at == end


@compiled
def _prepare(header: int, frame: int, scan: int, components: int) -> bool:
    for number in range(components):
        described, named = frame + 6 + 3 * number, get8(scan + 2 + 2 * number)
        if get8(scan + 1 + 2 * number) != get8(described) or named & 0xCC:
            return False
        if get8(described + 2) > 3 or (number and get8(described + 1) != 0x11):
            return False
        if number and get8(described) <= get8(described - 3):
            return False
        steps = get64(header + _FOUND + 64 + 8 * get8(described + 2))
        if not steps:
            return False
        for k in range(64):
            put_float(
                header + FACTORS + 256 * number + 2 * int(PLACES[k]), get8(steps + k) * GAINS[k]
            )
        for ac in range(2):
            place = header + TABLES + 16 * number + 8 * ac
            if number and named == get8(scan + 2 * number):
                put64(place, get64(place - 16))
                continue
            counts = get64(header + _FOUND + 8 * (4 + (named & 3) if ac else named >> 4))
            table = header + _BUILT + (2 * number + ac) * huffman.TABLE_BYTES
            if not counts or not huffman.build(table, counts, ac == 1):
                return False
            put64(place, table)
    last = scan + 1 + 2 * components
    return bool(_word(last) == 63 and get8(last + 2) == 0)


@compiled
def read(header: int, at: int, end: int, height: int, width: int) -> tuple[int, int, int, int]:
    """The address of the coded data, or 0; the number of components; the first one's sampling
    factors; and the restart interval. Only a sequential JPEG of this size is taken."""
    clear(header + _FOUND, 96)
    frame = interval = 0
    at += 2
    while at + 4 <= end and get8(at) == 0xFF:
        marker, body, length = get8(at + 1), at + 4, _word(at + 2) - 2
        at = body + length
        if length < 0 or at > end:
            break
        if marker == 0xC4 or marker == 0xDB:
            if not _note_tables(header + _FOUND, body, at, marker == 0xDB):
                break
        elif marker | 1 == 0xC1 and not frame and length >= 9:
            frame = body
            if length != 6 + 3 * get8(frame + 5) or get8(frame) != 8:
                break
            if _word(frame + 1) != height or _word(frame + 3) != width:
                break
        elif marker == 0xDD and length == 2:
            interval = _word(body)
        elif marker == 0xDA and frame:
            components, sampling = get8(frame + 5), get8(frame + 7)
            if components | 2 != 3 or length != 4 + 2 * components or get8(body) != components:
                break
            # Each factor is 1 or 2. A lone component's blocks come one by one, whatever it says.
            if (sampling - 0x11) & ~0x11 or not _prepare(header, frame, body, components):
                break
            return at, components, sampling if components == 3 else 0x11, interval
        elif marker >> 4 != 0xE and marker != 0xFE:
            break
    return 0, 0, 0, 0

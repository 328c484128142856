"""A JPEG's segments up to its first scan."""

from __future__ import annotations

from feedline.jit.addresses import clear, get8, get64, put64, put_float
from feedline.jit.compiling import compiled, inlined
from feedline.vision.kernel import huffman
from feedline.vision.kernel.dct import GAINS, PLACES

# What `read` writes: for each of three components the addresses of its DC and its AC table,
TABLES = 0
FOUND = TABLES + 64  # the addresses in the file of 4 DC, 4 AC and 4 quantisation tables,
FACTORS = FOUND + 128  # for each component the floats that its coefficients are multiplied by,
BUILT = FACTORS + 3 * 256  # and the tables.
HEADER_BYTES = BUILT + 6 * huffman.TABLE_BYTES


@inlined
def word(at: int) -> int:
    return int(get8(at) << 8 | get8(at + 1))


@compiled
def note_tables(found: int, at: int, end: int, quantises: bool) -> bool:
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
def _prepare_factors(header: int, frame: int, components: int) -> bool:
    for number in range(components):
        described = frame + 6 + 3 * number
        if get8(described + 2) > 3 or (number and get8(described + 1) != 0x11):
            return False
        if number and get8(described) <= get8(described - 3):
            return False
        steps = get64(header + FOUND + 64 + 8 * get8(described + 2))
        if not steps:
            return False
        for k in range(64):
            put_float(
                header + FACTORS + 256 * number + 2 * int(PLACES[k]), get8(steps + k) * GAINS[k]
            )
    return True


@compiled
def _prepare_tables(header: int, frame: int, scan: int, length: int, components: int) -> bool:
    """For the one scan of a sequential JPEG."""
    if length != 4 + 2 * components or get8(scan) != components:
        return False
    for number in range(components):
        named = get8(scan + 2 + 2 * number)
        if get8(scan + 1 + 2 * number) != get8(frame + 6 + 3 * number) or named & 0xCC:
            return False
        for ac in range(2):
            place = header + TABLES + 16 * number + 8 * ac
            if number and named == get8(scan + 2 * number):
                put64(place, get64(place - 16))
                continue
            counts = get64(header + FOUND + 8 * (4 + (named & 3) if ac else named >> 4))
            table = header + BUILT + (2 * number + ac) * huffman.TABLE_BYTES
            if not counts or not huffman.build(table, counts, ac == 1):
                return False
            if ac:
                huffman.add_pairs(table)
            put64(place, table)
    last = scan + 1 + 2 * components
    return bool(word(last) == 63 and get8(last + 2) == 0)


@compiled
def read(header: int, at: int, end: int, height: int, width: int) -> tuple[int, int, int, int, int]:
    """The address of the coded data, or 0; the number of components; the first one's sampling
    factors; the restart interval; and 0. Only a JPEG of this size is taken.

    For a progressive one, the first is the address of its first scan's marker, and the last that
    of its frame.
    """
    clear(header + FOUND, 96)
    frame = interval = 0
    at += 2
    while at + 4 <= end and get8(at) == 0xFF:
        marker, body, length = get8(at + 1), at + 4, word(at + 2) - 2
        at = body + length
        if length < 0 or at > end:
            break
        if marker == 0xC4 or marker == 0xDB:
            if not note_tables(header + FOUND, body, at, marker == 0xDB):
                break
        elif 0xC0 <= marker <= 0xC2 and not frame and length >= 9:
            frame = body
            if length != 6 + 3 * get8(frame + 5) or get8(frame) != 8:
                break
            if word(frame + 1) != height or word(frame + 3) != width:
                break
        elif marker == 0xDD and length == 2:
            interval = word(body)
        elif marker == 0xDA and frame:
            components, sampling = get8(frame + 5), get8(frame + 7)
            # Each factor is 1 or 2. A lone component's blocks come one by one, whatever it says.
            if components | 2 != 3 or (sampling - 0x11) & ~0x11:
                break
            sampling = sampling if components == 3 else 0x11
            if not _prepare_factors(header, frame, components):
                break
            if get8(frame - 3) == 0xC2:
                return body - 4, components, sampling, interval, frame
            if not _prepare_tables(header, frame, body, length, components):
                break
            return at, components, sampling, interval, 0
        elif marker >> 4 != 0xE and marker != 0xFE:
            break
    return 0, 0, 0, 0, 0

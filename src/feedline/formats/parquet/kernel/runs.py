"""Parquet's hybrid of repeated and bit-packed runs, for levels, booleans and dictionary indices."""

from __future__ import annotations

from feedline.formats.parquet.kernel.integers import little_endian, varint
from feedline.jit.addresses import Bytes, down, get8, get32, get64, part, put8, put32, put64, within
from feedline.jit.compiling import compiled, inlined

_MOST_RUN_VALUES = (1 << 31) - 1


@inlined
def get(at: int, width: int) -> int:
    return int(get8(at) if width == 1 else get32(at) if width == 4 else get64(at))


@inlined
def put(at: int, width: int, value: int) -> None:
    if width == 1:
        put8(at, value)
    elif width == 4:
        put32(at, value)
    else:
        put64(at, value)


@inlined
def unpack(data: Bytes, bits: int, table: Bytes, width: int, out: Bytes) -> bool:
    """Fills `out` with the table's entries, by the packed indices that `data` starts with."""
    count, mask, last = len(out) // width, (1 << bits) - 1, len(table) // width - 1
    # Whole groups of eight, as long as a word can be read at each index.
    groups = min(count >> 3, (len(data) - 8) // max(1, bits)) if len(data) >= 8 else 0
    for group in range(groups):
        source, to = within(data, group * bits, bits + 8), within(out, 8 * group * width, 8 * width)
        for lane in range(8):
            index = down(get64(source + (lane * bits >> 3)), lane * bits & 7) & mask
            if index > last:
                return False
            put(to + lane * width, width, get(within(table, index * width, width), width))
    for number in range(8 * groups, count):
        bit = number * bits
        packed = little_endian(data, bit >> 3, ((bit & 7) + bits + 7) >> 3)
        index = packed >> (bit & 7) & mask
        if packed < 0 or index > last:
            return False
        value = get(within(table, index * width, width), width)
        put(within(out, number * width, width), width, value)
    return True


@inlined
def _look_up(data: Bytes, bits: int, table: Bytes, width: int, out: Bytes) -> bool:
    at = done = 0
    count = len(out) // width
    while done < count:
        header, at = varint(data, at)
        length = header >> 1
        if length <= 0:
            return False
        if header & 1:
            rest, at = part(data, at, len(data) - at), at + length * bits
            if length * 8 > _MOST_RUN_VALUES or at > len(data):
                return False
            length = min(8 * length, count - done)  # The last run is padded.
            if not unpack(rest, bits, table, width, part(out, done * width, length * width)):
                return False
        else:
            index = little_endian(data, at, (bits + 7) >> 3)
            at += (bits + 7) >> 3
            if not 0 <= index < min(1 << bits, len(table) // width) or length > count - done:
                return False
            value = get(within(table, index * width, width), width)
            run = part(out, done * width, length * width)
            _repeat(run, width, value)
        done += length
    return at == len(data)


@inlined
def _repeat(out: Bytes, width: int, value: int) -> None:
    if width == 1:
        for number in range(len(out)):  # As an array, so that this becomes memset.
            out[number] = value
    else:
        to = within(out, 0, len(out))
        for number in range(len(out) // width):
            put(to + number * width, width, value)


@compiled
def look_up(data: Bytes, bits: int, table: Bytes, width: int, out: Bytes) -> bool:
    """Fills `out` with the entries of 1, 4 or 8 bytes that the runs in all of `data` name."""
    if not 0 <= bits <= 32:
        return False
    # Each copy is compiled for its width.
    if width == 1:
        return _look_up(data, bits, table, 1, out)
    if width == 4:
        return _look_up(data, bits, table, 4, out)
    return _look_up(data, bits, table, 8, out)

"""Parquet's hybrid of repeated and bit-packed runs, for definition levels and for indices."""

from __future__ import annotations

from feedline.core.compiling import compiled
from feedline.formats.parquet.kernel.dictionary import place_of
from feedline.formats.parquet.kernel.groups import look_up_groups
from feedline.formats.parquet.kernel.integers import little_endian, varint
from feedline.formats.parquet.kernel.memory import Bytes, byte, copy, part

_MOST_RUN_VALUES = (1 << 31) - 1


@compiled
def all_defined(levels: Bytes, count: int) -> bool:
    """Whether these are exactly `count` levels of one bit, all of them set."""
    at = 0
    while count > 0:
        header, at = varint(levels, at)
        length = header >> 1
        if length <= 0:
            return False
        if header & 1:
            if length * 8 > _MOST_RUN_VALUES or at + length > len(levels):
                return False
            end = at + length
            while at < end and count > 0:
                wanted = 255 if count >= 8 else (1 << count) - 1
                if byte(levels, at) & wanted != wanted:
                    return False
                at += 1
                count -= 8
            at = end
        else:
            if length > count or byte(levels, at) != 1:
                return False
            at += 1
            count -= length
    return at == len(levels)


@compiled
def look_up(data: Bytes, dictionary: Bytes, gap: int, width: int, out: Bytes) -> bool:
    """Fills `out`, a whole number of values of 4 or 8 bytes, with the entries that `data` names."""
    bits = byte(data, 0)
    if bits < 0 or bits > 32:
        return False
    mask, at, to = (1 << bits) - 1, 1, 0
    while to < len(out):
        header, at = varint(data, at)
        length = header >> 1
        if length <= 0:
            return False
        if header & 1:
            start, end = at, to + length * 8 * width
            at += length * bits
            if length * 8 > _MOST_RUN_VALUES or at > len(data):
                return False
            if end > len(out):  # The last run is padded.
                end = len(out)
            rest, run = part(data, start, len(data) - start), part(out, to, end - to)
            done = look_up_groups(rest, bits, dictionary, gap, width, run)
            to, bit = to + done * width, done * bits
            while to < end:
                packed = little_endian(rest, bit >> 3, ((bit & 7) + bits + 7) >> 3)
                entry = place_of((packed >> (bit & 7) & mask) * width, gap)
                if packed < 0 or entry + width > len(dictionary):
                    return False
                copy(out, to, dictionary, entry, width)
                to += width
                bit += bits
        else:
            index = little_endian(data, at, (bits + 7) >> 3)
            at += (bits + 7) >> 3
            entry, end = place_of(index * width, gap), to + length * width
            if index < 0 or index > mask or entry + width > len(dictionary) or end > len(out):
                return False
            while to < end:
                # Only a copy of a constant size becomes one instruction.
                if width == 4:
                    copy(out, to, dictionary, entry, 4)
                else:
                    copy(out, to, dictionary, entry, 8)
                to += width
    return at == len(data)

"""The fields of a text column as Arrow's words and codes, in which a category comes once."""

from __future__ import annotations

from typing import Any

from feedline.formats.csv.kernel.rows import find
from feedline.formats.lines import Bytes
from feedline.jit.addresses import address, byte, copy, down, get64, part, up, within
from feedline.jit.compiling import inlined
from feedline.jit.utf8 import is_utf8

_TABLE_BITS = 14
TABLE = 1 << _TABLE_BITS
_MOST_HASHED_BYTES = 64
_FACTOR = 0x2545F4914F6CDD1D


@inlined
def _word_at(data: Bytes, at: int, end: int) -> int:
    """Up to eight bytes before `end`. Eight more follow it."""
    return int(up(get64(within(data, at, 8)), 8 * max(0, at + 8 - end)))


@inlined
def _same(data: Bytes, start: int, end: int, other: int) -> bool:
    shift, same = (other >> 32) - start, (other & 0xFFFFFFFF) - (other >> 32) == end - start
    while same and start < end:
        same = _word_at(data, start, end) == _word_at(data, start + shift, end + shift)
        start += 8
    return same


def collect(
    data: Bytes, places: Any, quote: int, codes: Any, ends: Any, words: Bytes, quoted: Any
) -> int:
    """The count of words, or -1 if one is not UTF-8. A place is a field's start << 32 | its end.

    `codes` has `TABLE` spare slots after those of the fields, and `words` room for all fields.
    A category that loses its slot in the table to another just comes again.
    """
    rows, count, size, found = len(places), 0, 0, 0
    table = codes[rows:]
    for slot in range(TABLE):
        table[slot] = -1
    ends[0] = 0
    for row in range(rows):
        start, end = places[row] >> 32, places[row] & 0xFFFFFFFF
        pays = row < 4096 or 4 * found > row
        if pays and end - start <= _MOST_HASHED_BYTES and end + 8 <= len(data):
            mixed = end - start
            for at in range(start, end, 8):
                mixed = (mixed ^ _word_at(data, at, end)) * _FACTOR
                mixed ^= down(mixed, 32)
            slot = down(mixed * _FACTOR, 64 - _TABLE_BITS)
            if table[slot] >= 0 and _same(data, start, end, places[table[slot]]):
                codes[row], found = codes[table[slot]], found + 1
                continue
            table[slot] = row
        marked = end > start and byte(data, start) == quote
        start, end = start + marked, end - marked
        if byte(data, start) >> 6 == 2:  # It would pass as the end of the word before.
            return -1
        while start < end:
            stop = (
                min(end, find(part(data, 0, end), start, quote, quote, quote) + 1)
                if marked
                else end
            )
            copy(within(words, size, stop - start), address(data) + start, stop - start)
            start, size = stop + marked, size + stop - start
        codes[row], quoted[count], ends[count + 1], count = count, marked, size, count + 1
    return count if is_utf8(part(words, 0, size)) else -1

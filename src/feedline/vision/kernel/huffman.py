"""Huffman tables, and reading one block.

Decoding is a chain of lookups, each of which waits for the one before. So one lookup takes two
coefficients where their codes fit in it, and no branch depends on a code's length.

The reader is `bits`, whose `count` highest are unread, and the address `at` of those that follow.
"""

from __future__ import annotations

from feedline.jit.addresses import (
    address,
    clear,
    down,
    get8,
    get16,
    get64,
    get64_big,
    put16,
    put64,
    up,
)
from feedline.jit.compiling import compiled, inlined
from feedline.vision.kernel.dct import PLACES

_AC_BITS, _DC_BITS = 11, 8
_END, _LONG = 128, 192
"""Advances that mean the end of the block, and a code that the lookup does not hold."""

# The parts of a table. A code is a symbol << 8 | its length, and 0 if there is none.
_STEPS = 0  # For each lookup: the bits that it takes, and the coefficients that it advances.
_VALUES = _STEPS + (2 << _AC_BITS)  # For each lookup: see `add_pairs`.
_CODES = _VALUES + (8 << _AC_BITS)  # For each lookup: the first code.
_LIMITS = _CODES + (2 << _AC_BITS)  # For each length: the 16 bits at which its codes end,
_SYMBOLS = _LIMITS + 8 * 17  # and the address that its codes count from.
TABLE_BYTES = _SYMBOLS + 8 * 17 + 48
MOST_BLOCK_BYTES = 64 * 27 // 8


@compiled
def build(table: int, counts: int, ac: bool) -> bool:
    """`counts` is the address of a table in the file: 16 counts, and as many symbols."""
    width = _AC_BITS if ac else _DC_BITS
    clear(table + _CODES, 2 << width)
    code, symbols = 0, counts + 16
    for length in range(1, 17):
        count = get8(counts + length - 1)
        if code + count >= 1 << length:
            return False
        put64(table + _SYMBOLS + 8 * length, symbols - code)
        for _ in range(count):
            symbol = get8(symbols)
            if symbol & 15 > 10 if ac else symbol > 11:
                return False
            if length <= width:
                for slot in range(code << (width - length), (code + 1) << (width - length)):
                    put16(table + _CODES + 2 * slot, symbol << 8 | length)
            code, symbols = code + 1, symbols + 1
        put64(table + _LIMITS + 8 * length, code << (16 - length))
        code *= 2
    return True


@inlined
def signed(bits: int, size: int) -> int:
    """The coefficient that the lowest `size` bits stand for."""
    mask = up(1, size) - 1
    return int((bits & mask) - (mask if 2 * (bits & mask) <= mask else 0))


@inlined
def _advance(code: int) -> int:
    return (code >> 12) + 1 if code & 0xF00 or code >> 12 == 15 else _END


@inlined
def _fits(code: int, used: int) -> bool:
    """Whether a lookup holds the code and its coefficient's sign."""
    return code != 0 and used + (code & 255) + (code & 0xF00 != 0) <= _AC_BITS


@compiled
def add_pairs(table: int) -> None:
    """A lookup's values are: in byte 0 the zeros before the first coefficient, in byte 1 that one's
    bits, in bytes 2 and 3 its value, and in 4 and 5 what turns all the bits into the last one's.
    """
    slot = 0
    while slot < 1 << _AC_BITS:
        last = get16(table + _CODES + 2 * slot)
        if not _fits(last, 0):
            put16(table + _STEPS + 2 * slot, _LONG << 8)
            slot += 1
            continue
        total, advance = (last & 255) + (last >> 8 & 15), _advance(last)
        values, same = total << 8, total
        if total < _AC_BITS and advance != _END:
            second = get16(table + _CODES + 2 * ((slot << total) & ((1 << _AC_BITS) - 1)))
            same = _AC_BITS
            if _fits(second, total):
                first = signed(slot >> (_AC_BITS - total), last >> 8 & 15)
                values |= (advance - 1) | (first & 0xFFFF) << 16
                last, advance = second, advance + _advance(second)
                same = total = total + (last & 255) + (last >> 8 & 15)
        known = (slot << total) >> _AC_BITS
        values |= (signed(known, last >> 8 & 15) - known) << 32
        for _ in range(1 << max(0, _AC_BITS - same)):
            put16(table + _STEPS + 2 * slot, advance << 8 | total)
            put64(table + _VALUES + 8 * slot, values)
            slot += 1


@compiled
def _search(table: int, bits: int, length: int) -> int:
    """The code that is at least this long."""
    top = down(bits, 48)
    while length <= 16:
        if top < get64(table + _LIMITS + 8 * length):
            symbol = get8(get64(table + _SYMBOLS + 8 * length) + (top >> (16 - length)))
            return int(symbol << 8 | length)
        length += 1
    return 0


@inlined
def next_code(table: int, bits: int, ac: bool) -> int:
    """The code that `bits` start with."""
    width = _AC_BITS if ac else _DC_BITS
    code = get16(table + _CODES + 2 * down(bits, 64 - width))
    return int(code if code else _search(table, bits, width + 1))


@inlined
def _refill(bits: int, count: int, at: int) -> tuple[int, int, int]:
    return bits | down(get64_big(at), count), count | 56, at + ((63 - count) >> 3)


@inlined
def read_block(
    dc: int, ac: int, bits: int, count: int, at: int, block: int, keep: bool
) -> tuple[int, int, int, int]:
    """The reader, with a `count` below 0 after a code that does not exist, and the DC difference.

    With `keep`, the other coefficients go into the `block`, which must be clear.
    """
    bits, count, at = _refill(bits, count, at)
    code = get16(dc + _CODES + 2 * down(bits, 64 - _DC_BITS))
    if code == 0:
        code = _search(dc, bits, _DC_BITS + 1)
        if code == 0:
            return bits, -1, at, 0
    used = (code & 255) + (code >> 8)
    difference = signed(down(bits, -used), code >> 8)
    k, places = 1, address(PLACES)
    while True:
        # At least 29 bits are left, so the lookup need not wait for the refill.
        bits = up(bits, used)
        slot = down(bits, 64 - _AC_BITS)
        bits, count, at = _refill(bits, count - used, at)
        used, advance = get8(ac + _STEPS + 2 * slot), get8(ac + _STEPS + 2 * slot + 1)
        values = ac + _VALUES + 8 * slot
        if keep and advance != _LONG:
            put16(block + get8(places + k + get8(values)), get16(values + 2))
            put16(block + get8(places + k + advance - 1), down(bits, -used) + get16(values + 4))
        if k + advance < 64:
            k += advance
        elif advance != _LONG:
            # If the first of two coefficients was the block's last, the second is no AC code.
            alone = get8(values + 1)
            used += (alone - used) & ((62 - k - get8(values)) >> 63)
            break
        else:
            code = get16(ac + _CODES + 2 * slot)
            if code == 0:
                code = _search(ac, bits, _AC_BITS + 1)
                if code == 0:
                    return bits, -1, at, 0
            used, k = (code & 255) + (code >> 8 & 15), k + _advance(code)
            if keep:
                put16(block + get8(places + k - 1), signed(down(bits, -used), code >> 8 & 15))
            if k >= 64:
                break
    return up(bits, used), count - used, at, difference

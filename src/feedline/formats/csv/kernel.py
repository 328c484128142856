"""A compiled parser of regular rows and plain numbers. Importing this loads Numba.

It refuses a piece with any irregular row, and leaves every field that is no plain number to the
column's type. So it decides nothing that the other modules would decide differently.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

from feedline.core.compiling import compiled, entry_point, inlined
from feedline.formats.csv.dialect import CR, LF, SPACE, TAB, Bytes
from feedline.formats.csv.parsing import FLOAT32, INTEGER, SKIPPED, TEXT

U = np.uint64
_MINUS, _PLUS, _ZERO, _E = b"-+0e"
_EXPONENTS = 250


def _powers() -> tuple[Any, Any]:
    """Each power of ten as its first 128 bits, and the power of two that scales their top half."""
    bits, scales = [], []
    for exponent in range(-_EXPONENTS, _EXPONENTS + 1):
        scaled = (10 ** max(exponent, 0) << 1024) // 10 ** max(-exponent, 0)
        extra = scaled.bit_length() - 128
        bits.append(divmod(scaled >> extra, 1 << 64))
        scales.append(2.0 ** (extra + 64 - 1024))
    return np.array(bits, np.uint64), np.array(scales)


_BITS, _SCALES = _powers()
_TWOS = np.array([2.0**n for n in range(80)])
_TENS = np.array([float(10**n) for n in range(23)])
_WHOLE_TENS = np.array([10**n for n in range(9)], np.uint64)


def _load_word(_: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(data)(context, builder, values[0])
        address = builder.gep(array.data, [values[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.int64), generate


def _high_product(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


_word: Any = intrinsic(_load_word)
_high: Any = intrinsic(_high_product)


@inlined
def _byte(data: Bytes, at: int) -> Any:
    """The data's end reads as a line end."""
    return np.int64(data[U(at)]) if at < len(data) else LF


@inlined
def _digits(data: Bytes, at: int, value: Any) -> tuple[Any, int]:
    """Appends the digits at `at`, eight at a time. The caller counts them to notice overflow."""
    while at + 8 <= len(data):
        word = _word(data, at) ^ U(0x3030303030303030)
        others = ((word + U(0x7676767676767676)) | word) & U(0x8080808080808080)
        count = U(trailing_zeros(others)) >> U(3)
        if count == 0:
            return value, at
        word <<= U(64) - U(8) * count
        word = (word * U(2561) >> U(8)) & U(0x00FF00FF00FF00FF)
        word = (word * U(6553601) >> U(16)) & U(0x0000FFFF0000FFFF)
        value = value * _WHOLE_TENS[count] + (word * U(42949672960001) >> U(32))
        at += int(np.int64(count))
        if not 0 <= _byte(data, at) - _ZERO <= 9:
            return value, at
    while 0 <= _byte(data, at) - _ZERO <= 9:
        value = value * U(10) + U(_byte(data, at) - _ZERO)
        at += 1
    return value, at


@inlined
def _scaled(digits: Any, exponent: int) -> Any:
    """digits x 10^exponent, correctly rounded, or -1 where that is too close to call."""
    if digits <= U(1 << 53) and -22 <= exponent <= 22:
        # Both operands are exact, so the one rounding is the right one.
        exact = np.float64(np.int64(digits))
        return exact / _TENS[U(-exponent)] if exponent <= 0 else exact * _TENS[U(exponent)]
    if digits == U(0) or not -_EXPONENTS <= exponent <= _EXPONENTS:
        return -1.0
    # Eisel and Lemire's method: `high` and `low` fall short of the true product by less than 2.
    shift, row = U(leading_zeros(digits)), U(exponent + _EXPONENTS)
    digits <<= shift
    carried = _high(digits, _BITS[row, 1])
    low = digits * _BITS[row, 0] + carried
    high = _high(digits, _BITS[row, 0]) + U(low < carried)
    dropped = U(10) + (high >> U(63))
    half = U(1) << (dropped - U(1))
    rest = high & (half + half - U(1))
    if (rest == half and low == U(0)) or (rest == half - U(1) and low >= U(2**64 - 2)):
        return -1.0
    rounded = np.float64(np.int64((high >> dropped) + U(rest >= half)))
    return rounded * _TWOS[U(64) + dropped - shift] * _SCALES[row]


@inlined
def _number(data: Bytes, at: int, kind: int, decimal: int) -> tuple[Any, int]:
    """The bits of an int64 or a float64, and where the number ends, or -1."""
    negative = np.int64(_byte(data, at) == _MINUS)
    first = at + int(negative)
    at, digits = first, U(0)
    while 0 <= _byte(data, at) - _ZERO <= 9:
        digits = digits * U(10) + U(_byte(data, at) - _ZERO)
        at += 1
    whole, exponent = at - first, 0
    if whole > 1 and _byte(data, first) == _ZERO:
        return 0, -1
    if kind == INTEGER:
        return (np.int64(digits) ^ -negative) + negative, at if 0 < whole <= 18 else -1
    count = whole - (digits == U(0))
    if _byte(data, at) == decimal:
        point = at + 1
        digits, at = _digits(data, point, digits)
        exponent = point - at
        if count - exponent > 19 and count == 0:
            while _byte(data, point) == _ZERO:
                point += 1
        count += at - point
    if not 0 < whole <= 15 or count > 19:
        return 0, -1
    if _byte(data, at) | 32 == _E:
        sign = _byte(data, at + 1)
        first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        power, at = _digits(data, first, U(0))
        if not 0 < at - first <= 3:
            return 0, -1
        exponent += -int(np.int64(power)) if sign == _MINUS else int(np.int64(power))
    value = _scaled(digits, exponent)
    bits = np.float64(value).view(np.int64)
    # On a tie between two float32, a second rounding might go the wrong way.
    if value < 0 or (
        kind == FLOAT32 and bits and (bits & 0x1FFFFFFF == 0x10000000 or not 2e-38 < value < 3e38)
    ):
        return 0, -1
    return bits | negative << 63, at


@compiled
def _field_end(data: Bytes, at: int, delimiter: int, quote: int, newlines: int) -> int:
    """After the closing quote, or else at the delimiter or line end. -1 for an unclosed quote."""
    if _byte(data, at) != quote:
        while at < len(data):
            letter = _byte(data, at)
            if (letter == delimiter) | (letter == LF) | (letter == CR):
                break
            at += 1
        return at
    while at + 1 < len(data):
        at += 1
        letter = _byte(data, at)
        if letter == quote:
            at += 1
            if _byte(data, at) != quote:
                return at
        elif not newlines and (letter == LF) | (letter == CR):
            break
    return -1


@compiled
def _past_padding(data: Bytes, at: int, delimiter: int) -> int:
    while _byte(data, at) != delimiter and (_byte(data, at) == SPACE) | (_byte(data, at) == TAB):
        at += 1
    return at


def _parse(data: Bytes, settings: Any, plan: Any, out: Any, left: Any) -> tuple[int, int]:
    """Numbers go to `out[slot, row]`, and other fields to `left` as row, column, start and end.

    `plan` has each column's kind, slot, decimal mark and range, and `left` room for all fields.
    Returns the counts of rows and of fields left, or -1 rows.
    """
    delimiter, quote, comment, newlines = settings[0], settings[1], settings[2], settings[3]
    skip, trim, most = settings[4], settings[5], settings[6]
    at = rows = count = 0
    while at < len(data):
        first, letter = at, _byte(data, at)
        if skip and (letter == LF) | (letter == CR):
            at += 1
            continue
        if letter == comment or rows == out.shape[1]:
            return -1, 0
        if skip == 2 and (letter == delimiter) | (letter <= SPACE):
            end = _past_padding(data, at, -1)
            while _byte(data, end) == delimiter:
                end = _past_padding(data, end + 1, -1)
            if (_byte(data, end) == LF) | (_byte(data, end) == CR):
                at = end
                continue
        for column in range(len(plan)):
            start, kind, end = at, plan[column, 0], -1
            if trim:
                at = _past_padding(data, at, delimiter)
            if kind > TEXT:
                quoted = _byte(data, at) == quote
                bits, end = _number(data, at + 1 if quoted else at, kind, plan[column, 2])
                if quoted and end >= 0:
                    end = end + 1 if _byte(data, end) == quote else -1
                if kind == INTEGER and not plan[column, 3] <= bits <= plan[column, 4]:
                    end = -1
                if end >= 0:
                    out[U(plan[column, 1]), U(rows)] = bits
                    letter = _byte(data, end)
                    if letter != delimiter and letter != LF and letter != CR:
                        end = -1
            if end < 0:
                end = _field_end(data, at, delimiter, quote, newlines)
                if end < 0:
                    return -1, 0
                if trim:
                    end = _past_padding(data, end, delimiter)
                if kind != SKIPPED:
                    left[count, 0], left[count, 1] = rows, column
                    left[count, 2], left[count, 3] = start, end
                    count += 1
                letter = _byte(data, end)
            at = end + 1
            if letter != delimiter and column + 1 < len(plan):
                return -1, 0
        if (letter != LF and letter != CR) or at - 1 - first > most:
            return -1, 0
        at += letter == CR and _byte(data, at) == LF
        rows += 1
    return rows, count


parse = entry_point(
    _parse,
    (
        types.Array(types.uint8, 1, "C", readonly=True),
        types.int64[::1],
        types.int64[:, ::1],
        types.int64[:, ::1],
        types.int32[:, ::1],
    ),
)

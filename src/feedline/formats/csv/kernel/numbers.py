"""The kernel's reading of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from feedline.formats.csv.kernel_rules import FLOAT32, INTEGER
from feedline.formats.lines import LF, Bytes
from feedline.jit.addresses import I8, I32, I64, INT, get64, instruction, load, within
from feedline.jit.compiling import inlined

U = np.uint64
_MINUS, _PLUS, _ZERO, _E = b"-+0e"
_EXPONENTS = 250
VECTOR = ir.VectorType(I8, 32)
_LAST_DIGITS = np.array([0x0F0F0F0F0F0F0F0F >> 8 * (8 - n) << 8 * (8 - n) for n in range(9)], U)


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
_WHOLE_TENS = np.array([10**n for n in range(20)], np.uint64)


@instruction(types.uint64, types.uint64, types.uint64)
def _high(b: Any, left: Any, right: Any) -> Any:
    """The upper half of the product."""
    wide = ir.IntType(128)
    return b.trunc(b.lshr(b.mul(b.zext(left, wide), b.zext(right, wide)), wide(64)), I64)


@instruction(INT, INT)
def _others(b: Any, at: Any) -> Any:
    """A bit for each of 32 bytes, set where it is no digit."""
    digits = b.sub(load(b, VECTOR, at), VECTOR([_ZERO] * 32))
    return b.zext(b.bitcast(b.icmp_unsigned(">", digits, VECTOR([9] * 32)), I32), I64)


@inlined
def byte_at(data: Bytes, at: int) -> Any:
    """The data's end reads as a line end."""
    return np.int64(data[U(at)]) if at < len(data) else LF


@inlined
def _digits(data: Bytes, at: int, value: Any) -> tuple[Any, int]:
    """Appends the digits at `at`. The caller counts them to notice overflow."""
    while 0 <= byte_at(data, at) - _ZERO <= 9:
        value = value * U(10) + U(byte_at(data, at) - _ZERO)
        at += 1
    return value, at


@inlined
def _before(data: Bytes, end: int, count: int) -> Any:
    """The value of up to eight digits that end at `end`, which is at least 8."""
    word = U(get64(within(data, end - 8, 8))) & _LAST_DIGITS[U(count)]
    word = (word * U(2561) >> U(8)) & U(0x00FF00FF00FF00FF)
    word = (word * U(6553601) >> U(16)) & U(0x0000FFFF0000FFFF)
    return word * U(42949672960001) >> U(32)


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
def read_number(data: Bytes, at: int, kind: int, decimal: int) -> tuple[Any, int]:
    """The bits of an int64 or a float64, and where the number ends, or -1."""
    negative = np.int64(byte_at(data, at) == _MINUS)
    first = at + int(negative)
    digits, at = _digits(data, first, U(0))
    whole, exponent = at - first, 0
    if whole > 1 and byte_at(data, first) == _ZERO:
        return 0, -1
    if kind == INTEGER:
        return (np.int64(digits) ^ -negative) + negative, at if 0 < whole <= 18 else -1
    count = whole - (digits == U(0))
    if byte_at(data, at) == decimal:
        point = at + 1
        digits, at = _digits(data, point, digits)
        exponent = point - at
        if count - exponent > 19 and count == 0:
            while byte_at(data, point) == _ZERO:
                point += 1
        count += at - point
    if not 0 < whole <= 15 or count > 19:
        return 0, -1
    if byte_at(data, at) | 32 == _E:
        sign = byte_at(data, at + 1)
        first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        power, at = _digits(data, first, U(0))
        if not 0 < at - first <= 3:
            return 0, -1
        exponent += -int(np.int64(power)) if sign == _MINUS else int(np.int64(power))
    bits = _float_bits(digits, exponent, kind)
    return bits | negative << 63, at if bits >= 0 else -1


@inlined
def _float_bits(digits: Any, exponent: int, kind: int) -> Any:
    """Negative where the value is not sure."""
    value = _scaled(digits, exponent)
    bits = np.float64(value).view(np.int64)
    # On a tie between two float32, a second rounding might go the wrong way.
    if kind == FLOAT32 and bits and (bits & 0x1FFFFFFF == 0x10000000 or not 2e-38 < value < 3e38):
        return -1
    return bits


@inlined
def read_fraction(data: Bytes, at: int, kind: int, decimal: int) -> tuple[Any, int]:
    """As `read_number`, for the digits around a decimal mark, and 32 bytes from the data's edges.

    No branch depends on the sign or the length, which the processor could not predict.
    """
    negative = np.int64(data[U(at)] == _MINUS)
    others = (_others(within(data, at, 32)) | 3 << 32) ^ negative
    point = at + trailing_zeros(others)
    end = at + trailing_zeros(others & (others - 1))
    whole, part = point - at - negative, end - point - 1
    if (U(whole - 1) > U(7)) | (whole + part > 19) or data[U(point)] != decimal:
        return 0, -1
    if (whole > 1) & (data[U(at + negative)] == _ZERO):
        return 0, -1
    digits = _before(data, point, whole) * _WHOLE_TENS[U(part)] + _before(data, end, min(part, 8))
    digits += _before(data, end - 8, min(max(part - 8, 0), 8)) * U(10**8)
    if part > 15:
        digits += _before(data, end - 16, part - 16) * U(10**16)
    bits = _float_bits(digits, -part, kind)
    return bits | negative << 63, end if bits >= 0 else -1

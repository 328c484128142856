"""The kernel's reading of ISO dates and times, and of true and false."""

from __future__ import annotations

import numpy as np

from feedline.formats.csv.kernel.numbers import byte_at
from feedline.formats.lines import Bytes
from feedline.jit.compiling import compiled, inlined

_DASH, _COLON, _POINT, _SPACE, _T, _Z, _ZERO, _ONE = b"-:. TZ01"
_TRUE, _FALSE = (int.from_bytes(word) for word in (b"true", b"false"))
_FIRST_YEAR, _YEARS = 1700, 550
"""Nanoseconds hold all of these."""
_MONTHS = (np.datetime64(f"{_FIRST_YEAR}-01") + np.arange(12 * _YEARS + 1)).astype("M8[D]")
_MONTH_STARTS = _MONTHS.astype(np.int32)
_SECOND = 10**9


@inlined
def _pair(data: Bytes, at: int) -> int:
    """The value of two digits, or a negative number that stays so in any sum."""
    tens, ones = byte_at(data, at) - _ZERO, byte_at(data, at + 1) - _ZERO
    return int(10 * tens + ones) if (0 <= tens <= 9) & (0 <= ones <= 9) else -(1 << 20)


@compiled
def read_time(data: Bytes, at: int, unit: int, zoned: bool) -> tuple[int, int]:
    """A count of `unit` nanoseconds, and where the time ends, or -1. The only zone is Z."""
    year = 100 * _pair(data, at) + _pair(data, at + 2) - _FIRST_YEAR
    month, day = _pair(data, at + 5), _pair(data, at + 8)
    dashes = (byte_at(data, at + 4) == _DASH) & (byte_at(data, at + 7) == _DASH)
    if not (dashes and 0 <= year < _YEARS and 1 <= month <= 12 and day >= 1):
        return 0, -1
    day += _MONTH_STARTS[12 * year + month - 1] - 1
    if day >= _MONTH_STARTS[12 * year + month]:
        return 0, -1
    moment, at = day * 86_400 * _SECOND, at + 10
    has_clock = (byte_at(data, at) == _SPACE) | (byte_at(data, at) == _T)
    if has_clock and byte_at(data, at + 3) == _COLON and byte_at(data, at + 6) == _COLON:
        hour, minute, second = _pair(data, at + 1), _pair(data, at + 4), _pair(data, at + 7)
        if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60):
            return 0, -1
        moment, at = moment + ((60 * hour + minute) * 60 + second) * _SECOND, at + 9
        if byte_at(data, at) == _POINT and 0 <= byte_at(data, at + 1) - _ZERO <= 9:
            worth, at = _SECOND, at + 1
            while worth > 1 and 0 <= byte_at(data, at) - _ZERO <= 9:
                worth //= 10
                moment, at = moment + worth * (byte_at(data, at) - _ZERO), at + 1
        if zoned and byte_at(data, at) == _Z:
            zoned, at = False, at + 1
    count = moment // unit
    return count, -1 if zoned or count * unit != moment else at


@inlined
def read_flag(data: Bytes, at: int) -> tuple[int, int]:
    """1 or 0, and where the word ends, or -1."""
    if byte_at(data, at) | 1 == _ONE:
        return byte_at(data, at) & 1, at + 1
    word = 0
    for place in range(5):
        word = word << 8 | byte_at(data, at + place) | 32
    if word >> 8 == _TRUE:
        return 1, at + 4
    return 0, at + 5 if word == _FALSE else -1

"""A compiled parser of regular rows and plain numbers. Importing this loads Numba.

It refuses a piece with any irregular row, and leaves every field that is no plain number to the
column's type. So it decides nothing that the other modules would decide differently.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from feedline.core.compiling import compiled, entry_point
from feedline.formats.csv.dialect import CR, LF, SPACE, TAB, Bytes
from feedline.formats.csv.kernel_numbers import U, byte_at, read_fraction, read_number
from feedline.formats.csv.parsing import INTEGER, SKIPPED, TEXT


@compiled
def _field_end(data: Bytes, at: int, delimiter: int, quote: int, newlines: int) -> int:
    """After the closing quote, or else at the delimiter or line end. -1 for an unclosed quote."""
    if byte_at(data, at) != quote:
        while at < len(data):
            letter = byte_at(data, at)
            if (letter == delimiter) | (letter == LF) | (letter == CR):
                break
            at += 1
        return at
    while at + 1 < len(data):
        at += 1
        letter = byte_at(data, at)
        if letter == quote:
            at += 1
            if byte_at(data, at) != quote:
                return at
        elif not newlines and (letter == LF) | (letter == CR):
            break
    return -1


@compiled
def _past_padding(data: Bytes, at: int, delimiter: int) -> int:
    while byte_at(data, at) != delimiter and (byte_at(data, at) == SPACE) | (
        byte_at(data, at) == TAB
    ):
        at += 1
    return at


def _parse(data: Bytes, settings: Any, plan: Any, out: Any, left: Any) -> tuple[int, int]:
    """Numbers go to `out[slot, row]`, and other fields to `left` as row, column, start and end.

    `plan` has each column's kind, slot, decimal mark and range, and `left` room for all fields.
    Returns the counts of rows and of fields left, or -1 rows.
    """
    delimiter, quote, comment, newlines = settings[0], settings[1], settings[2], settings[3]
    skip, trim, most = settings[4], settings[5], settings[6]
    at = rows = kept = 0
    while at < len(data):
        first, letter = at, byte_at(data, at)
        if skip and (letter == LF) | (letter == CR):
            at += 1
            continue
        if letter == comment or rows == out.shape[1]:
            return -1, 0
        if skip == 2 and (letter == delimiter) | (letter <= SPACE):
            end = _past_padding(data, at, -1)
            while byte_at(data, end) == delimiter:
                end = _past_padding(data, end + 1, -1)
            if (byte_at(data, end) == LF) | (byte_at(data, end) == CR):
                at = end
                continue
        for column in range(len(plan)):
            start, kind = at, plan[column, 0]
            if kind > INTEGER and 32 <= at < len(data) - 32:
                bits, end = read_fraction(data, at, kind, plan[column, 2])
                if end >= 0 and data[U(end)] == delimiter:
                    out[U(plan[column, 1]), U(rows)] = bits
                    at, letter = end + 1, delimiter
                    continue
            end = -1
            if trim:
                at = _past_padding(data, at, delimiter)
            if kind > TEXT:
                quoted = byte_at(data, at) == quote
                bits, end = read_number(data, at + 1 if quoted else at, kind, plan[column, 2])
                if quoted and end >= 0:
                    end = end + 1 if byte_at(data, end) == quote else -1
                if kind == INTEGER and not plan[column, 3] <= bits <= plan[column, 4]:
                    end = -1
                if end >= 0:
                    out[U(plan[column, 1]), U(rows)] = bits
                    letter = byte_at(data, end)
                    if letter != delimiter and letter != LF and letter != CR:
                        end = -1
            if end < 0:
                end = _field_end(data, at, delimiter, quote, newlines)
                if end < 0:
                    return -1, 0
                if trim:
                    end = _past_padding(data, end, delimiter)
                if kind != SKIPPED:
                    left[kept, 0], left[kept, 1] = rows, column
                    left[kept, 2], left[kept, 3] = start, end
                    kept += 1
                letter = byte_at(data, end)
            at = end + 1
            if letter != delimiter and column + 1 < len(plan):
                return -1, 0
        if (letter != LF and letter != CR) or at - 1 - first > most:
            return -1, 0
        at += letter == CR and byte_at(data, at) == LF
        rows += 1
    return rows, kept


def _count(data: Bytes, letter: int) -> int:
    """For LF, all line ends. Sums of one byte let the compiler use whole vectors."""
    wanted, total = np.uint8(letter), 0
    for first in range(0, len(data) - 128, 128):
        found = np.uint8(0)
        for step in range(128):
            own, following = data[U(first + step)], data[U(first + step + 1)]
            lone = (own == np.uint8(CR)) & (following != np.uint8(LF)) & (letter == LF)
            found = np.uint8(found + np.uint8((own == wanted) | lone))
        total += int(np.int64(found))
    for at in range(max(0, len(data) - 1) // 128 * 128, len(data)):
        alone = at + 1 == len(data) or data[at + 1] != LF
        total += data[at] == wanted or (letter == LF and data[at] == CR and alone)
    return total


_BYTES = types.Array(types.uint8, 1, "C", readonly=True)
count = entry_point(_count, (_BYTES, types.int64))
parse = entry_point(
    _parse,
    (
        _BYTES,
        types.int64[::1],
        types.int64[:, ::1],
        types.int64[:, ::1],
        types.int32[:, ::1],
    ),
)

"""The kernel's walk through rows and fields."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from feedline.formats.csv.dialect import SPACE, TAB
from feedline.formats.csv.kernel.numbers import VECTOR, U, byte_at, read_fraction, read_number
from feedline.formats.csv.kernel.times import read_flag, read_time
from feedline.formats.csv.kernel_rules import FLAG, FLOAT64, INTEGER, SKIPPED, TIME, WORDS, Rule
from feedline.formats.lines import CR, LF, Bytes
from feedline.jit.addresses import I8, I32, I64, INT, instruction, load, trailing_zeros, within
from feedline.jit.compiling import compiled, inlined

_KIND, _SLOT, _DECIMAL, _LEAST, _MOST, _UNIT, _ZONED, _MAY_BE_EMPTY, _FILL = range(
    len(Rule._fields)
)


@instruction(INT, INT, INT)
def _equal(b: Any, at: Any, letter: Any) -> Any:
    """A bit for each of 32 bytes."""
    one = b.insert_element(VECTOR(None), b.trunc(letter, I8), I32(0))
    letters = b.shuffle_vector(one, one, ir.VectorType(I32, 32)(None))
    return b.zext(b.bitcast(b.icmp_unsigned("==", load(b, VECTOR, at), letters), I32), I64)


@inlined
def find(data: Bytes, at: int, first: int, second: int, third: int) -> int:
    """The next place of any of these letters, or the data's end."""
    while at + 32 <= len(data):
        here = within(data, at, 32)
        hits = _equal(here, first) | _equal(here, second) | _equal(here, third)
        if hits:
            return int(at + trailing_zeros(hits))
        at += 32
    while at < len(data):
        letter = byte_at(data, at)
        if (letter == first) | (letter == second) | (letter == third):
            break
        at += 1
    return at


@inlined
def _field_end(data: Bytes, at: int, delimiter: int, quote: int, newlines: int) -> int:
    """After the closing quote, or else at the delimiter or line end. -1 for an unclosed quote."""
    if byte_at(data, at) != quote:
        return find(data, at, delimiter, LF, CR)
    while True:
        at = find(data, at + 1, quote, quote if newlines else LF, quote if newlines else CR)
        if byte_at(data, at) != quote:
            return -1
        at += 1
        if byte_at(data, at) != quote:
            return at


@compiled
def _past_padding(data: Bytes, at: int, delimiter: int) -> int:
    while byte_at(data, at) != delimiter and (byte_at(data, at) == SPACE) | (
        byte_at(data, at) == TAB
    ):
        at += 1
    return at


def parse(
    data: Bytes, settings: Any, plan: Any, out: Any, missing: Any, left: Any
) -> tuple[int, int]:
    """Values go to `out[slot, row]`, and other fields to `left` as row, column, start and end.

    `plan` has each column's `Rule`, `missing` is clear before, and `left` has room for all fields.
    Of words, `out` gets the places. Returns the counts of rows and of fields left, or -1 rows.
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
            rule = plan[column]
            start, kind, slot = at, rule[_KIND], U(rule[_SLOT])
            if kind >= FLOAT64 and 32 <= at < len(data) - 32:
                bits, end = read_fraction(data, at, kind, rule[_DECIMAL])
                if end >= 0 and data[U(end)] == delimiter:
                    out[slot, U(rows)] = bits
                    at, letter = end + 1, delimiter
                    continue
            end = -1
            if trim:
                at = _past_padding(data, at, delimiter)
            if kind > WORDS:
                letter = byte_at(data, at)
                quoted = letter == quote
                if (letter == delimiter) | (letter == LF) | (letter == CR):
                    bits, end = rule[_FILL], at if rule[_MAY_BE_EMPTY] else -1
                    missing[slot, U(rows)] = True
                elif kind == TIME:
                    bits, end = read_time(data, at + quoted, rule[_UNIT], rule[_ZONED] != 0)
                elif kind == FLAG:
                    bits, end = read_flag(data, at + quoted)
                else:
                    bits, end = read_number(data, at + quoted, kind, rule[_DECIMAL])
                    if kind == INTEGER and not rule[_LEAST] <= bits <= rule[_MOST]:
                        end = -1
                if quoted and end >= 0:
                    end = end + 1 if byte_at(data, end) == quote else -1
                if end >= 0:
                    out[slot, U(rows)] = bits
                    letter = byte_at(data, end)
                    if letter != delimiter and letter != LF and letter != CR:
                        end = -1
            if end < 0:
                end = _field_end(data, at, delimiter, quote, newlines)
                if end < 0:
                    return -1, 0
                if trim:
                    end = _past_padding(data, end, delimiter)
                if kind == WORDS:
                    out[slot, U(rows)] = start << 32 | end
                elif kind != SKIPPED:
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

"""Cutting CSV into pieces of whole rows. A line end within quotes ends no row."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.quotes import Quotes, has_escapes
from feedline.formats.lines import (
    PIECE_BYTES,
    Bytes,
    Piece,
    Window,
    cut_lines,
    holds,
    last_line_end,
    line_breaks,
)

_TAIL_BYTES = 16 << 10


def cut_rows(
    window: Window, dialect: Dialect, size: int = PIECE_BYTES, most_lines: int = 1 << 30
) -> Iterator[Piece]:
    """`most_lines` bounds the memory that short rows take in a wide table."""
    find_end = functools.partial(_last_row_end, dialect)
    return cut_lines(window, dialect.max_line_bytes, size, most_lines, find_end)


def _last_row_end(dialect: Dialect, data: Bytes, last: bool) -> tuple[int, int | None]:
    if not has_escapes(data, dialect):
        if not (dialect.quote and dialect.quoted_newlines):
            return last_line_end(data, last)
        if not (last or dialect.comment) and (end := _end_in_tail(data, dialect)):
            return end, None
        if not holds(data, ord(dialect.quote)):
            return last_line_end(data, last)
    if not (quotes := Quotes(data, dialect)):
        return last_line_end(data, last)
    opened = quotes.last_opened() if quotes.inside(np.array([len(data)]))[0] else None
    if last and opened is None:
        return len(data), None
    breaks = line_breaks(data)
    return int(breaks[~quotes.inside(breaks)].max(initial=-1)) + 1, opened


def _end_in_tail(data: Bytes, dialect: Dialect) -> int:
    """The end of the last whole row if the last lines alone settle it, which is quicker; else 0."""
    start = max(0, len(data) - _TAIL_BYTES)
    if not start or len(breaks := line_breaks(data[start:])) < 2:
        return 0
    start, breaks = start + int(breaks[0]) + 1, breaks[1:] - breaks[0] - 1
    quotes = Quotes(data[start:], dialect)
    outside = breaks[(breaks > quotes.settled) & ~quotes.inside(breaks)]
    return start + int(outside[-1]) + 1 if len(outside) else 0

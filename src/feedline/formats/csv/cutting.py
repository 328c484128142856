"""Cutting UTF-8 at the ends of rows, into pieces that can be parsed on their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from feedline.core.memory_pool import empty
from feedline.core.ragged import Indices
from feedline.formats.csv.dialect import CR, LF, Bytes, Dialect, Fault, Mask
from feedline.formats.csv.quotes import Quotes, line_breaks
from feedline.jit.loading import Kernel

KERNEL = Kernel("feedline.formats.csv.kernel")
PIECE_BYTES = 1 << 20
_TAIL_BYTES = 16 << 10
Window: TypeAlias = Callable[[int, int], Bytes]
"""Up to so many bytes from an offset, fewer only at the end. Offsets never go back."""


@dataclass(frozen=True)
class Piece:
    """Whole rows from byte `offset` and `line` (from 1) on, with `breaks` line ends among them.

    A piece with a `fault` has no data, and stands for one bad row whose end cannot be found.
    """

    data: Bytes
    offset: int
    line: int
    breaks: int
    fault: Fault | None = None

    @classmethod
    def of(cls, data: bytes | Bytes, offset: int = 0, line: int = 1) -> Piece:
        array = np.frombuffer(data, np.uint8)
        return cls(array, offset, line, _count_breaks(array))

    def line_sizes(self, rows: int) -> Indices | None:
        """Each row's bytes, where that is quick to tell: every line is a row, and ends in LF."""
        if not rows or rows != self.breaks or self.data[-1] != LF or _holds(self.data, CR):
            return None
        return np.diff(np.flatnonzero(_equal(self.data, LF)), prepend=-1) - 1

    def after(self, size: int) -> Piece:
        """Without its first bytes, which are whole rows."""
        gone = _count_breaks(self.data[:size])
        return Piece(self.data[size:], self.offset + size, self.line + gone, self.breaks - gone)


def _equal(data: Bytes, letter: int) -> Mask:
    # One thread cuts at a time, and new memory would cost it more than the comparison.
    found: Mask = np.equal(data, letter, out=empty(data.shape, np.dtype(bool)))
    return found


def _holds(data: Bytes, letter: int) -> bool:
    kernel = KERNEL.get(worthwhile=False)
    return bool(kernel.count(data, letter) if kernel else _equal(data, letter).any())


def _count_breaks(data: Bytes) -> int:
    if kernel := KERNEL.get(worthwhile=False):
        return int(kernel.count(data, LF))
    feeds, returns = _equal(data, LF), _equal(data, CR)
    if not returns.any():
        return int(np.count_nonzero(feeds))
    np.greater(returns[:-1], feeds[1:], out=returns[:-1])
    return int(np.count_nonzero(feeds) + np.count_nonzero(returns))


def window_of(read: Callable[[int], bytes]) -> Window:
    """`read(n)` gives fewer than n bytes only at the end."""
    held, start, ended = np.empty(0, np.uint8), 0, False

    def window(offset: int, length: int) -> Bytes:
        nonlocal held, start, ended
        held, start = held[offset - start :], offset
        if len(held) < length and not ended:
            more = np.frombuffer(read(length - len(held)), np.uint8)
            held = np.concatenate([held, more], out=empty((len(held) + len(more),), held.dtype))
            ended = len(held) < length
        return held[:length]

    return window


def cut(
    read: Callable[[int], bytes],
    dialect: Dialect,
    size: int = PIECE_BYTES,
    most_lines: int = 1 << 30,
) -> Iterator[Piece]:
    """`cut_windows` for a stream."""
    return cut_windows(window_of(read), dialect, size, most_lines)


def cut_windows(
    window: Window, dialect: Dialect, size: int = PIECE_BYTES, most_lines: int = 1 << 30
) -> Iterator[Piece]:
    """Pieces of about `size` bytes. Up to `max_line_bytes`, the size changes no row.

    `most_lines` bounds the memory that short rows take in a wide table. After an unclosed quote
    or a row over the limit, cutting goes on with the next line.
    """
    offset, line, wanted = 0, 1, size
    while len(data := window(offset, wanted)):
        last = len(data) < wanted
        end, opened = _last_end(data, dialect, last)
        if end:
            breaks = _count_breaks(data[:end])
            if breaks > most_lines and (shorter := _shorter(data[:end], dialect, most_lines)):
                end, breaks = shorter, _count_breaks(data[:shorter])
            yield Piece(data[:end], offset, line, breaks)
            offset += end
        elif not last and wanted < dialect.max_line_bytes + 2:
            wanted = min(4 * wanted, dialect.max_line_bytes + 2)
            continue
        else:
            fault = Fault("long" if opened is None else "quote", line)
            yield Piece(np.empty(0, np.uint8), offset, line, 0, fault)
            start = len(data) - 1 if opened is None else opened
            breaks = 1 + _count_breaks(data[:start])
            offset = _next_line(window, offset + start)
        line, wanted = line + breaks, size


def _next_line(window: Window, offset: int) -> int:
    while len(data := window(offset, 1 << 16)):
        if len(breaks := line_breaks(data)):
            offset += int(breaks[0])
            return offset + 1 + (window(offset, 2).tobytes() == b"\r\n")
        offset += len(data)
    return offset


def _shorter(rows: Bytes, dialect: Dialect, most_lines: int) -> int:
    return _last_end(rows[: line_breaks(rows)[most_lines] + 2], dialect, False)[0]


def _last_end(data: Bytes, dialect: Dialect, last: bool) -> tuple[int, int | None]:
    """Where the last whole row ends, or 0, and where a quote opens that is not closed."""
    stop = len(data) - int(not last and data[-1] == CR)  # It may be half of a CRLF.
    by_tail = dialect.quote and dialect.quoted_newlines and not (last or dialect.comment)
    if by_tail and (end := _end_in_tail(data[:stop], dialect)):
        return end, None
    spanning = dialect.quote and dialect.quoted_newlines and _holds(data, ord(dialect.quote))
    if spanning and (quotes := Quotes(data, dialect)):
        is_open = quotes.inside(np.array([len(data)]))[0]
        if last and not is_open:
            return stop, None
        breaks = line_breaks(data[:stop])
        outside = breaks[~quotes.inside(breaks)]
        return int(outside[-1]) + 1 if len(
            outside
        ) else 0, quotes.last_opened() if is_open else None
    if last:
        return stop, None
    for start in (max(0, stop - 4096), 0):
        tail = data[start:stop].tobytes()
        if (found := max(tail.rfind(b"\n"), tail.rfind(b"\r"))) >= 0:
            return start + found + 1, None
    return 0, None


def _end_in_tail(data: Bytes, dialect: Dialect) -> int:
    """Where the last whole row ends, if the last lines alone tell, or else 0."""
    start = max(0, len(data) - _TAIL_BYTES)
    if not start or len(breaks := line_breaks(data[start:])) < 2:
        return 0
    start, breaks = start + int(breaks[0]) + 1, breaks[1:] - breaks[0] - 1
    quotes = Quotes(data[start:], dialect)
    outside = breaks[(breaks > quotes.settled) & ~quotes.inside(breaks)]
    return start + int(outside[-1]) + 1 if len(outside) else 0

"""Cutting UTF-8 at the ends of rows, into pieces that can be parsed on their own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from feedline.formats.csv.dialect import CR, LF, Bytes, Dialect, Fault
from feedline.formats.csv.quotes import Quotes, line_breaks

PIECE_BYTES = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")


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

    def after(self, size: int) -> Piece:
        """Without its first bytes, which are whole rows."""
        gone = _count_breaks(self.data[:size])
        return Piece(self.data[size:], self.offset + size, self.line + gone, self.breaks - gone)


def _count_breaks(data: Bytes, returns: bool = True) -> int:
    feeds = data == LF
    count = np.count_nonzero(feeds)
    if returns:
        lone = data == CR
        np.greater(lone[:-1], feeds[1:], out=lone[:-1])
        count += np.count_nonzero(lone)
    return int(count)


def cut(
    read: Callable[[int], bytes],
    dialect: Dialect,
    size: int = PIECE_BYTES,
    most_lines: int = 1 << 30,
) -> Iterator[Piece]:
    """Pieces of about `size` bytes. `read(n)` gives fewer than n bytes only at the end.

    `most_lines` bounds the memory that short rows take in a wide table. After an unclosed quote
    or a row over the limit, cutting goes on with the next line.
    """
    held, ended, offset, line, wanted = b"", False, 0, 1, size
    while held or not ended:
        if len(held) < wanted and not ended:
            more = read(wanted - len(held))
            held, ended = held + more, len(held) + len(more) < wanted
        window = held[:wanted]
        last = ended and len(window) == len(held)
        end, opened = _last_end(window, dialect, last)
        if end:
            data = np.frombuffer(window, np.uint8, end)
            breaks = _count_breaks(data, b"\r" in window)
            if breaks > most_lines and (shorter := _shorter(window[:end], dialect, most_lines)):
                data, end = data[:shorter], shorter
                breaks = _count_breaks(data)
            yield Piece(data, offset, line, breaks)
        elif not last and len(window) < dialect.max_line_bytes + 2:
            wanted = min(4 * wanted, dialect.max_line_bytes + 2)
            continue
        elif held:
            kind = "long" if opened is None else "quote"
            yield Piece(np.empty(0, np.uint8), offset, line, 0, Fault(kind, line))  # type: ignore[arg-type]
            start = len(window) - 1 if opened is None else opened
            breaks = 1 + _count_breaks(np.frombuffer(held, np.uint8, start))
            # The last byte is kept, since it may be the first half of a CRLF.
            while not ended and not (
                (found := _LINE_END.search(held, start)) and found.start() < len(held) - 1
            ):
                more = read(size)
                offset, start = offset + len(held) - 1, 0
                held, ended = held[-1:] + more, len(more) < size
            end = found.end() if (found := _LINE_END.search(held, start)) else len(held)
        else:
            return
        held, offset, line, wanted = held[end:], offset + end, line + breaks, size


def _shorter(rows: bytes, dialect: Dialect, most_lines: int) -> int:
    stop = line_breaks(np.frombuffer(rows, np.uint8))[most_lines]
    return _last_end(rows[: stop + 2], dialect, False)[0]


def _last_end(window: bytes, dialect: Dialect, last: bool) -> tuple[int, int | None]:
    """Where the last whole row ends, or 0, and where a quote opens that is not closed."""
    stop = len(window) - (not last and window.endswith(b"\r"))
    if dialect.quote and dialect.quoted_newlines and dialect.quote.encode() in window:
        data = np.frombuffer(window, np.uint8)
        if quotes := Quotes(data, dialect):
            is_open = quotes.inside(np.array([len(data)]))[0]
            if last and not is_open:
                return stop, None
            breaks = line_breaks(data[:stop])
            outside = breaks[~quotes.inside(breaks)]
            end = int(outside[-1]) + 1 if len(outside) else 0
            return end, quotes.last_opened() if is_open else None
    if last:
        return stop, None
    feed = window.rfind(b"\n", 0, stop)
    return max(feed, window.rfind(b"\r", feed + 1, stop)) + 1, None

"""Where a piece's rows and fields lie."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from feedline.core.ragged import Indices
from feedline.formats.csv.dialect import Dialect, Fault
from feedline.formats.csv.quotes import Quotes, matches
from feedline.formats.lines import CR, LF, Bytes, Piece, line_breaks

_FIRST_BYTES = 4096
"""Most headers end within these, which spares splitting a whole piece."""


class Records:
    """A piece's rows, bad ones included, without comments and skipped lines.

    Row n is `piece.data[starts[n]:ends[n]]`, starts on `lines[n]`, and is followed by a line end
    up to `nexts[n]`. `faults` has those that are too long or have an unclosed quote.
    """

    def __init__(self, piece: Piece, dialect: Dialect) -> None:
        self.piece, self.dialect, data = piece, dialect, piece.data
        self._quotes = Quotes(data, dialect)
        ends = line_breaks(data)
        second = (data[ends] == LF) & matches(data, ends - 1, "\r")
        ends = ends[~second | self._quotes.escaped(ends - 1)]
        nexts = ends + 1 + ((data[ends] == CR) & matches(data, ends + 1, "\n"))
        lines = np.arange(1, len(ends) + 1)
        quoted = ends[:0]
        if self._quotes and dialect.quoted_newlines:
            inside = self._quotes.inside(ends)
            quoted, ends, nexts, lines = ends[inside], ends[~inside], nexts[~inside], lines[~inside]
        if piece.fault or len(data) > (nexts[-1] if len(nexts) else 0):
            ends, nexts = np.append(ends, len(data)), np.append(nexts, len(data))
        starts, lines = np.append(0, nexts)[:-1], np.append(0, lines)[: len(ends)] + piece.line
        kept = slice(None) if piece.fault else self._kept(starts, ends)
        self.starts: Indices = starts[kept]
        self.ends: Indices = ends[kept]
        self.nexts: Indices = nexts[kept]
        self.lines: Indices = lines[kept]
        self.faults = {0: Fault(piece.fault, piece.line)} if piece.fault else self._faults(quoted)

    def __len__(self) -> int:
        return len(self.starts)

    def _kept(self, starts: Indices, ends: Indices) -> Indices:
        data, dialect = self.piece.data, self.dialect
        kept = (ends > starts) | (dialect.skip == "nothing")
        if dialect.comment:
            kept &= ~matches(data, starts, dialect.comment)
        if dialect.skip == "blank":
            delimiter = dialect.delimiter.encode()
            filler = np.zeros(256, bool)
            filler[list(b" \t" + delimiter)] = True
            for row in np.flatnonzero(kept & filler[data[starts]] & filler[data[ends - 1]]):
                text = data[starts[row] : ends[row]].tobytes()
                kept[row] = bool(text.replace(delimiter, b"").strip(b" \t"))
        return np.flatnonzero(kept)

    def _faults(self, quoted_breaks: Indices) -> dict[int, Fault]:
        unclosed = np.flatnonzero(self._quotes.inside(self.ends, self.starts))
        if len(quoted_breaks) and self.dialect.after_quote == "literal":
            opened = self._quotes.runaways(quoted_breaks)
            unclosed = np.append(unclosed, np.searchsorted(self.starts, opened, "right") - 1)
        long = np.flatnonzero(self.ends - self.starts > self.dialect.max_line_bytes)
        return {row: Fault("long", int(self.lines[row])) for row in long.tolist()} | {
            row: Fault("quote", int(self.lines[row])) for row in unclosed.tolist()
        }

    def text(self, row: int) -> str:
        """Bytes that are not UTF-8 become surrogates."""
        content = self.piece.data[self.starts[row] : self.ends[row]]
        return content.tobytes().decode(errors="surrogateescape")

    def delimiters(self) -> Indices:
        data, word = self.piece.data, self.dialect.delimiter.encode()
        if len(word) == 1:
            found = np.flatnonzero(data == word[0])
        else:
            found = np.fromiter((m.start() for m in re.finditer(re.escape(word), data.data)), int)
        if not self._quotes or not len(self):
            return found
        since = None
        if not self.dialect.quoted_newlines:
            since = self.starts[np.searchsorted(self.starts, found, "right") - 1]
        return found[~self._quotes.inside(found, since)]


@dataclass(frozen=True)
class Table:
    """Each field's place in `data`, with its quotes, by row and column. A bad row's are empty."""

    data: Bytes
    starts: Indices
    ends: Indices
    lines: Indices
    faults: dict[int, Fault]


def split(piece: Piece, dialect: Dialect, width: int) -> Table:
    rows = Records(piece, dialect)
    delimiters = np.append(rows.delimiters(), len(piece.data))
    firsts = np.searchsorted(delimiters, rows.starts)
    counts = np.searchsorted(delimiters, rows.ends) - firsts + 1
    ragged = np.flatnonzero(counts > width if dialect.fill_short_rows else counts != width)
    faults = {
        row: Fault("fields", int(rows.lines[row]), None, rows.text(row)[:40], int(counts[row]))
        for row in ragged.tolist()
    } | rows.faults
    limits = rows.ends.copy()
    limits[list(faults)] = rows.starts[list(faults)]
    ends = delimiters.take(firsts[:, None] + np.arange(width), mode="clip")
    starts = np.empty_like(ends)
    starts[:, 0] = rows.starts
    np.add(ends[:, :-1], len(dialect.delimiter.encode()), out=starts[:, 1:])
    for edges in (starts, ends):
        np.minimum(edges, limits[:, None], out=edges)
    return Table(piece.data, starts, ends, rows.lines, faults)


def drop_rows(pieces: Iterator[Piece], dialect: Dialect, count: int) -> Iterator[Piece]:
    """The pieces without their first `count` rows, such as a header and what stands above it."""
    while count and (piece := next(pieces, None)):
        rows = Records(replace(piece, data=piece.data[:_FIRST_BYTES]), dialect)
        if count + 1 >= len(rows) and len(piece.data) > _FIRST_BYTES:
            rows = Records(piece, dialect)
        if count < len(rows):
            return itertools.chain([piece.after(int(rows.nexts[count - 1]))], pieces)
        count -= len(rows)
    return pieces

"""Formats whose records are whole lines, with nothing like a quote to hide a line end."""

from __future__ import annotations

import codecs
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core import arguments
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.text_decoding import codec_name
from feedline.formats.line_index import LineFile
from feedline.formats.line_sources import LineReader
from feedline.formats.lines import PIECE_BYTES, Bytes, Piece, Window, cut_lines
from feedline.stores.streams import Stream

MAX_LINE_BYTES = "64MiB"
MOST_LINE_BYTES = 1 << 30
"""pyarrow counts a block's bytes in 32 bits."""
_MAY_START_BLANK = np.isin(np.arange(256), list(b" \t\xef"))
_BLANK = re.compile(b"(%b)?[ \t]*" % codecs.BOM_UTF8)


@dataclass(frozen=True)
class Decoding:
    """The options that say how bytes become lines of text."""

    encoding: str | None
    errors: str
    max_line_bytes: int

    @classmethod
    def of(cls, encoding: str | None, errors: str, max_line_bytes: int | str) -> Decoding:
        limit = arguments.byte_count("max_line_bytes", max_line_bytes)
        if limit > MOST_LINE_BYTES:
            raise UsageError(f"max_line_bytes can be 1GiB at most, not {max_line_bytes!r}.")
        errors = arguments.choice("errors", errors, ("strict", "replace"))
        return cls(None if encoding is None else codec_name(encoding), errors, limit)

    def text(self, content: bytes) -> str:
        """The content has been recoded to UTF-8 already."""
        try:
            return content.decode("utf-8", self.errors)
        except UnicodeDecodeError as error:
            raise BadSampleError(
                f"it is not {self.encoding or 'UTF-8'} at its byte {error.start}. Pass encoding=, "
                'such as "cp1252", or errors="replace"'
            ) from None


@dataclass(frozen=True)
class Records:
    """Spans of `data`, and the line on which each starts."""

    data: Bytes
    starts: Indices
    stops: Indices
    lines: Indices

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[bytes]:
        spans = zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        content = self.data.data
        return (bytes(content[start:stop]) for start, stop in spans)

    def take(self, rows: Any) -> Records:
        return Records(self.data, self.starts[rows], self.stops[rows], self.lines[rows])


def blank(data: Bytes, starts: Indices, stops: Indices) -> Any:
    """Which of these lines hold only spaces and tabs, or the mark of an empty file joined in."""
    found, content = starts == stops, data.data
    for row in np.flatnonzero(_MAY_START_BLANK[data[starts]]).tolist():
        found[row] = _BLANK.fullmatch(content, starts[row], stops[row]) is not None
    return found


class RecordReader(LineReader):
    """A piece is read by pyarrow, or else record by record, which finds the bad ones."""

    decoding: Decoding
    unit: str
    """What a record is, with the version of the rules that find one."""

    @abstractmethod
    def split(self, piece: Piece) -> Records: ...

    @abstractmethod
    def read_fast(self, records: Records) -> Rows | None:
        """All records of a piece, or None unless all are surely sound."""

    @abstractmethod
    def read_each(self, records: Records, file: str) -> Rows:
        """The errors of bad rows need no place."""

    def cut(self, window: Window, size: int, file: str) -> Iterator[Piece]:
        return cut_lines(window, self.decoding.max_line_bytes, size, with_spans=True)

    def file_of(self, stream: Stream) -> RecordFile:
        return RecordFile(stream, self)


class RecordFile(LineFile):
    def __init__(self, stream: Stream, reader: RecordReader) -> None:
        super().__init__(stream, reader.decoding.encoding, reader.decoding.max_line_bytes)
        self._reader = reader

    def cut(self, window: Window, size: int) -> Iterator[Piece]:
        return self._reader.cut(window, size, self.stream.name)

    def split(self, piece: Piece) -> Records:
        if piece.fault:
            start, stop, line = np.array([[0], [self._max_line_bytes + 1], [piece.line]])
            return Records(piece.data, start, stop, line)
        return self._reader.split(piece)

    def index_kind(self) -> str:
        return f"{self._reader.unit} {PIECE_BYTES} {self._encoding} {self._max_line_bytes}"

    def too_long(self, records: Records) -> Indices:
        return np.flatnonzero(records.stops - records.starts > self._max_line_bytes)

    def decode(self, piece: Piece) -> Rows:
        records = self.split(piece)
        if not len(records):
            return Rows.filler(self._reader.schema, 0)
        fits = not piece.fault and len(piece.data) <= self._max_line_bytes
        rows = self._reader.read_fast(records) if fits or not len(self.too_long(records)) else None
        return rows or self._read_each(records)

    def _read_each(self, records: Records) -> Rows:
        rows = self._reader.read_each(records, self.stream.name)
        limit = arguments.format_bytes(self._max_line_bytes)
        causes = {row: error.cause for row, error in rows.bad.items()}
        long: Sequence[int] = self.too_long(records).tolist()
        causes |= dict.fromkeys(long, f"it is longer than {limit}. Raise max_line_bytes")
        bad = {
            row: BadSampleError(causes[row], self.stream.name, f"line {records.lines[row]}")
            for row in sorted(causes)
        }
        return Rows(rows.columns, rows.size, bad)

    def sample(self, records: Records, row: int) -> Sample:
        rows = self._read_each(records.take([row]))
        if rows.bad:
            raise rows.bad[0]
        return rows.sample(0)

    def plain_rows(self, block: int) -> Rows:
        return self.decode(self.piece(block)).finished()

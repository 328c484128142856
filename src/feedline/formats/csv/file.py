"""One CSV file or pipe: its pieces and their samples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.arguments import format_bytes
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, warn
from feedline.core.rows_by_column import Rows, Sample
from feedline.formats.csv.column_types import AlwaysEmpty, Boolean, Number
from feedline.formats.csv.dialect import Fault
from feedline.formats.csv.doubts import escaped_row
from feedline.formats.csv.fields import raw_fields, unquote
from feedline.formats.csv.inference import quoted
from feedline.formats.csv.layout import MOST_CELLS, Layout
from feedline.formats.csv.parsing import Parser
from feedline.formats.csv.pyarrow_reader import read_with_arrow
from feedline.formats.csv.splitting import Records
from feedline.formats.csv.survey import Survey
from feedline.formats.line_index import ROWS, LineFile
from feedline.formats.lines import LF, PIECE_BYTES, Piece, Window
from feedline.stores.streams import Stream


class CsvFile(LineFile):
    def __init__(self, stream: Stream, layout: Layout, survey: Survey, parser: Parser) -> None:
        super().__init__(stream, layout.encoding, layout.dialect.max_line_bytes)
        self._layout, self._survey, self.parser = layout, survey, parser

    def cut(self, window: Window, size: int) -> Iterator[Piece]:
        return self._layout.pieces(window, size)

    def split(self, piece: Piece) -> Records:
        return Records(piece, self._layout.dialect)

    def index_kind(self) -> str:
        layout = self._layout
        return (
            f"csv 1 {PIECE_BYTES} {layout.encoding} {layout.dialect} {layout.skip} {layout.width}"
        )

    def decode(self, piece: Piece) -> Rows:
        parsed = self.parser.parse(piece, self._look_for_escapes)
        bad = {row: self._error(parsed.faults[row]) for row in sorted(parsed.faults)}
        return Rows(self._named(parsed.columns), parsed.size, bad)

    def _named(self, by_position: Mapping[int, Any]) -> dict[str, Any]:
        positions = self._layout.positions
        return {name: by_position[positions[name]] for name in self._survey.schema}

    def _look_for_escapes(self, piece: Piece) -> None:
        """The first escape may lie beyond the excerpts."""
        if self._survey.may_hide_escapes and (doubt := escaped_row(piece, self._layout)):
            self._survey.may_hide_escapes = False
            warn(doubt)

    def decode_together(self, pieces: Sequence[Piece]) -> Rows | None:
        """Parses pieces of files that share this `parser` in one call. None if a row is bad."""
        if any(piece.fault or not len(piece.data) for piece in pieces):
            return None
        ended = [p.data if p.data[-1] == LF else np.append(p.data, np.uint8(LF)) for p in pieces]
        whole = Piece.of(np.concatenate(ended))
        if whole.breaks * self._layout.width > MOST_CELLS:
            return None
        rows = self.decode(whole)
        return None if rows.bad else rows

    def sample(self, records: Records, row: int) -> Sample:
        """Reads one row field by field, in plain Python."""
        if row in records.faults:
            raise self._error(records.faults[row])
        dialect, width, line = self._layout.dialect, self._layout.width, int(records.lines[row])
        fields = raw_fields(records.text(row), dialect)
        if len(fields) > width or (len(fields) < width and not dialect.fill_short_rows):
            raise self._error(Fault("fields", line, None, records.text(row)[:40], len(fields)))
        values = {}
        for position, kind in sorted(self.parser.types.items()):
            text, marked = unquote(fields[position] if position < len(fields) else "", dialect)
            try:
                text.encode()
                value = kind.plain(text, marked)
            except UnicodeError:
                raise self._error(Fault("encoding", line, position)) from None
            except ValueError:
                raise self._error(Fault("value", line, position, text)) from None
            values[position] = None if value is None else np.array(value, kind.dtype)[()]
        return self._named(values)

    def plain_rows(self, block: int) -> Rows:
        piece, size = self.piece(block), int(self.entries[block, ROWS])
        if found := read_with_arrow(piece, self.parser, size):
            return Rows(self._named(found), size)
        records = Records(piece, self._layout.dialect)

        def attempt(row: int) -> Sample | BadSampleError:
            try:
                return self.sample(records, row)
            except BadSampleError as error:
                return error

        return collate(self._survey.schema, map(attempt, range(len(records))), len(records))

    def _error(self, fault: Fault) -> BadSampleError:
        if fault.column is None:
            return BadSampleError(self._row_cause(fault), self.stream.name, f"line {fault.line}")
        name = quoted(next(n for n, at in self._layout.positions.items() if at == fault.column))
        position = f"line {fault.line}, column {name}"
        return BadSampleError(self._field_cause(fault, name), self.stream.name, position)

    def _row_cause(self, fault: Fault) -> str:
        width, limit = self._layout.width, format_bytes(self._layout.dialect.max_line_bytes)
        if fault.kind == "long":
            return f"the row is longer than {limit}. Raise max_line_bytes"
        if fault.kind == "quote":
            return (
                "a quote is not closed. Close it, pass quote=None if quotes mean nothing here, "
                f"or raise max_line_bytes for rows over {limit}. If a backslash stands before it, "
                "pass escape="
            )
        cure = "Quote the fields that hold the delimiter, or pass delimiter= or header="
        if fault.text.startswith("#"):
            cure = 'Pass comment="#" to skip such lines'
        elif fault.count < width:
            cure = "Pass fill_short_rows=True if the last fields are just missing"
        return f"the row has {fault.count} field{'s' * (fault.count > 1)}, not {width}. {cure}"

    def _field_cause(self, fault: Fault, name: str) -> str:
        assert fault.column is not None
        kind, text = self.parser.types[fault.column], fault.text.strip()
        if fault.kind == "encoding":
            return f'it is not {self._layout.encoding}. Pass encoding=, such as "cp1252"'
        if isinstance(kind, AlwaysEmpty):
            return f"{quoted(text)} stands in a column without a name. Name it with names="
        if text in kind.nulls:
            cure = f'Pass types={{{name}: "{kind.dtype}?"}} for a masked column'
            return f"the value is missing. {cure}"
        cure = f'Pass types={{{name}: "string"}}, or add it to null_values'
        if isinstance(kind, Number) and replace(kind, guessed=False).takes(text):
            return f"{quoted(text)} would not stay the same as {kind.what}. {cure}"
        if isinstance(kind, Number) and replace(kind, dtype=np.dtype("f8")).takes(text):
            cure = f'Pass types={{{name}: "float64"}}'
        elif isinstance(kind, Number) and text.strip("+-0123456789., ") == "" and "," in text:
            cure = f'Pass decimal="." or decimal=",", or types={{{name}: "string"}}'
        elif not isinstance(kind, Number | Boolean) and text[:1].isdigit():
            cure = f'Pass day_first=, or types={{{name}: "string"}} or a pattern of strptime'
        return f"{quoted(text)} is not {kind.what}. {cure}"

"""The readers of CSV and of lines. They detect nothing, and do as their parameters say."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from feedline.compat.mlio.csv_schema import Types, all_names, selected
from feedline.compat.mlio.encodings import UCS_2, marked, python_name
from feedline.compat.mlio.errors import RecordTooLargeError, SchemaError
from feedline.compat.mlio.instances import SIZE, Instances, Part
from feedline.compat.mlio.params import CsvParams, DataReaderParams
from feedline.compat.mlio.reader import EngineReader, checked
from feedline.compat.mlio.stores import DataStore
from feedline.compat.mlio.tensors import DataType
from feedline.core.arguments import integer
from feedline.core.column_ops import objects
from feedline.core.errors import BadSampleError, FeedlineError, listing
from feedline.core.schema import TEXT, Schema
from feedline.core.text_decoding import as_utf8
from feedline.formats.csv.cutting import cut_rows
from feedline.formats.csv.dialect import MAX_LINE_BYTES, Dialect, Fault
from feedline.formats.csv.fields import fields_of
from feedline.formats.csv.parsing import Parser
from feedline.formats.csv.splitting import Records
from feedline.formats.lines import (
    PASS_BYTES,
    Piece,
    Window,
    file_window,
    plain_start,
    stream_window,
)
from feedline.stores.streams import FileStream

_SURVEYED_BYTES = 8 << 20
_MOST_FIELDS = 1 << 21
"""The limit for one piece. Each row takes the memory of a full-width one, however short it is."""


class _Text(Instances):
    dialect = Dialect(quote=None, skip="nothing")
    encoding: str | None = None
    width = 1

    def cut(self, store: int, preview: bool) -> Generator[Any, None, None]:
        stream, most_lines = self.stream(store, preview), max(1, _MOST_FIELDS // self.width)
        if not preview and (window := self._in_place(stream)):
            yield from cut_rows(window, self.dialect, PASS_BYTES, most_lines)
            return
        with stream.open(preview) as content:
            stored = marked(content.read) if self.encoding == UCS_2 else content.read
            read = as_utf8(stored, self.encoding, stream.name)
            yield from cut_rows(stream_window(read), self.dialect, most_lines=most_lines)

    def _in_place(self, stream: Any) -> Window | None:
        """Direct reads for a large local file of uncompressed UTF-8. None for any other stream."""
        if not isinstance(stream, FileStream) or stream.compression not in ("infer", "none"):
            return None
        if stream.file.remote or min(stream.file.size, self.dialect.max_line_bytes) < PASS_BYTES:
            return None
        start = plain_start(stream.file, self.encoding)
        return None if start is None else file_window(stream.file, start)

    def too_long(self, store: int, fault: Fault) -> RecordTooLargeError:
        return RecordTooLargeError(
            f"{self.dataset[store].id}, line {fault.line}: it has more than "
            f"{self.dialect.max_line_bytes:,} bytes. A CsvReader takes another max_line_length."
        )

    def finished(
        self, store: int, rows: Records, columns: dict[str, Any], faults: dict[int, Fault]
    ) -> Part:
        """A line that is too long ends the pass, and other faults make bad instances."""
        end = min((row for row in faults if faults[row].kind == "long"), default=len(rows))
        bad = {row: BadSampleError(self.words(faults[row])) for row in faults if row < end}
        columns[SIZE] = rows.ends - rows.starts
        if end == len(rows):
            return Part(columns, end, bad, store)
        columns = {name: values[:end] for name, values in columns.items()}
        return Part(columns, end, bad, store, self.too_long(store, faults[end]))

    def words(self, fault: Fault) -> str:
        return f"line {fault.line} is not valid {self.encoding or 'UTF-8'}"


class _Lines(_Text):
    value = TEXT

    def part(self, store: int, piece: Any) -> Part:
        rows = Records(piece, self.dialect)
        lines, faults = piece.data.tobytes().splitlines() or [b""], dict(rows.faults)
        for row, line in enumerate(lines):
            try:
                lines[row] = line.decode()
            except UnicodeDecodeError:
                faults.setdefault(row, Fault("encoding", piece.line + row))
        return self.finished(store, rows, {"value": objects(lines)}, faults)


class _Table(_Text):
    def __init__(self, dataset: Sequence[DataStore], params: CsvParams) -> None:
        super().__init__(dataset)
        self._params, self._types = params, Types(params)
        self.encoding = python_name(params.encoding) if params.encoding else None
        longest = params.max_line_length
        self.dialect = Dialect(
            params.delimiter,
            params.quote_char or None,
            params.comment_char or None,
            params.allow_quoted_new_lines,
            "empty" if params.skip_blank_lines else "nothing",
            max_line_bytes=(
                MAX_LINE_BYTES if longest is None else integer("max_line_length", longest, 1) - 1
            ),
        )
        if params.header_row_index is not None:
            integer("header_row_index", params.header_row_index)
        self._header: list[str] | None = None
        self._header_store = len(dataset)

    def _fields(self, store: int, rows: Records, row: int) -> list[str]:
        """The fields of a row that the schema depends on, so that any fault in it is an error."""
        fault, text = rows.faults.get(row), rows.text(row)
        if fault and fault.kind == "long":
            raise self.too_long(store, fault)
        if fault:
            raise SchemaError(f"{self.dataset[store].id}: {self.words(fault)}.")
        return fields_of(text, self.dialect)

    def cut(self, store: int, preview: bool) -> Generator[Any, None, None]:
        above = self._params.header_row_index
        if self._params.has_single_header and store > self._header_store:
            above = None
        with contextlib.closing(super().cut(store, preview)) as pieces:
            while above is not None and (piece := next(pieces, None)):
                rows = Records(piece, self.dialect)
                if above < len(rows):
                    self._take_header(store, rows, above)
                    if len((rest := piece.after(int(rows.nexts[above]))).data):
                        yield rest
                    break
                above -= len(rows)
            yield from pieces

    def _take_header(self, store: int, rows: Records, row: int) -> None:
        if not self._params.column_names:
            header, name = self._fields(store, rows, row), self.dataset[store].id
            if any("\ud800" <= letter <= "\udfff" for letter in rows.text(row)):
                words = super().words(Fault("encoding", int(rows.lines[row])))
                raise SchemaError(f"{name}: {words}. Set encoding.")
            if self._header not in (None, header):
                raise SchemaError(
                    f"{name} has the header {listing(header)}, and the first store has "
                    f"{listing(self._header or ())}. If only that has one, set has_single_header."
                )
            self._header = header
        self._header_store = min(store, self._header_store)

    def features(self) -> Schema | None:
        params, types, first = self._params, self._types, None
        self._header, self._header_store = None, len(self.dataset)
        with contextlib.closing(self.pieces(preview=True)) as pieces:
            for store, piece in pieces:
                if len(rows := Records(piece, self.dialect)):
                    first = self._fields(store, rows, 0)
                    break
            if first is None and self._header_store == len(self.dataset):
                return None
            self._names = all_names(params, self._header, len(first or ()))
            self.width = len(self._names)
            if first is not None and len(first) != self.width:
                fault = Fault("fields", int(rows.lines[0]), count=len(first))
                raise SchemaError(f"{self.dataset[store].id}: {self.words(fault)}.")
            self._chosen, given = selected(params, self._names), types.given(self._names)
            kinds = {
                n: given[n] or (types.inferred(first[n]) if first else DataType.STRING)
                for n in self._chosen
            }
            expected = self._expected_bytes()
            if whole := {n: kinds[n] for n in kinds if not given[n] and "INT" in kinds[n].name}:
                start = _start(itertools.chain([piece], (piece for _, piece in pieces)))
                widened = types.widened(whole, start, self.dialect, self.width, expected)
                kinds |= dict.fromkeys(widened, DataType.FLOAT64)
        chosen = {position: types.of(kind) for position, kind in kinds.items()}
        self._parser = Parser(self.dialect, self.width, chosen, expected)
        return {name: chosen[position].column for position, name in self._chosen.items()}

    def _expected_bytes(self) -> int:
        stream = self.stream(0, preview=True)
        return stream.file.size * len(self.dataset) if isinstance(stream, FileStream) else 0

    def part(self, store: int, piece: Any) -> Part:
        parsed = self._parser.parse(piece)
        columns = {name: parsed.columns[position] for position, name in self._chosen.items()}
        if not parsed.faults and (sizes := piece.line_sizes(parsed.size)) is not None:
            return Part(columns | {SIZE: sizes}, parsed.size, {}, store)
        return self.finished(store, Records(piece, self.dialect), columns, parsed.faults)

    def words(self, fault: Fault) -> str:
        line = f"line {fault.line}"
        if fault.kind == "fields":
            return f"{line} has {fault.count} fields, and there are {self.width} columns"
        if fault.kind == "quote":
            cure = "" if self.dialect.quoted_newlines else ", and allow_quoted_new_lines is off"
            return f"{line} has an unclosed quote{cure}"
        position = fault.column or 0
        place = f"{line}, column {self._chosen[position]!r}"
        if fault.kind == "encoding":
            return f"{place} does not fit the encoding, {self.encoding or 'UTF-8'}"
        what = self._parser.types[position].what
        return f"{place}: {fault.text[:60]!r} is not {what} (see column_types and nan_values)"


def _start(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """The pieces to infer types from. An error ends them, and is raised by the pass proper."""
    size = 0
    with contextlib.suppress(FeedlineError):
        while size < _SURVEYED_BYTES and (piece := next(pieces, None)):
            size += len(piece.data)
            yield piece


class CsvReader(EngineReader):
    def __init__(
        self, data_reader_params: DataReaderParams, csv_params: CsvParams | None = None
    ) -> None:
        params = checked(data_reader_params)
        super().__init__(params, _Table(params.dataset, copy.deepcopy(csv_params or CsvParams())))


class TextLineReader(EngineReader):
    def __init__(self, data_reader_params: DataReaderParams) -> None:
        params = checked(data_reader_params)
        super().__init__(params, _Lines(params.dataset))

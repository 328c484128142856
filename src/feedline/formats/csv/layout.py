"""Finding the delimiter and the header in a file's first rows."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from feedline.core.errors import DataError
from feedline.formats.csv.cutting import cut_rows
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.excerpt import Excerpt
from feedline.formats.csv.fields import fields_of, raw_fields
from feedline.formats.csv.header import (
    NOTE,
    is_header,
    is_value,
    is_word,
    may_skip_table,
    table_start,
    usual_width,
)
from feedline.formats.csv.options import Options
from feedline.formats.csv.splitting import Records, drop_rows
from feedline.formats.lines import PIECE_BYTES, Piece, Window

MOST_CELLS = 4 << 20
_ROWS = 100
_BYTES = 32 << 10


@dataclass(frozen=True)
class Layout:
    """Where a file's table starts: after `skip` rows. `header` is empty where there is none."""

    file: str
    encoding: str
    dialect: Dialect
    skip: int = 0
    header: tuple[str, ...] = ()
    header_line: int = 0
    width: int = 0
    first_sample: tuple[str, ...] = ()
    warning: str = ""
    positions: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """Where the data set's columns lie in this file."""

    def pieces(self, window: Window, size: int = PIECE_BYTES) -> Iterator[Piece]:
        """The rows below the header."""
        pieces = cut_rows(window, self.dialect, size, max(1, MOST_CELLS // max(1, self.width)))
        return drop_rows(pieces, self.dialect, self.skip)


def _rows(head: bytes, dialect: Dialect, more: int = 0) -> list[tuple[int, str]]:
    """The first rows' lines and text. A row with an unclosed quote ends with its first line."""
    size = _BYTES
    while True:
        records = Records(Piece.of(head[:size]), dialect)
        count = len(records) - (size < len(head))
        if count >= 20 + more or size >= len(head):
            break
        size *= 8
    rows = [(int(records.lines[n]), records.text(n)) for n in range(min(count, _ROWS + more))]
    return [
        (line, re.split("[\r\n]", text)[0] if n in records.faults else text)
        for n, (line, text) in enumerate(rows)
    ]


def _split_rows(head: bytes, dialect: Dialect) -> list[list[str]]:
    return [raw_fields(text, dialect) for _, text in _rows(head, dialect)]


def _score(head: bytes, dialect: Dialect) -> tuple[float, ...]:
    """How well the delimiter splits the rows. It is empty if they make no table.

    Rows of one width with quotes at the fields' edges count most, then fields that are values.
    Commas abound within values, so they lose a tie.
    """
    rows = _split_rows(head, dialect)
    if not (wide := [len(row) for row in rows if len(row) > 1]):
        return ()
    width = usual_width(wide)
    table = list(itertools.dropwhile(lambda row: len(row) < width, rows))
    fitting = [row for row in table if len(row) == width]
    if len(table) < len(rows):
        # The narrow rows above are titles, or else the header of one column whose values hold
        # the mark. Titles need a table below them, with names or a mix of words and values.
        named = all(is_word(field.strip('"')) for field in fitting[0] if field)
        mixed = width > 2 and any(map(is_word, table[0]))
        mostly_split = 2 * sum(len(row) > 1 for row in table) >= len(table)
        if not (len(table) > 1 and mostly_split and (named or mixed)):
            return ()
    fields = [field.strip() for row in fitting[:8] for field in row[:50]]
    stray = sum('"' in field and not field[0] == field[-1] == '"' for field in fields)
    values = sum(map(is_value, fields)) / len(fields)
    even = round(max(len(fitting), len(wide) / 2) / len(rows), 2) - stray / len(fields)
    return (even, values > 0, dialect.delimiter == "\t", values, width) if even > 0 else ()


def _find_delimiter(head: bytes, options: Options, name: str) -> str:
    if told := re.match(rb'"?sep=([ -~\t])"?[\r\n]', head):
        return told[1].decode()
    present = [mark for mark in ",;\t|" if mark.encode() in head[: 8 * _BYTES]]
    scores = {mark: _score(head, options.dialect(mark)) for mark in present}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    # There is one column, which must not be split.
    usual = "\t" if re.search(r"(?i)\.(tsv|tab)(\.\w+)?$", name) else ","
    return next((mark for mark in f"{usual};\t|" if mark not in present), usual)


def find_dialect(excerpt: Excerpt, options: Options) -> Dialect:
    """The options' dialect, completed from the file's start."""
    head = excerpt.head
    dialect = options.dialect(options.delimiter or _find_delimiter(head, options, excerpt.name))
    if options.comment is None and head.startswith(b"```"):  # Copied from Markdown.
        dialect = replace(dialect, comment="```")
    if options.quote == "auto" and dialect.delimiter == "\t" and b'"' in head[:_BYTES]:
        # Many tab-separated files know no quoting, and their text may start with a quote.
        rows = _split_rows(head, replace(dialect, quote=None))
        unclosed = any(f.startswith('"') and not f[1:].endswith('"') for row in rows for f in row)
        if unclosed and len(set(map(len, rows))) == 1:
            dialect = replace(dialect, quote=None)
    if options.trim is None and dialect.delimiter != " ":
        rows = _split_rows(head, replace(dialect, trim=True))
        starts = {field[0] for row in rows for field in row[1:] if field}
        dialect = replace(dialect, trim=starts - {dialect.quote} == {" "})
    return dialect


def find_layout(excerpt: Excerpt, dialect: Dialect, options: Options) -> Layout:
    """A file without rows has the width 0."""
    name, encoding = excerpt.name, excerpt.encoding
    number = options.header if isinstance(options.header, int) else 0
    lines = _rows(excerpt.head, dialect, number)
    rows = [fields_of(text, dialect) for _, text in lines]
    if not rows:
        return Layout(name, encoding, dialect)
    if number >= len(rows):
        raise DataError(f"{name} has {len(rows)} rows, so header={number} is past its end.")
    headed, sure = options.header is not None, True
    if options.header == "auto":
        nulls = {word for word in options.null_values if is_word(word)}
        seen = [["NA" if field.strip() in nulls else field for field in row] for row in rows]
        number = table_start(seen)
        headed, sure = is_header(seen[number], seen[number + 1 :], options.names)
    line, text = lines[number]
    if headed:
        _require_sound_header(text, encoding, dialect, f"{name}, line {line}")
    header = [field.strip() for field in rows[number]] if headed else []
    if header and NOTE.match(header[0]) and len(header) > 1:
        header[0] = header[0][2:]
    skip, below = number + headed, rows[number + headed :]
    width = len(header) or usual_width([len(row) for row in below])
    if header and below and all(len(row) == width + 1 and not row[-1].strip() for row in below):
        header, width = [*header, ""], width + 1
    warning = ""
    if not sure:
        taken, other = ("the header", "a sample") if headed else ("a sample", "a header")
        warning = (
            f"{name}, line {line}: {text[:40]!r} is read as {taken}, and may be {other}. "
            + (f"Pass header={number}" if number else "Pass header=True")
            + " or header=False."
        )
    if options.header == "auto" and may_skip_table(rows[:number], below, width):
        warning = (
            f"{name}: line {line} is taken for the header, and the rows above it are skipped. "
            f"Pass header={number}, or another row."
        )
    first = tuple(below[0]) if below else ()
    return Layout(name, encoding, dialect, skip, tuple(header), line, width, first, warning)


def _require_sound_header(text: str, encoding: str, dialect: Dialect, place: str) -> None:
    fault = Records(Piece.of(text.encode(errors="replace")), dialect).faults.get(0)
    if fault and fault.kind == "long":
        raise DataError(f"{place}: the header is too long. Raise max_line_bytes.")
    if fault:
        raise DataError(
            f"{place}: the header has a quote that is never closed. Close it, or pass quote=None "
            "or escape=."
        )
    if re.search("[\udc80-\udcff]", text):
        raise DataError(f"{place}: the header is not {encoding}. Pass encoding=.")

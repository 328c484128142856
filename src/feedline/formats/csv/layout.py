"""Finding the delimiter and the header in a file's first rows."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from feedline.core.errors import DataError
from feedline.formats.csv.cutting import Piece
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.fields import fields_of, raw_fields
from feedline.formats.csv.header import (
    NOTE,
    first_of_table,
    is_header,
    is_value,
    is_word,
    may_skip_table,
    usual_width,
)
from feedline.formats.csv.options import Options
from feedline.formats.csv.splitting import Records

_ROWS = 100
_BYTES = 32 << 10


@dataclass(frozen=True)
class Layout:
    """The first `skip` rows are no samples. `header` is empty where there is none."""

    encoding: str
    dialect: Dialect
    skip: int
    header: tuple[str, ...]
    header_line: int
    width: int
    first: tuple[str, ...] = ()
    """The first sample."""
    doubt: str = ""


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


def _score(head: bytes, dialect: Dialect) -> tuple[float, ...]:
    """Even rows count most. Then whether quotes stand at the fields' edges, then the numbers."""
    rows = [raw_fields(text, dialect) for _, text in _rows(head, dialect)]
    widths = [len(row) for row in rows]
    wide = [width for width in widths if width > 1]
    if not wide:
        return (0,)
    width = usual_width(wide)
    table = widths[next(n for n, own in enumerate(widths) if own >= width) :]
    fitting = [row for row in rows if len(row) == width]
    titled = len(table) < len(widths)
    # Below a header of one name, the marks within values are no delimiters.
    if titled and (len(table) < 2 or not all(is_word(f.strip('"')) for f in fitting[0] if f)):
        first = rows[len(widths) - len(table)]
        if len(table) < 2 or (width == 2 or not any(map(is_word, first))):
            return (0,)
    if 2 * sum(own > 1 for own in table) < len(table) and titled:
        return (0,)
    fields = [field.strip() for row in fitting[:8] for field in row[:50]]
    stray = sum('"' in field and not field[0] == field[-1] == '"' for field in fields)
    values = sum(map(is_value, fields)) / len(fields)
    even = max(len(fitting), len(wide) / 2) / len(widths)
    return (
        round(even, 2) - stray / len(fields),
        values > 0,
        dialect.delimiter == "\t",
        values,
        width,
    )


def find_dialect(head: bytes, options: Options, name: str) -> Dialect:
    delimiter = options.delimiter
    if delimiter is None and (told := re.match(rb'"?sep=([ -~\t])"?[\r\n]', head)):
        delimiter = told[1].decode()
    if delimiter is None:
        usual = "\t" if re.search(r"(?i)\.(tsv|tab)(\.\w+)?$", name) else ","
        start = head[: 8 * _BYTES]
        present = [mark for mark in (",", ";", "\t", "|") if mark.encode() in start]
        scores = {mark: _score(head, options.dialect(mark)) for mark in present}
        # Commas abound within values, so they lose a tie of the rows.
        ranks = {
            mark: (*s[:2], mark == usual != ",", *s[2:]) for mark, s in scores.items() if s[0] > 0
        }
        delimiter = max(ranks, key=ranks.__getitem__, default=None)
        delimiter = delimiter or next(
            (m for m in (usual, ";", "\t", "|") if m not in present), usual
        )
    dialect = options.dialect(delimiter)
    if options.comment is None and head.startswith(b"```"):  # Copied from Markdown.
        dialect = replace(dialect, comment="```")
    if options.quote == "auto" and delimiter == "\t" and b'"' in head[:_BYTES]:
        # Many tab-separated files know no quoting, and their text may start with a quote.
        unquoted = replace(dialect, quote=None)
        rows = [raw_fields(text, unquoted) for _, text in _rows(head, unquoted)]
        opened = [f for row in rows for f in row if f.startswith('"')]
        if len(set(map(len, rows))) == 1 and any(f == '"' or f[-1] != '"' for f in opened):
            dialect = unquoted
    if options.trim is None and delimiter != " ":
        trimmed = replace(dialect, trim=True)
        rows = [raw_fields(text, trimmed) for _, text in _rows(head, trimmed)]
        bare = [[f for f in row[1:] if f and f[0] != dialect.quote] for row in rows]
        padded = [field[0] == " " for row in rows for field in row[1:] if field]
        if any(padded) and all(field[0] == " " for row in bare for field in row):
            dialect = trimmed
    return dialect


def find_layout(
    head: bytes, encoding: str, dialect: Dialect, options: Options, name: str
) -> Layout:
    """`head` is the file's start as UTF-8. A file without rows has the width 0."""
    number = options.header if isinstance(options.header, int) else 0
    lines = _rows(head, dialect, number)
    rows = [fields_of(text, dialect) for _, text in lines]
    if not rows:
        return Layout(encoding, dialect, 0, (), 0, 0)
    if number >= len(rows):
        raise DataError(f"{name} has {len(rows)} rows, so header={number} is past its end.")
    headed, sure = options.header is not None, True
    if options.header == "auto":
        nulls = {word for word in options.null_values if is_word(word)}
        seen = [["NA" if field.strip() in nulls else field for field in row] for row in rows]
        number = first_of_table(seen)
        headed, sure = is_header(seen[number], seen[number + 1 :], options.names)
    line, text = lines[number]
    if headed and 0 in (faults := Records(Piece.of(text.encode(errors="replace")), dialect).faults):
        cure = (
            "Raise max_line_bytes" if faults[0].kind == "long" else "Close it, or pass quote=None"
        )
        cause = "is too long" if faults[0].kind == "long" else "has a quote that is never closed"
        raise DataError(f"{name}, line {line}: the header {cause}. {cure}.")
    if headed and re.search("[\udc80-\udcff]", text):
        raise DataError(f"{name}, line {line}: the header is not {encoding}. Pass encoding=.")
    header = [field.strip() for field in rows[number]] if headed else []
    if header and NOTE.match(header[0]) and len(header) > 1:
        header[0] = header[0][2:]
    below = rows[number + headed :]
    width = len(header) or usual_width([len(row) for row in below])
    if header and below and all(len(row) == width + 1 and not row[-1].strip() for row in below):
        header, width = [*header, ""], width + 1
    doubt = ""
    if not sure:
        taken, other = ("the header", "a sample") if headed else ("a sample", "a header")
        doubt = (
            f"{name}, line {line}: {text[:40]!r} is read as {taken}, and may be {other}. "
            + (f"Pass header={number}" if number else "Pass header=True")
            + " or header=False."
        )
    if options.header == "auto" and may_skip_table(rows[:number], below, width):
        doubt = (
            f"{name}: line {line} is taken for the header, and the rows above it are skipped. "
            f"Pass header={number}, or another row."
        )
    first = tuple(below[0]) if below else ()
    return Layout(encoding, dialect, number + headed, tuple(header), line, width, first, doubt)

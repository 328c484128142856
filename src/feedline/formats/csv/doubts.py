"""The one warning that lists what could also have been read in another way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from feedline.core.arguments import printable
from feedline.core.errors import warn
from feedline.core.text_decoding import foreign_word
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.excerpt import Excerpt
from feedline.formats.csv.fields import has_stray_quote, raw_fields
from feedline.formats.csv.inference import ESCAPE_CURE
from feedline.formats.csv.layout import Layout
from feedline.formats.csv.options import Options
from feedline.formats.csv.quotes import has_escapes, matches
from feedline.formats.csv.splitting import Records
from feedline.formats.lines import Piece

_TOTAL = re.compile(r'"?(grand )?(totals?|sum|summe|gesamt)\b', re.I)
_MOST_LINES = 5
_MOST_TRIED = 200


def warn_about(
    first: Excerpt,
    files: Sequence[tuple[Excerpt, Layout]],
    options: Options,
    escaped: str,
    in_columns: Sequence[str],
) -> None:
    """`escaped` is what `first_escape` found, and `in_columns` has the doubts about the types."""
    layout = next(layout for excerpt, layout in files if excerpt is first)
    lines = [] if options.encoding else [_foreign_letters(first)]
    lines += [escaped, layout.warning, _total_row(first, layout.dialect)]
    if options.skip_blank_rows is None:
        lines += [_blank_row(*file) for file in files]
    lines = [*filter(None, lines), *(f"{first.name}, {doubt}" for doubt in in_columns)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"{len(lines) - _MOST_LINES} more warnings are left out."]
    if lines:
        warn("\n".join(lines))


def _foreign_letters(excerpt: Excerpt) -> str:
    if excerpt.encoding.startswith("utf"):
        return ""
    if not (word := foreign_word(excerpt.head[: 1 << 20].decode(errors="ignore"))):
        return ""
    return (
        f"{excerpt.name}: it is not UTF-8, and as {excerpt.encoding} it holds {word[:20]!r}. "
        "Pass encoding=."
    )


def _total_row(excerpt: Excerpt, dialect: Dialect) -> str:
    end = excerpt.head if excerpt.whole else b"".join(excerpt.blocks[-1:])
    rows = Records(Piece.of(end[-4096:]), replace(dialect, quote=None))
    last = [rows.text(row) for row in range(max(0, len(rows) - 20), len(rows))]
    found = _TOTAL.match(last[-1]) if len(last) > 2 else None
    if not found or any(map(_TOTAL.match, last[1:-1])) or not re.search(r"\d", last[-1]):
        return ""
    return (
        f"{excerpt.name}: the last row looks like a total, and is read as a sample. "
        f"Pass comment={found[0]!r} to skip it."
    )


def _blank_row(excerpt: Excerpt, layout: Layout) -> str:
    """Bare delimiters above a sample are a spreadsheet's spacing, or a row of missing values."""
    bare = layout.dialect.delimiter.encode() * (layout.width - 1)
    for part in (excerpt.head, *excerpt.blocks):
        end = b"\n" if b"\n" in part else b"\r"
        if not bare or not (part.startswith(bare) or end + bare in part):
            continue
        piece = Piece.of(part)
        kept, rows = (Records(piece, replace(layout.dialect, skip=s)) for s in ("blank", "empty"))
        start = layout.header_line if part is excerpt.head else 0
        inside = (rows.lines > start) & (rows.lines < kept.lines.max(initial=0))
        for row in np.flatnonzero(inside & ~np.isin(rows.lines, kept.lines)).tolist():
            if rows.text(row).encode() == bare:
                place = f"line {rows.lines[row]}" if part is excerpt.head else "further down"
                return (
                    f"{excerpt.name}, {place}: a row without any value is skipped, so later "
                    "samples move up. Pass skip_blank_rows=False to keep such rows, or "
                    "skip_blank_rows=True."
                )
    return ""


def first_escape(files: Sequence[tuple[Excerpt, Layout]]) -> str:
    """A warning about the first row that needs `escape=`, or ""."""
    for excerpt, layout in files:
        for number, part in enumerate((excerpt.head_lines, *excerpt.blocks)):
            if b"\\" not in part:
                continue
            # Escaped delimiters in most rows make the header look like a title.
            first = re.split(b"[\r\n]", excerpt.head, maxsplit=1)[0].decode(errors="replace")
            top = len(raw_fields(first, layout.dialect))
            for width in {layout.width, top if top > 1 else layout.width}:
                if doubt := escaped_row(Piece.of(part), replace(layout, width=width), not number):
                    return doubt
    return ""


def escaped_row(piece: Piece, layout: Layout, numbered: bool = True) -> str:
    """A warning about a row that is well formed only if backslashes escape, or "".

    A Windows path that ends in one is the other way round.
    """
    plain, data = layout.dialect, piece.data
    if "\\" in f"{plain.delimiter}{plain.quote}":
        return ""
    if not has_escapes(data, escaping := replace(plain, escape="\\")):
        return ""
    after = np.flatnonzero(data == ord("\\")) + 1
    signs = ['"', "\n", "\r", plain.delimiter, plain.quote or '"']
    after = after[np.any([matches(data, after, sign) for sign in signs], axis=0)]
    if not len(after) or not len(rows := Records(piece, escaping)):
        return ""
    owners = np.unique(np.searchsorted(rows.starts, after, "right") - 1)
    for row in owners[owners >= 0][:_MOST_TRIED].tolist():
        text = rows.text(row)
        width = _width(text, escaping)
        if row in rows.faults or width != layout.width:
            continue
        parts = Records(Piece.of(data[rows.starts[row] : rows.ends[row]]), plain)
        if parts.faults or any(_width(parts.text(n), plain) != width for n in range(len(parts))):
            shown = printable(" ".join(text[max(0, text.find("\\") - 20) :][:60].split()))
            place = f"line {rows.lines[row]}" if numbered else "further down"
            return (
                f"{layout.file}, {place}: the backslashes in {shown} look like escapes, and are "
                f"read as text. {ESCAPE_CURE}"
            )
    return ""


def _width(row: str, dialect: Dialect) -> int:
    """The number of fields, or 0 if a quote is out of place."""
    fields = raw_fields(row, dialect)
    return 0 if any(has_stray_quote(field, dialect) for field in fields) else len(fields)

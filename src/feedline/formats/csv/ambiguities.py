"""The one warning that lists what could also have been read in another way."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from feedline.core.errors import FeedlineWarning
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.excerpt import Excerpt
from feedline.formats.csv.inference import quoted
from feedline.formats.csv.layout import Layout
from feedline.formats.csv.options import Options
from feedline.formats.csv.splitting import Records
from feedline.formats.lines import Piece

_TOTAL = re.compile(r'"?(grand )?(totals?|sum|summe|gesamt)\b', re.I)
_WESTERN = re.compile(
    r"[a-zA-Z][\xc0-\xff]+[a-zA-Z]?|[\xc0-\xff]+[a-zA-Z]|[àé]|"
    r"[a-zA-Z]?[\xa0°µ£€©®™²³§±½…\u2013\u2014\u2018-\u201e]+[a-zA-Z]?"
)
"""Accented letters within words, and common signs."""
_MOST_LINES = 5


def warn(
    first: Excerpt,
    excerpts: Sequence[Excerpt],
    layouts: Mapping[str, Layout],
    text_columns: Mapping[str, str],
    options: Options,
    others: Sequence[str],
) -> None:
    """`text_columns` has the reason for each column that stays text although it may not be."""
    layout = layouts[first.name]
    lines = [] if options.encoding else [_foreign_letters(first)]
    lines += [*others, layout.warning, _total_row(first, layout.dialect)]
    if options.skip_blank_rows is None:
        lines += [_blank_row(excerpt, layouts[excerpt.name]) for excerpt in excerpts]
    for name, reason in text_columns.items():
        lines.append(f"{first.name}, column {quoted(name)} stays text: {reason}.")
    lines = list(filter(None, lines))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"{len(lines) - _MOST_LINES} more warnings are left out."]
    if lines:
        warnings.warn("\n".join(lines), FeedlineWarning, stacklevel=3)


def _foreign_letters(excerpt: Excerpt) -> str:
    if excerpt.encoding.startswith("utf"):
        return ""
    text = excerpt.head[: 1 << 20].decode(errors="ignore")
    words = re.findall(r"[a-zA-Z]?[^\x00-\x7f]+[a-zA-Z]?", text)
    odd = [word for word in words if not _WESTERN.fullmatch(word)]
    if 2 * len(odd) <= len(words):
        return ""
    return (
        f"{excerpt.name}: it is not UTF-8, and as {excerpt.encoding} it holds {odd[0][:20]!r}. "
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
        if not bare or (b"\n" if b"\n" in part else b"\r") + bare not in part:
            continue
        piece = Piece.of(part)
        kept, rows = (Records(piece, replace(layout.dialect, skip=s)) for s in ("blank", "empty"))
        start = layout.header_line if part is excerpt.head else piece.line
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

"""Warnings about rows that may or may not be samples. Each is empty if there is no doubt."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from feedline.formats.csv.cutting import Piece
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.layout import Layout
from feedline.formats.csv.splitting import Records

_TOTAL = re.compile(r'"?(grand )?(totals?|sum|summe|gesamt)\b', re.I)


def total_row(name: str, end: bytes, dialect: Dialect) -> str:
    rows = Records(Piece.of(end[-4096:]), replace(dialect, quote=None))
    last = [rows.text(row) for row in range(max(0, len(rows) - 20), len(rows))]
    found = _TOTAL.match(last[-1]) if len(last) > 2 else None
    if not found or any(map(_TOTAL.match, last[1:-1])) or not re.search(r"\d", last[-1]):
        return ""
    return (
        f"{name}: the last row looks like a total, and is read as a sample. "
        f"Pass comment={found[0]!r} to skip it."
    )


def blank_row(name: str, head: bytes, blocks: Sequence[bytes], layout: Layout) -> str:
    """Bare delimiters above a sample are a spreadsheet's spacing, or a row of missing values."""
    bare = layout.dialect.delimiter.encode() * (layout.width - 1)
    for part in (head, *blocks):
        if not bare or (b"\n" if b"\n" in part else b"\r") + bare not in part:
            continue
        piece = Piece.of(part)
        kept, rows = (Records(piece, replace(layout.dialect, skip=s)) for s in ("blank", "empty"))
        start = layout.header_line if part is head else piece.line
        inside = (rows.lines > start) & (rows.lines < kept.lines.max(initial=0))
        for row in np.flatnonzero(inside & ~np.isin(rows.lines, kept.lines)).tolist():
            if rows.text(row).encode() == bare:
                place = f"line {rows.lines[row]}" if part is head else "further down"
                return (
                    f"{name}, {place}: a row without any value is skipped, so later samples move "
                    "up. Pass skip_blank_rows=False to keep such rows, or skip_blank_rows=True."
                )
    return ""

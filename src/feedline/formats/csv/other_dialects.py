"""Signs of a dialect that is read only on request: backslashes, `\\N`, and single quotes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from feedline.core.arguments import printable
from feedline.formats.csv.column_types import Text, Type
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.excerpt import Excerpt
from feedline.formats.csv.fields import has_stray_quote, mask, raw_fields
from feedline.formats.csv.inference import ColumnSample, quoted
from feedline.formats.csv.layout import Layout
from feedline.formats.csv.options import Options
from feedline.formats.csv.quotes import has_escapes, matches
from feedline.formats.csv.splitting import Records
from feedline.formats.lines import Piece, whole_lines

_MOST_TRIED = 200
_CURE = r'Pass escape="\\", or escape=None.'
_NULL = r"\N"
_SINGLY_QUOTED = re.compile(r"'.*'", re.S)


def escapes(excerpts: Sequence[Excerpt], layouts: Mapping[str, Layout]) -> str:
    """A warning about the first row that needs `escape=`, or ""."""
    for excerpt in excerpts:
        for number, part in enumerate((excerpt.head, *excerpt.blocks)):
            if b"\\" not in part:
                continue
            lines = part if excerpt.whole else whole_lines(part)
            piece = Piece.of(lines.partition(b"\n")[2] if number else lines)
            layout = layouts[excerpt.name]
            # Escaped delimiters in most rows make the header look like a title.
            first = re.split(b"[\r\n]", excerpt.head, maxsplit=1)[0].decode(errors="replace")
            top = len(raw_fields(first, layout.dialect))
            for width in {layout.width, top if top > 1 else layout.width}:
                if doubt := escaped_row(
                    piece, replace(layout, width=width), excerpt.name, not number
                ):
                    return doubt
    return ""


def escaped_row(piece: Piece, layout: Layout, name: str, numbered: bool = True) -> str:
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
                f"{name}, {place}: the backslashes in {shown} look like escapes, and are read "
                f"as text. {_CURE}"
            )
    return ""


def _width(row: str, dialect: Dialect) -> int:
    """The number of fields, or 0 if a quote is out of place."""
    fields = raw_fields(row, dialect)
    return 0 if any(has_stray_quote(field, dialect) for field in fields) else len(fields)


def in_text(
    samples: Mapping[str, ColumnSample], types: Mapping[str, Type], options: Options, file: str
) -> Iterator[str]:
    """Warnings about text columns that keep another dialect's marks."""
    import pyarrow.compute as pc

    for name, kind in types.items():
        if not isinstance(kind, Text) or options.type_of(name):
            continue
        sample, place = samples[name], f"{file}, column {quoted(name)}"
        kept = _NULL in sample.null_words - kind.nulls - kind.bare_nulls
        kept = kept and bool((mask(pc.equal(sample.strings, _NULL)) & ~sample.quoted).any())
        if kept and options.escape == "auto":
            yield f"{place}: {_NULL} is how databases write NULL, and is read as text. {_CURE}"
        if options.quote == "auto" and sample.all_match(_SINGLY_QUOTED) and not sample.quoted.any():
            yield f"""{place}: {sample.example()} keeps its single quotes. Pass quote="'" or '"'."""

"""Learning the layout of a data set's files and the types of its columns, from excerpts."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from feedline.core.errors import DataError, UsageError, listing
from feedline.core.schema import choose
from feedline.formats.csv import ambiguities, other_dialects
from feedline.formats.csv.column_types import AlwaysEmpty, Number, Text, Type
from feedline.formats.csv.excerpt import Excerpt, tables_of
from feedline.formats.csv.fields import fields_of, raw_fields, texts
from feedline.formats.csv.inference import NULLS, ColumnSample, TypeInference
from feedline.formats.csv.layout import Layout, find_dialect, find_layout
from feedline.formats.csv.options import Options

_LINE = re.compile(rb"[^\r\n]+[\r\n]")


def _names(layout: Layout) -> list[str]:
    """A column without a name has its position, and a repeated name gets _1, _2 and so on."""
    names: dict[str, None] = {}
    given, repeats = set(layout.header), dict[str, int]()
    for position, own in enumerate(layout.header or [""] * layout.width):
        name = base = own or str(position)
        while name in names or (name != own and name in given):
            repeats[base] = repeats.get(base, 0) + 1
            name = f"{base}_{repeats[base]}"
        names[name] = None
    return list(names)


class Survey:
    """What all files of a data set share. `everything` says that each file has an excerpt.

    `types` has the wanted columns. `unused` has the nameless, empty last column that a delimiter
    at the end of each line makes.
    """

    def __init__(
        self,
        excerpts: Sequence[Excerpt],
        everything: bool,
        columns: Sequence[str] | None,
        options: Options,
    ) -> None:
        self.options = options
        for first in excerpts:
            self.dialect = find_dialect(first.head, options, first.name)
            self._first = find_layout(first.head, first.encoding, self.dialect, options, first.name)
            if self._first.width:
                break
        else:
            raise DataError(f"{excerpts[0].name} is empty. Export or copy it again.")
        top = _LINE.match(first.head)
        plain = top and tuple(fields_of(top[0].decode(errors="replace").rstrip(), self.dialect))
        self._top = top[0] if top and plain == self._first.header else b""
        """The header's line, if that is the first and needs no cleaning."""
        self._first_name, self.names = first.name, options.names or _names(self._first)
        if len(self.names) != self._first.width:
            raise UsageError(
                f"{first.name} has {self._first.width} columns, and names has {len(self.names)}."
            )
        choose(
            self.names, list(options.types) if isinstance(options.types, dict) else [], first.name
        )
        wanted = choose(self.names, columns, first.name)
        self._wanted = None if columns is None else wanted
        layouts = [self._first if each is first else self.layout_of(each) for each in excerpts]
        self.layouts = {each.name: layout for each, layout in zip(excerpts, layouts, strict=True)}
        whole = everything and all(each.whole for each in excerpts)
        samples, rows = self._sample_columns(excerpts, layouts, wanted)
        last = self.names[-1]
        nameless = self._first.header[-1:] == ("",) and not (columns or options.names)
        empty = nameless and samples[last].null_words == {""} and not samples[last].shapes
        self.unused = [last] if empty and len(wanted) > 1 else []
        samples = {name: own for name, own in samples.items() if name not in self.unused}
        inferred = TypeInference(samples, options, self.dialect.delimiter, whole)
        self.types: dict[str, Type] = inferred.types
        self.sample_bytes = sum(
            64 + samples[name].mean_bytes if isinstance(kind, Text) else kind.dtype.itemsize
            for name, kind in self.types.items()
        )
        self.details = self._details(first, "all rows" if whole else f"{rows:,} rows")
        escaped = options.escape == "auto" and other_dialects.escapes(excerpts, self.layouts)
        self.may_hide_escapes = options.escape == "auto" and not (whole or escaped)
        others = [escaped or "", *other_dialects.in_text(samples, self.types, options, first.name)]
        ambiguities.warn(first, excerpts, self.layouts, inferred.doubts, options, others)

    def layout_of(self, excerpt: Excerpt) -> Layout:
        """A later file's layout. It may have its own encoding, title and order of columns."""
        first, options = self._first, self.options
        if self._is_like_first(excerpt):
            return replace(first, encoding=excerpt.encoding)
        if not first.skip:
            options = replace(options, header=None)
        layout = find_layout(excerpt.head, excerpt.encoding, self.dialect, options, excerpt.name)
        if layout.header != first.header and options.header == "auto" and layout.width:
            told = replace(options, header=max(0, first.skip - 1))
            if not layout.header and first.header and first.header[0] in layout.first_sample:
                return find_layout(excerpt.head, excerpt.encoding, self.dialect, told, excerpt.name)
            if layout.width != first.width:
                own = find_dialect(excerpt.head, options, excerpt.name)
                other = find_layout(excerpt.head, excerpt.encoding, own, options, excerpt.name)
                layout = other if other.header == first.header else layout
        layout = layout if layout.header else replace(layout, width=first.width)
        self.positions(layout, excerpt.name)
        return layout

    def _is_like_first(self, excerpt: Excerpt) -> bool:
        """Whether it starts with the first file's header, or like it with none, and a whole row."""
        first = self._first
        if first.skip != bool(self._top) or not excerpt.head.startswith(self._top):
            return False
        row = _LINE.match(excerpt.head, len(self._top))
        text = row[0].decode(errors="replace") if row else ""
        return bool(row) and len(raw_fields(text, first.dialect)) == first.width

    def positions(self, layout: Layout, file: str) -> dict[str, int]:
        """Each column's position in this file. Raises if the file has other columns."""
        if not layout.header or layout.header == self._first.header:
            return {name: position for position, name in enumerate(self.names)}
        own = {name: position for position, name in enumerate(_names(layout))}
        if self.options.names:
            raise DataError(
                f"{file} and {self._first_name} have different headers. Leave out names=."
            )
        cure = "Choose the columns that all files share with columns=."
        if absent := [repr(name) for name in self._wanted or self.names if name not in own]:
            raise DataError(
                f"{file} lacks the column {listing(absent)}, which {self._first_name} has. {cure}"
            )
        if not self._wanted and (extra := [repr(name) for name in own if name not in self.names]):
            raise DataError(
                f"{self._first_name} lacks the column {listing(extra)}, which {file} has. {cure}"
            )
        return own

    def types_in(self, layout: Layout, file: str) -> dict[int, Type]:
        positions = self.positions(layout, file)
        kinds = self.types | dict.fromkeys(self.unused, AlwaysEmpty())
        return {positions[name]: kind for name, kind in kinds.items()}

    def _sample_columns(
        self, excerpts: Sequence[Excerpt], layouts: Sequence[Layout], wanted: list[str]
    ) -> tuple[dict[str, ColumnSample], int]:
        """The fields of each wanted column in all sound rows, and the number of those rows."""
        import pyarrow as pa

        parts, quotes, lines, files = [pa.array([], pa.string())], [], [], []
        for number, (excerpt, layout) in enumerate(zip(excerpts, layouts, strict=True)):
            positions = self.positions(layout, excerpt.name)
            chosen = np.array([positions[name] for name in wanted])
            ascending, back = np.sort(chosen), np.argsort(np.argsort(chosen))
            for table, known in tables_of(excerpt, layout):
                good = np.delete(np.arange(len(table.lines)), list(table.faults))
                starts, ends = (
                    e[np.ix_(good, ascending)].ravel() for e in (table.starts, table.ends)
                )
                strings, marks, _ = texts(table.data, starts, ends, layout.dialect)
                if (ascending != chosen).any():
                    order = (np.arange(len(good))[:, None] * len(wanted) + back).ravel()
                    strings, marks = strings.take(order), marks[order]
                parts.append(strings)
                quotes.append(marks)
                lines.append(table.lines[good] * known)
                files.append(np.full(len(good), number))
        fields, marks = pa.concat_arrays(parts), np.concatenate([np.zeros(0, bool), *quotes])

        def place(row: int) -> str:
            line, name = np.concatenate(lines)[row], excerpts[np.concatenate(files)[row]].name
            where = f"line {line}" if line else "further down"
            return where if len(excerpts) == 1 else f"{name}, {where}"

        see = functools.partial(ColumnSample, nulls=NULLS | self.options.null_values, place=place)
        step = len(wanted)
        columns = {
            name: see(fields.take(np.arange(n, len(fields), step)), marks[n::step])
            for n, name in enumerate(wanted)
        }
        return columns, len(fields) // step

    def _details(self, first: Excerpt, basis: str) -> dict[str, str]:
        layout, dialect = self._first, self.dialect
        marks = {kind.decimal for kind in self.types.values() if isinstance(kind, Number)}
        above = layout.skip - bool(layout.header)
        found = {
            "delimiter": repr(dialect.delimiter) + ", padded with spaces" * dialect.trim,
            "quote": repr(dialect.quote) if dialect.quote else "none",
            "escape": dialect.escape or "",
            "encoding": layout.encoding,
            "compression": first.compression * (first.compression != "none"),
            "header": f"line {layout.header_line}" if layout.header else "none",
            "skipped": f"{above} row{'s' * (above > 1)} above the table" * bool(above),
            "decimal mark": " and ".join(map(repr, sorted(marks))),
            "dates": listing(sorted({getattr(k, "order", "") for k in self.types.values()} - {""})),
            "types from": basis,
        }
        return {name: text for name, text in found.items() if text}

"""Learning the layout of a data set's files and the types of its columns, from excerpts."""

from __future__ import annotations

import functools
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from feedline.core.errors import DataError, UsageError, listing
from feedline.core.schema import choose
from feedline.formats.csv import doubts
from feedline.formats.csv.column_types import Number, Text
from feedline.formats.csv.excerpt import Excerpt
from feedline.formats.csv.fields import fields_of, raw_fields, texts
from feedline.formats.csv.inference import NULLS, ColumnSample, TypeInference
from feedline.formats.csv.layout import Layout, find_dialect, find_layout
from feedline.formats.csv.options import Options
from feedline.formats.csv.splitting import Table, split
from feedline.formats.lines import stream_window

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


def _tables(excerpt: Excerpt, layout: Layout) -> Iterator[tuple[Table, bool]]:
    """The excerpt's rows, and whether their line numbers are known."""
    dialect, width, blocks = layout.dialect, layout.width, excerpt.blocks
    for piece in layout.pieces(stream_window(io.BytesIO(excerpt.head_lines).read)):
        yield split(piece, dialect, width), True
        if not excerpt.whole and piece.fault:  # The head ended within quotes.
            break
    quote = (dialect.quote or "").encode()
    if not quote or not any(quote in block for block in blocks):
        blocks = [b"".join(blocks)]
    for block in blocks:
        # A block may start within quotes. Then its rows are whole after a line with a quote.
        starts = [0, *(m.end() for m in re.finditer(re.escape(quote) + b".*[\r\n]", block[:4096]))]
        for start in starts[:4]:
            pieces = replace(layout, skip=0).pieces(stream_window(io.BytesIO(block[start:]).read))
            sound = itertools.takewhile(lambda piece: not piece.fault, pieces)
            tables = [split(piece, dialect, width) for piece in sound]
            if len(blocks) == 1 or not any(table.faults for table in tables):
                yield from ((table, False) for table in tables)
                break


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
        beside: Sequence[str] = (),
    ) -> None:
        """Columns `beside` the wanted ones help to settle null words and decimal marks."""
        self.options = options
        for first in excerpts:
            if (layout := find_layout(first, find_dialect(first, options), options)).width:
                break
        else:
            raise DataError(f"{excerpts[0].name} is empty. Export or copy it again.")
        top = _LINE.match(first.head)
        plain = top and tuple(fields_of(top[0].decode(errors="replace").rstrip(), layout.dialect))
        self._top = top[0] if top and plain == layout.header else b""
        """The header's line, if that is the first and needs no cleaning."""
        names = options.names or _names(layout)
        if len(names) != layout.width:
            raise UsageError(
                f"{first.name} has {layout.width} columns, and names has {len(names)}."
            )
        choose(names, list(options.types) if isinstance(options.types, dict) else [], first.name)
        wanted = choose(names, columns, first.name)
        self._wanted = None if columns is None else wanted
        self._first = replace(layout, positions={name: n for n, name in enumerate(names)})
        files = [(own, self._first if own is first else self.layout_of(own)) for own in excerpts]
        self.layouts = {each.name: found for each, found in files}
        whole = everything and all(each.whole for each in excerpts)
        helping = [name for name in beside if name in self._first.positions]
        samples = self._sample_columns(files, list(dict.fromkeys([*wanted, *helping])))
        last = samples[wanted[-1]]
        nameless = layout.header[-1:] == ("",) and not (columns or options.names)
        empty = nameless and last.null_words == {""} and not last.shapes
        self.unused = [last.name] if empty and len(wanted) > 1 else []
        samples = {name: own for name, own in samples.items() if name not in self.unused}
        inferred = TypeInference(samples, options, layout.dialect.delimiter, whole)
        self.types = {name: inferred.types[name] for name in wanted if name in samples}
        self.schema = {name: kind.column for name, kind in self.types.items()}
        self.sample_bytes = sum(
            64 + samples[name].mean_bytes if isinstance(kind, Text) else kind.dtype.itemsize
            for name, kind in self.types.items()
        )
        self.details = self._details(first, "all rows" if whole else f"{len(last.strings):,} rows")
        escaped = doubts.first_escape(files) if options.escape == "auto" else ""
        self.may_hide_escapes = options.escape == "auto" and not (whole or escaped)
        doubts.warn_about(first, files, options, escaped, inferred.doubts)

    def layout_of(self, excerpt: Excerpt) -> Layout:
        """A later file's layout. It may have its own encoding, title and order of columns."""
        first, options = self._first, self.options
        if self._is_like_first(excerpt):
            return replace(first, file=excerpt.name, encoding=excerpt.encoding)
        if not first.skip:
            options = replace(options, header=None)
        layout = find_layout(excerpt, first.dialect, options)
        if layout.header != first.header and options.header == "auto" and layout.width:
            if not layout.header and first.header and first.header[0] in layout.first_sample:
                told = replace(options, header=first.skip - 1)
                layout = find_layout(excerpt, first.dialect, told)
            elif layout.width != first.width:
                other = find_layout(excerpt, find_dialect(excerpt, options), options)
                layout = other if other.header == first.header else layout
        width = layout.width if layout.header else first.width
        return replace(layout, width=width, positions=self._positions(layout))

    def _is_like_first(self, excerpt: Excerpt) -> bool:
        """Whether it starts with the first file's header, or like it with none, and a whole row."""
        first = self._first
        if first.skip != bool(self._top) or not excerpt.head.startswith(self._top):
            return False
        row = _LINE.match(excerpt.head, len(self._top))
        text = row[0].decode(errors="replace") if row else ""
        return bool(row) and len(raw_fields(text, first.dialect)) == first.width

    def _positions(self, layout: Layout) -> Mapping[str, int]:
        """Raises if the file has other columns than the first."""
        file, first = layout.file, self._first
        if not layout.header or layout.header == first.header:
            return first.positions
        if self.options.names:
            raise DataError(f"{file} and {first.file} have different headers. Leave out names=.")
        own = {name: position for position, name in enumerate(_names(layout))}
        for lacking, present, having, needed in (
            (file, own, first.file, self._wanted or first.positions),
            (first.file, first.positions, file, self._wanted or own),
        ):
            if absent := [repr(name) for name in needed if name not in present]:
                raise DataError(
                    f"{lacking} lacks the column {listing(absent)}, which {having} has. "
                    "Choose the columns that all files share with columns=."
                )
        return own

    def _sample_columns(
        self, files: Sequence[tuple[Excerpt, Layout]], wanted: list[str]
    ) -> dict[str, ColumnSample]:
        """The fields of each wanted column in all sound rows."""
        import pyarrow as pa

        parts, quotes, lines, owners = [pa.array([], pa.string())], [np.zeros(0, bool)], [], []
        for number, (excerpt, layout) in enumerate(files):
            chosen = [layout.positions[name] for name in wanted]
            ascending, back = np.unique(chosen, return_inverse=True)
            for table, known in _tables(excerpt, layout):
                good = np.delete(np.arange(len(table.lines)), list(table.faults))
                cells = np.ix_(good, ascending)
                starts, ends = table.starts[cells].ravel(), table.ends[cells].ravel()
                strings, marks, _ = texts(table.data, starts, ends, layout.dialect)
                if (ascending != chosen).any():
                    order = (np.arange(len(good))[:, None] * len(wanted) + back).ravel()
                    strings, marks = strings.take(order), marks[order]
                parts.append(strings)
                quotes.append(marks)
                lines.append(table.lines[good] * known)
                owners.append(np.full(len(good), number))
        fields, marks = pa.concat_arrays(parts), np.concatenate(quotes)

        def place(row: int) -> str:
            line, name = np.concatenate(lines)[row], files[np.concatenate(owners)[row]][0].name
            where = f"line {line}" if line else "further down"
            return where if len(files) == 1 else f"{name}, {where}"

        see = functools.partial(ColumnSample, nulls=NULLS | self.options.null_values, place=place)
        step = len(wanted)
        return {
            name: see(name, fields.take(np.arange(n, len(fields), step)), marks[n::step])
            for n, name in enumerate(wanted)
        }

    def _details(self, first: Excerpt, basis: str) -> dict[str, str]:
        layout, dialect = self._first, self._first.dialect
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

"""Looking at some of the files' content, to learn their layout and their columns' types."""

from __future__ import annotations

import functools
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from feedline.core.errors import DataError, FeedlineWarning, UsageError, listing
from feedline.core.schema import choose
from feedline.core.source import spread
from feedline.formats.csv import encoding as encodings
from feedline.formats.csv.cutting import PIECE_BYTES, Piece, Window, cut, cut_windows, window_of
from feedline.formats.csv.doubts import blank_row, total_row
from feedline.formats.csv.fields import fields_of, raw_fields, texts
from feedline.formats.csv.inference import NULLS, Inference, Seen, quoted
from feedline.formats.csv.layout import Layout, find_dialect, find_layout
from feedline.formats.csv.options import Options
from feedline.formats.csv.splitting import Table, drop_rows, split
from feedline.formats.csv.values import Nothing, Number, Text, Type
from feedline.stores.compressed import HEAD_BYTES, compression_of
from feedline.stores.streams import FileStream, Stream

WHOLE_BYTES = 8 << 20
HEAD = 128 << 10
_BLOCK_BYTES = 16 << 10
BLOCKS = 32
MOST_CELLS = 4 << 20
_LINE = re.compile(rb"[^\r\n]+[\r\n]")


@dataclass(frozen=True)
class Look:
    """A file's `head` and some `blocks` further on, as UTF-8."""

    name: str
    compression: str
    encoding: str
    head: bytes
    blocks: list[bytes]
    whole: bool


def look(stream: Stream, options: Options, budget: int, blocks: int = 0) -> Look:
    """Up to `budget` bytes. Of a larger file that is not compressed, `blocks` from all over it."""
    with stream.open_raw(preview=True) as raw:
        compression = compression_of(raw.read(HEAD_BYTES))
    file = stream.file if isinstance(stream, FileStream) and compression == "none" else None
    spreading = file is not None and blocks > 0 and file.size > budget
    with stream.open(preview=True) as content:
        size = min(budget, HEAD) if spreading else budget
        head = content.read(size + 1)
        # Long rows need a longer look.
        while len(head) > size and size < 2 * int(options.max_line_bytes):
            if max(head.count(b"\n", 0, HEAD), head.count(b"\r", 0, HEAD)) > 20:
                break
            if max(head.count(b"\n"), head.count(b"\r")) > 20:
                break
            head, size = head + content.read(size), 2 * size
    whole, more = len(head) <= size, []
    if file is not None and spreading and not whole:
        lines = 1 + max(head.count(b"\n", 0, HEAD), head.count(b"\r", 0, HEAD))
        length = min(max(_BLOCK_BYTES, 4 * HEAD // lines), file.size - size)
        steps = spread(file.size - length - size + 1, blocks + 1)[1:]
        offsets = [(size + step) // 4 * 4 for step in steps]
        more = file.read_many(offsets, [min(length + 4, file.size - at) for at in offsets])
    encoding = options.encoding or encodings.guess(head, more, stream.name)
    encoding = encodings.resolve(head, encoding)[0]
    head, *more = (
        encodings.as_utf8(io.BytesIO(part).read, encoding)(4 * len(part)) for part in (head, *more)
    )
    return Look(stream.name, compression, encoding, head, more, whole)


def pieces_of(window: Window, layout: Layout, size: int = PIECE_BYTES) -> Iterator[Piece]:
    """The rows below the header."""
    most_lines = max(1, MOST_CELLS // max(1, layout.width))
    pieces = cut_windows(window, layout.dialect, size, most_lines)
    return drop_rows(pieces, layout.dialect, layout.skip)


def _tables(seen: Look, layout: Layout) -> Iterator[tuple[Table, bool]]:
    """The rows that were seen, and whether their lines are known."""
    dialect, width = layout.dialect, layout.width
    head = seen.head if seen.whole else _whole_lines(seen.head)
    for piece in pieces_of(window_of(io.BytesIO(head).read), layout):
        yield split(piece, dialect, width), True
        if not seen.whole and piece.fault:  # The look ended within quotes.
            break
    blocks = [b if b is seen.blocks[-1] else _whole_lines(b) for b in seen.blocks]
    blocks = [block[found.end() :] for block in blocks if (found := re.search(b"[\r\n]", block))]
    quote = (dialect.quote or "").encode()
    if not quote or not any(quote in block for block in blocks):
        blocks = [b"".join(blocks)]
    for block in blocks:
        # A block may start within quotes. Then its rows are whole after a line with a quote.
        starts = [0, *(m.end() for m in re.finditer(re.escape(quote) + b".*[\r\n]", block[:4096]))]
        for start in starts[: 4 if quote else 1]:
            pieces = cut(io.BytesIO(block[start:]).read, dialect, most_lines=MOST_CELLS // width)
            tables = [split(piece, dialect, width) for piece in pieces]
            tables = tables[: next((n for n, t in enumerate(tables) if not len(t.data)), None)]
            if len(blocks) == 1 or not any(table.faults for table in tables):
                yield from ((table, False) for table in tables)
                break


def _whole_lines(content: bytes) -> bytes:
    return content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]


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
    """`types` has the wanted columns, and `unused` those that must be empty."""

    def __init__(
        self,
        looks: Sequence[Look],
        everything: bool,
        columns: Sequence[str] | None,
        options: Options,
    ) -> None:
        self.options = options
        for first in looks:
            self.dialect = find_dialect(first.head, options, first.name)
            self._first = find_layout(first.head, first.encoding, self.dialect, options, first.name)
            if self._first.width:
                break
        else:
            raise DataError(f"{looks[0].name} is empty. Export or copy it again.")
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
        layouts = [self._first if each is first else self.layout_of(each) for each in looks]
        self.layouts = {each.name: layout for each, layout in zip(looks, layouts, strict=True)}
        whole = everything and all(each.whole for each in looks)
        seen, rows, text_bytes = self._see(looks, layouts, wanted)
        self.unused = [
            name
            for name, own in zip(self.names, self._first.header, strict=False)
            if name == self.names[-1] and not (own or columns or options.names)
            if len(wanted) > 1 and rows and seen[name].null_words == {""} and not seen[name].shapes
        ]
        seen = {name: own for name, own in seen.items() if name not in self.unused}
        inferred = Inference(seen, options, self.dialect.delimiter, whole)
        self.types: dict[str, Type] = inferred.types
        self.sample_bytes = sum(
            64 + text_bytes[name] // max(1, rows) if isinstance(kind, Text) else kind.dtype.itemsize
            for name, kind in self.types.items()
        )
        self.details = self._details(first, "all rows" if whole else f"{rows:,} rows")
        end = first.head if first.whole else b"".join(first.blocks[-1:])
        doubts = [self._first.doubt, total_row(first.name, end, self.dialect)]
        if options.skip_blank_rows is None:
            doubts += [blank_row(s.name, s.head, s.blocks, self.layouts[s.name]) for s in looks]
        doubts += [
            f"{first.name}, column {quoted(name)} stays text: {doubt}."
            for name, doubt in inferred.doubts.items()
        ]
        if not options.encoding and (doubt := encodings.doubt_about(first.head, first.encoding)):
            doubts.insert(0, f"{first.name}: {doubt}.")
        if doubts := [doubt for doubt in doubts if doubt]:
            rest = [f"{len(doubts) - 5} more warnings are left out."] * (len(doubts) > 5)
            warnings.warn("\n".join(doubts[:5] + rest), FeedlineWarning, stacklevel=2)

    def layout_of(self, seen: Look) -> Layout:
        """Another file may have its own encoding, title and order of columns."""
        first, options = self._first, self.options
        if self._is_like_first(seen):
            return replace(first, encoding=seen.encoding)
        if not first.header:
            options = replace(options, header=None) if not first.skip else options
        layout = find_layout(seen.head, seen.encoding, self.dialect, options, seen.name)
        if layout.header != first.header and options.header == "auto" and layout.width:
            told = replace(options, header=max(0, first.skip - 1))
            if not layout.header and first.header and first.header[0] in layout.first:
                return find_layout(seen.head, seen.encoding, self.dialect, told, seen.name)
            if layout.width != first.width:
                own = find_dialect(seen.head, options, seen.name)
                other = find_layout(seen.head, seen.encoding, own, options, seen.name)
                layout = other if other.header == first.header else layout
        layout = layout if layout.header else replace(layout, width=first.width)
        self.positions(layout, seen.name)
        return layout

    def _is_like_first(self, seen: Look) -> bool:
        """Whether it starts with the first file's header, or like it with none, and a whole row."""
        first = self._first
        if first.skip != bool(self._top) or not seen.head.startswith(self._top):
            return False
        row = _LINE.match(seen.head, len(self._top))
        text = row[0].decode(errors="replace") if row else ""
        return bool(row) and len(raw_fields(text, first.dialect)) == first.width

    def positions(self, layout: Layout, file: str) -> dict[str, int]:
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
        kinds = self.types | dict.fromkeys(self.unused, Nothing())
        return {positions[name]: kind for name, kind in kinds.items()}

    def _see(
        self, looks: Sequence[Look], layouts: Sequence[Layout], wanted: list[str]
    ) -> tuple[dict[str, Seen], int, dict[str, int]]:
        import pyarrow as pa

        parts, quotes, lines, files = [pa.array([], pa.string())], [], [], []
        for number, (seen, layout) in enumerate(zip(looks, layouts, strict=True)):
            positions = self.positions(layout, seen.name)
            chosen = np.array([positions[name] for name in wanted])
            ascending, back = np.sort(chosen), np.argsort(np.argsort(chosen))
            for table, known in _tables(seen, layout):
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
            line, name = np.concatenate(lines)[row], looks[np.concatenate(files)[row]].name
            where = f"line {line}" if line else "further down"
            return where if len(looks) == 1 else f"{name}, {where}"

        see = functools.partial(Seen, nulls=NULLS | self.options.null_values, place=place)
        step = len(wanted)
        columns = {
            name: see(fields.take(np.arange(n, len(fields), step)), marks[n::step])
            for n, name in enumerate(wanted)
        }
        sizes = {name: own.strings.nbytes - 4 * len(own.strings) for name, own in columns.items()}
        return columns, len(fields) // step, sizes

    def _details(self, first: Look, basis: str) -> dict[str, str]:
        layout, dialect = self._first, self.dialect
        marks = {kind.decimal for kind in self.types.values() if isinstance(kind, Number)}
        above = layout.skip - bool(layout.header)
        found = {
            "delimiter": repr(dialect.delimiter) + ", padded with spaces" * dialect.trim,
            "quote": repr(dialect.quote) if dialect.quote else "none",
            "encoding": layout.encoding,
            "compression": first.compression * (first.compression != "none"),
            "header": f"line {layout.header_line}" if layout.header else "none",
            "skipped": f"{above} row{'s' * (above > 1)} above the table" * bool(above),
            "decimal mark": " and ".join(map(repr, sorted(marks))),
            "dates": listing(sorted({getattr(k, "order", "") for k in self.types.values()} - {""})),
            "types from": basis,
        }
        return {name: text for name, text in found.items() if text}

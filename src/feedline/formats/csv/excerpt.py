"""The parts of a file from which its layout and its columns' types are learned."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from feedline.core.errors import DataError
from feedline.core.source import spread
from feedline.core.text_decoding import as_utf8, codec_and_start, default_encoding
from feedline.formats.csv.cutting import cut_rows
from feedline.formats.csv.layout import Layout
from feedline.formats.csv.options import Options
from feedline.formats.csv.splitting import Table, drop_rows, split
from feedline.formats.lines import PIECE_BYTES, Piece, Window, stream_window, whole_lines
from feedline.stores.compressed import HEAD_BYTES, compression_of
from feedline.stores.streams import FileStream, Stream

WHOLE_BYTES = 8 << 20
HEAD = 128 << 10
_BLOCK_BYTES = 16 << 10
BLOCKS = 32
MOST_CELLS = 4 << 20


@dataclass(frozen=True)
class Excerpt:
    """A file's `head` and some `blocks` further on, as UTF-8. `whole` says that the head is all."""

    name: str
    compression: str
    encoding: str
    head: bytes
    blocks: list[bytes]
    whole: bool


def read_excerpt(stream: Stream, options: Options, budget: int, blocks: int = 0) -> Excerpt:
    """Up to `budget` bytes. Of a larger file that is not compressed, `blocks` from all over it."""
    with stream.open_raw(preview=True) as raw:
        compression = compression_of(raw.read(HEAD_BYTES))
    file = stream.file if isinstance(stream, FileStream) and compression == "none" else None
    file = file if file is not None and blocks and file.size > budget else None
    size = budget if file is None else min(budget, HEAD)
    with stream.open(preview=True) as content:
        head = content.read(size + 1)
        while size < min(len(head), 2 * int(options.max_line_bytes)) and _line_count(head) <= 20:
            head, size = head + content.read(size), 2 * size
    whole, more = len(head) <= size, []
    if file is not None and not whole:
        length = min(
            max(_BLOCK_BYTES, 4 * HEAD // (1 + _line_count(head[:HEAD]))), file.size - size
        )
        steps = spread(file.size - length - size + 1, blocks + 1)[1:]
        offsets = [(size + step) // 4 * 4 for step in steps]
        more = file.read_many(offsets, [min(length + 4, file.size - at) for at in offsets])
    encoding = options.encoding
    if encoding is None:
        # Whole lines only, since a part may start or end within a character.
        lines = [whole_lines(part).partition(b"\n")[2] for part in more]
        start = head if whole else whole_lines(head) or head
        encoding = _checked_encoding(b"".join([start, *lines]), stream.name)
    encoding = codec_and_start(head, encoding)[0]
    head, *more = (
        as_utf8(io.BytesIO(part).read, encoding, stream.name)(4 * len(part))
        for part in (head, *more)
    )
    return Excerpt(stream.name, compression, encoding, head, more, whole)


def _line_count(content: bytes) -> int:
    return max(content.count(b"\n"), content.count(b"\r"))


def _checked_encoding(content: bytes, name: str) -> str:
    """The default encoding, or an error where it would silently give nonsense."""
    encoding, start = default_encoding(content), content[:2048]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and not codec_and_start(start, None)[1]:
        if min(even, odd) < max(even, odd) / 4:  # UTF-16 without a byte-order mark.
            return "utf-16-le" if odd > even else "utf-16-be"
        raise DataError(f"{name} is no text. Check the format, or pass encoding=.")
    # Western letters come one or two at a time, and other scripts in whole words.
    runs = [] if encoding.startswith("utf") else re.findall(rb"[\x80-\xff]+", content)
    if sum(len(run) for run in runs if len(run) > 2) > sum(map(len, runs)) / 3:
        raise DataError(
            f"{name} is not UTF-8, and does not look like Latin-1: it holds "
            f'{max(runs, key=len)[:12]!r}. Pass encoding=, such as "cp1251", "shift_jis", '
            '"gb18030" or "cp949".'
        )
    return encoding


def pieces_of(window: Window, layout: Layout, size: int = PIECE_BYTES) -> Iterator[Piece]:
    """The rows below the header."""
    most_lines = max(1, MOST_CELLS // max(1, layout.width))
    pieces = cut_rows(window, layout.dialect, size, most_lines)
    return drop_rows(pieces, layout.dialect, layout.skip)


def tables_of(excerpt: Excerpt, layout: Layout) -> Iterator[tuple[Table, bool]]:
    """The excerpt's rows, and whether their line numbers are known."""
    dialect, width = layout.dialect, layout.width
    head = excerpt.head if excerpt.whole else whole_lines(excerpt.head)
    for piece in pieces_of(stream_window(io.BytesIO(head).read), layout):
        yield split(piece, dialect, width), True
        if not excerpt.whole and piece.fault:  # The head ended within quotes.
            break
    blocks = [*map(whole_lines, excerpt.blocks[:-1]), *excerpt.blocks[-1:]]
    blocks = [block[found.end() :] for block in blocks if (found := re.search(b"[\r\n]", block))]
    quote = (dialect.quote or "").encode()
    if not quote or not any(quote in block for block in blocks):
        blocks = [b"".join(blocks)]
    for block in blocks:
        # A block may start within quotes. Then its rows are whole after a line with a quote.
        starts = [0, *(m.end() for m in re.finditer(re.escape(quote) + b".*[\r\n]", block[:4096]))]
        for start in starts[:4]:
            pieces = cut_rows(
                stream_window(io.BytesIO(block[start:]).read),
                dialect,
                most_lines=MOST_CELLS // width,
            )
            sound = itertools.takewhile(lambda piece: not piece.fault, pieces)
            tables = [split(piece, dialect, width) for piece in sound]
            if len(blocks) == 1 or not any(table.faults for table in tables):
                yield from ((table, False) for table in tables)
                break

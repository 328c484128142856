"""The parts of a file from which its layout and its columns' types are learned."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass

from feedline.core.source import spread
from feedline.core.text_decoding import as_utf8, checked_encoding, codec_and_start
from feedline.formats.csv.options import Options
from feedline.formats.lines import whole_lines
from feedline.stores.compressed import HEAD_BYTES, compression_of
from feedline.stores.streams import FileStream, Stream

WHOLE_BYTES = 8 << 20
HEAD = 128 << 10
_BLOCK_BYTES = 16 << 10
BLOCKS = 32


@dataclass(frozen=True)
class Excerpt:
    """A file's `head` and some `blocks` of whole lines further on, as UTF-8."""

    name: str
    compression: str
    encoding: str
    head: bytes
    blocks: list[bytes]
    whole: bool
    """Whether the head is all of the file."""

    @property
    def head_lines(self) -> bytes:
        return self.head if self.whole else whole_lines(self.head)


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
        encoding = checked_encoding(b"".join([start, *lines]), stream.name)
    encoding = codec_and_start(head, encoding)[0]
    head, *more = (
        as_utf8(io.BytesIO(part).read, encoding, stream.name)(4 * len(part))
        for part in (head, *more)
    )
    more[:-1] = map(whole_lines, more[:-1])  # The last one ends with the file.
    more = [part[found.end() :] for part in more if (found := re.search(b"[\r\n]", part))]
    return Excerpt(stream.name, compression, encoding, head, more, whole)


def _line_count(content: bytes) -> int:
    return max(content.count(b"\n"), content.count(b"\r"))

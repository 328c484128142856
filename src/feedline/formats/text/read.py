"""Lines, paragraphs and whole files as samples of text."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.arguments import format_bytes
from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError, DataError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import TEXT
from feedline.core.source import Source
from feedline.core.text_decoding import as_utf8
from feedline.formats.line_records import Decoding, RecordReader, Records, blank
from feedline.formats.lines import (
    CR,
    Bytes,
    Piece,
    Window,
    arrow_spans,
    cut_lines,
    holds,
    line_spans,
)
from feedline.formats.tables.arrow_columns import from_arrow
from feedline.stores.compressed import decompressed
from feedline.stores.place import Files
from feedline.stores.streams import Stream

SCHEMA = {"text": TEXT}
_HEAD_BYTES = 256 << 10
_OBJECT_BYTES = 64


def _texts(read: Callable[[Any], str], contents: Iterable[Any]) -> Rows:
    texts: list[str] = []
    bad = {}
    for content in contents:
        try:
            texts.append(read(content))
        except BadSampleError as error:
            bad[len(texts)] = error.with_traceback(None)
            texts.append("")
    return Rows({"text": column_ops.objects(texts)}, len(texts), bad)


class Lines(RecordReader):
    """Each line is a sample, a blank one too."""

    schema, unit, variant = SCHEMA, "lines 1", " by line"

    def __init__(self, decoding: Decoding, probed: Sequence[Stream]) -> None:
        self.decoding = decoding
        size = count = 0
        for stream in probed:
            with stream.open(preview=True) as content:
                head = as_utf8(content.read, decoding.encoding, stream.name)(_HEAD_BYTES)
            size, count = size + len(head), count + len(self.split(Piece.of(head)))
        self.sample_bytes = _OBJECT_BYTES + size // max(1, count)
        self.details = {"a sample is": f"a{self.variant.removeprefix(' by')}"}

    def split(self, piece: Piece) -> Records:
        starts, stops = piece.spans
        return Records(piece.data, starts, stops, piece.line + np.arange(len(starts)))

    def read_fast(self, records: Records) -> Rows | None:
        import pyarrow as pa

        strings = arrow_spans(records.data, records.starts, records.stops, pa.large_string())
        try:
            return Rows({"text": from_arrow(strings, TEXT, "text")}, len(records))
        except pa.ArrowInvalid:
            return None

    def read_each(self, records: Records, file: str) -> Rows:
        lines = (record.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for record in records)
        return _texts(self.decoding.text, lines)


class Paragraphs(Lines):
    """Blank lines lie between samples. The lines of a sample are joined by LF."""

    unit, variant = "paragraphs 1", " by paragraph"

    def split(self, piece: Piece) -> Records:
        starts, stops = line_spans(piece.data)
        filled = ~blank(piece.data, starts, stops)
        firsts, ends = np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2).T
        return Records(piece.data, starts[firsts], stops[ends - 1], piece.line + firsts)

    def read_fast(self, records: Records) -> Rows | None:
        return None if holds(records.data, CR) else super().read_fast(records)

    def cut(self, window: Window, size: int, file: str) -> Iterator[Piece]:
        limit = self.decoding.max_line_bytes
        for piece in cut_lines(window, limit, size, find_end=_last_paragraph_end):
            if piece.fault:  # Going on with the next line would make a sample of its rest.
                raise DataError(
                    f"{file}, line {piece.line}: no blank line ends this paragraph within "
                    f'{format_bytes(limit)}. Pass by="line", or raise max_line_bytes.'
                )
            yield piece


def _last_paragraph_end(data: Bytes, last: bool) -> tuple[int, None]:
    if last:
        return len(data), None
    starts, stops = line_spans(data)
    ends = np.append(starts[1:], len(data))
    return int(ends[blank(data, starts, stops) & (stops < ends)].max(initial=0)), None


class WholeFiles(Source):
    """Each file is a sample, with its line ends as they are."""

    schema = SCHEMA

    def __init__(self, files: Files, decoding: Decoding) -> None:
        self._files, self._decoding, self.blocks = files, decoding, Blocks(len(files))
        sizes = files.open_each(lambda file: file.size, 64)
        self.sample_bytes = _OBJECT_BYTES + sum(sizes) // len(sizes)
        self.details = {"a sample is": "a file"}

    def fetch(self, blocks: Indices) -> list[tuple[str, bytes]]:
        paths = list(self.paths(blocks))
        return list(zip(paths, self._files.store.read_all(paths), strict=True))

    def decode(self, fetched: Sequence[tuple[str, bytes]]) -> Rows:
        return _texts(self._text, fetched)

    def _text(self, file: tuple[str, bytes]) -> str:
        path, stored = file
        limit = self._decoding.max_line_bytes
        content = b""
        try:
            with decompressed(io.BytesIO(stored), "infer", path) as plain:
                read = as_utf8(plain.read, self._decoding.encoding, path)
                # A decompressor sets aside all the memory that it is asked for.
                while len(content) <= limit and (more := read(max(len(stored), len(content), 1))):
                    content += more
        except DataError as error:
            raise BadSampleError(str(error).removeprefix(path).lstrip(": "), path) from None
        if len(content) > limit:
            raise BadSampleError(f"it is longer than {format_bytes(limit)}. Raise max_line_bytes")
        return self._decoding.text(content)

    def read_plain(self, index: int) -> Sample:
        return {"text": self._text(self.fetch(np.array([index]))[0])}

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._files.path(index), None

    def fingerprint(self) -> str:
        return f"{self._files.fingerprint()} by file"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return map(self._files.path, blocks.tolist())

    def first_of_each_file(self) -> Indices:
        return np.arange(len(self))

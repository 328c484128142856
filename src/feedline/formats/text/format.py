"""Plain text, as the registry loads it."""

from __future__ import annotations

from collections.abc import Sequence

from feedline.core.arguments import choice
from feedline.core.schema import choose
from feedline.core.source import Source, StreamingSource
from feedline.formats.base import Format, Request
from feedline.formats.line_records import MAX_LINE_BYTES, Decoding
from feedline.formats.line_sources import LineFiles, LinePipes
from feedline.formats.signature import is_readme
from feedline.formats.text import NAME
from feedline.formats.text.read import SCHEMA, Lines, Paragraphs, WholeFiles
from feedline.stores.streams import FileStream, Stream

_READERS = {"line": Lines, "paragraph": Paragraphs}


def open_files(
    request: Request,
    *,
    by: str = "line",
    encoding: str | None = None,
    errors: str = "strict",
    max_line_bytes: int | str = MAX_LINE_BYTES,
) -> Source:
    place, decoding = request.place, Decoding.of(encoding, errors, max_line_bytes)
    choose(SCHEMA, request.columns, place.label)
    files = request.files(
        "text", lambda name: place.spelled_out or (bool(NAME.search(name)) and not is_readme(name))
    )
    if choice("by", by, [*_READERS, "file"]) == "file":
        return WholeFiles(files, decoding)
    return LineFiles(files, _READERS[by](decoding, files.open_each(FileStream, 4)))


def open_pipes(
    streams: Sequence[Stream],
    columns: Sequence[str] | None,
    *,
    by: str = "line",
    encoding: str | None = None,
    errors: str = "strict",
    max_line_bytes: int | str = MAX_LINE_BYTES,
) -> StreamingSource:
    choose(SCHEMA, columns, streams[0].name)
    decoding = Decoding.of(encoding, errors, max_line_bytes)
    return LinePipes(streams, _READERS[choice("by", by, _READERS)](decoding, streams[:1]))


TEXT = Format("text", open_files, open_pipes=open_pipes)

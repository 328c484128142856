"""CSV files and pipes as a source."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Sequence
from typing import Any

from feedline.core.rows_by_column import Rows
from feedline.core.source import Source, StreamingSource, spread
from feedline.formats.base import Request
from feedline.formats.csv.column_types import AlwaysEmpty
from feedline.formats.csv.excerpt import BLOCKS, HEAD, WHOLE_BYTES, read_excerpt
from feedline.formats.csv.file import CsvFile
from feedline.formats.csv.options import Options
from feedline.formats.csv.parsing import Parser
from feedline.formats.csv.survey import Survey
from feedline.formats.line_sources import SMALL_BYTES, LineFiles, LinePipes, LineReader
from feedline.formats.lines import Piece
from feedline.stores.streams import FileStream, Stream

_SUFFIXES = tuple(
    f".{ending}{packed}"
    for ending in ("csv", "tsv", "tab", "psv")
    for packed in ("", ".gz", ".bz2", ".zst", ".zstd", ".zip")
)
_PROBED_FILES = 16
_MOST_SMALL_FILES = 1024


class _CsvReader(LineReader):
    """A file is examined when it is first needed."""

    plain_reader = "pyarrow.csv"

    def __init__(self, survey: Survey, expected: int) -> None:
        self.schema, self.details = survey.schema, survey.details
        self.sample_bytes = survey.sample_bytes
        self._survey, self._expected = survey, expected
        self._parsers: dict[Any, Parser] = {}

    def file_of(self, stream: Stream) -> CsvFile:
        survey = self._survey
        layout = survey.layouts.get(stream.name)
        layout = layout or survey.layout_of(read_excerpt(stream, survey.options, HEAD, BLOCKS // 8))
        key = layout.dialect, layout.header
        if key not in self._parsers:
            kinds = survey.types | dict.fromkeys(survey.unused, AlwaysEmpty())
            types = {layout.positions[name]: kind for name, kind in kinds.items()}
            self._parsers[key] = Parser(layout.dialect, layout.width, types, self._expected)
        return CsvFile(stream, layout, survey, self._parsers[key])

    def decode(self, fetched: Sequence[tuple[Any, Piece]]) -> Rows:
        parts: list[Rows] = []
        for _, equal in itertools.groupby(fetched, lambda pair: pair[0].parser):
            files, pieces = zip(*equal, strict=True)
            # A call of the parser costs as much as a small file does.
            small = sum(len(piece.data) for piece in pieces) < SMALL_BYTES * len(pieces)
            whole = files[0].decode_together(pieces) if small and len(pieces) > 1 else None
            parts += [whole] if whole else map(CsvFile.decode, files, pieces)
        return Rows.join(parts)


def open_files(request: Request, **given: Any) -> Source:
    files, options = request.files("CSV", _SUFFIXES), Options(**given)
    streams = [FileStream(files.file(number)) for number in spread(len(files), _PROBED_FILES)]
    expected = sum(stream.file.size for stream in streams) * len(files) // len(streams)
    few = len(files) <= _MOST_SMALL_FILES and not files.store.remote
    if few and expected <= 2 * WHOLE_BYTES and len(files) > len(streams):
        everything = [FileStream(files.file(number)) for number in range(len(files))]
        if (expected := sum(stream.file.size for stream in everything)) <= WHOLE_BYTES:
            streams = everything
    excerpts, left = [], WHOLE_BYTES
    for number, stream in enumerate(streams):
        share = left if expected <= WHOLE_BYTES else left // (len(streams) - number)
        blocks = max(2, BLOCKS // len(streams))
        excerpts.append(read_excerpt(stream, options, max(share, HEAD // 8), blocks))
        left -= len(excerpts[-1].head)
    survey = Survey(excerpts, len(streams) == len(files), request.columns, options, request.beside)
    return LineFiles(files, _CsvReader(survey, expected))


def open_pipes(
    streams: Sequence[Stream], columns: Sequence[str] | None, **given: Any
) -> StreamingSource:
    options = Options(**given)
    # The next pass may bring other rows, so no excerpt is ever of all of them.
    survey = Survey([read_excerpt(streams[0], options, WHOLE_BYTES)], False, columns, options)
    survey.layouts.clear()
    return LinePipes(streams, _CsvReader(survey, 0))


# `check_options` reads the options' names from the signatures.
open_files.__signature__ = inspect.signature(Options)  # type: ignore[attr-defined]
open_pipes.__signature__ = inspect.signature(Options)  # type: ignore[attr-defined]

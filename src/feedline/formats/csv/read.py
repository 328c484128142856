"""CSV files and pipes as a source. A block is a piece of about 1 MiB."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.errors import FeedlineError
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, edges
from feedline.core.rows import Rows, Sample
from feedline.core.source import Source, StreamingSource, spread
from feedline.formats.base import Request
from feedline.formats.csv.excerpt import BLOCKS, HEAD, WHOLE_BYTES, read_excerpt
from feedline.formats.csv.file import ROWS, CsvFile
from feedline.formats.csv.layout import Layout
from feedline.formats.csv.options import Options
from feedline.formats.csv.parsing import Parser
from feedline.formats.csv.splitting import Records
from feedline.formats.csv.survey import Survey
from feedline.formats.lines import PASS_BYTES, PIECE_BYTES, Piece
from feedline.stores.memory import MemoryFile
from feedline.stores.place import Files
from feedline.stores.ranged import each
from feedline.stores.streams import FileStream, Stream

_SUFFIXES = tuple(
    f".{ending}{packed}"
    for ending in ("csv", "tsv", "tab", "psv")
    for packed in ("", ".gz", ".bz2", ".zst", ".zstd", ".zip")
)
_LOOKED_AT_ONCE = 64
_SMALL_BYTES = HEAD
_PROBED_FILES = 16
_MOST_SMALL_FILES = 1024


def _held(stream: FileStream) -> FileStream:
    """A small file is read once, for the look at it and for its rows, and needs no stored index."""
    file = stream.file
    small = file.size <= _SMALL_BYTES
    return FileStream(MemoryFile(file.read(0, file.size), file.path)) if small else stream


class _CsvSource(StreamingSource):
    """What the files and the pipes share. A file is examined when it is first needed."""

    def __init__(self, survey: Survey, expected: int) -> None:
        self.schema = {name: kind.column for name, kind in survey.types.items()}
        self.sample_bytes = survey.sample_bytes
        self.details = survey.details
        self._survey, self._expected = survey, expected
        self._parsers: dict[Any, Parser] = {}

    def _sheet_of(self, stream: Stream) -> CsvFile:
        survey = self._survey
        layout: Layout | None = survey.layouts.get(stream.name)
        layout = layout or survey.layout_of(read_excerpt(stream, survey.options, HEAD, BLOCKS // 8))
        key = layout.dialect, layout.header
        if key not in self._parsers:
            types = survey.types_in(layout, stream.name)
            self._parsers[key] = Parser(layout.dialect, layout.width, types, self._expected)
        return CsvFile(stream, layout, survey, self._parsers[key])

    def decode(self, fetched: Sequence[tuple[CsvFile, Piece]]) -> Rows:
        parts: list[Rows] = []
        for _, equal in itertools.groupby(fetched, lambda pair: pair[0].parser):
            sheets, pieces = zip(*equal, strict=True)
            # A call of the parser costs as much as a small file does.
            small = sum(len(piece.data) for piece in pieces) < _SMALL_BYTES * len(pieces)
            whole = sheets[0].decode_together(pieces) if small and len(pieces) > 1 else None
            parts += [whole] if whole else map(CsvFile.decode, sheets, pieces)
        return Rows.join(parts)


class CsvFiles(_CsvSource, Source):
    plain_reader = "pyarrow.csv"

    def __init__(self, files: Files, columns: Sequence[str] | None, options: Options) -> None:
        self._files, self._sheets = files, dict[int, CsvFile]()
        numbers = spread(len(files), _PROBED_FILES)
        streams = [self._stream(number) for number in numbers]
        expected = sum(stream.file.size for stream in streams) * len(files) // len(streams)
        few = len(files) <= _MOST_SMALL_FILES and not files.store.remote
        if few and expected <= 2 * WHOLE_BYTES and len(files) > len(streams):
            everything = [self._stream(number) for number in range(len(files))]
            if (expected := sum(stream.file.size for stream in everything)) <= WHOLE_BYTES:
                streams = everything
        looks, left = [], WHOLE_BYTES
        for number, stream in enumerate(streams):
            share = left if expected <= WHOLE_BYTES else left // (len(streams) - number)
            blocks = max(2, BLOCKS // len(streams))
            looks.append(read_excerpt(stream, options, max(share, HEAD // 8), blocks))
            left -= len(looks[-1].head)
        super().__init__(Survey(looks, len(streams) == len(files), columns, options), expected)
        self._records = Lazy(self._record_cache)

    def _stream(self, number: int) -> FileStream:
        return FileStream(self._files.file(number))

    def _pieces(self) -> Iterator[tuple[CsvFile, Piece]]:
        def sheet_at(number: int) -> CsvFile:
            return self._sheets.get(number) or self._sheet_of(_held(self._stream(number)))

        remote = self._files.store.remote
        numbers, step = range(len(self._files)), _LOOKED_AT_ONCE if remote else 1
        for first in numbers[::step]:
            for sheet in each(sheet_at, numbers[first : first + step], remote):
                yield from ((sheet, piece) for piece in sheet.pieces(size=PASS_BYTES))

    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        held, size = list[tuple[CsvFile, Piece]](), 0
        try:
            for sheet, piece in self._pieces():
                if held and len(piece.data) > _SMALL_BYTES:
                    yield held
                    held, size = [], 0
                held.append((sheet, piece))
                size += len(piece.data)
                if size >= PIECE_BYTES or len(piece.data) > _SMALL_BYTES:
                    yield held
                    held, size = [], 0
        except FeedlineError:
            if held:  # The good files before it come first.
                yield held
            raise
        if held:
            yield held

    @functools.cached_property
    def _sizes(self) -> list[Indices]:
        def sizes_in(number: int) -> Indices:
            stream = self._stream(number)
            sheet = self._sheet_of(_held(stream))
            sizes = sheet.entries[:, ROWS]
            sheet.stream, self._sheets[number] = stream, sheet
            return sizes

        return each(sizes_in, range(len(self._files)), self._files.store.remote)

    @functools.cached_property
    def _first_blocks(self) -> Indices:
        return edges([len(sizes) for sizes in self._sizes])

    @functools.cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return Blocks.of_sizes(np.concatenate(self._sizes))

    def _find(self, block: int) -> tuple[CsvFile, int]:
        number = int(np.searchsorted(self._first_blocks, block, "right")) - 1
        return self._sheets[number], block - int(self._first_blocks[number])

    def _find_row(self, index: int) -> tuple[int, int]:
        block = self.blocks.holding(np.array([index]))
        return int(block[0]), index - int(self.blocks.starts(block)[0])

    def fetch(self, blocks: Indices) -> Any:
        found = map(self._find, blocks.tolist())
        return each(lambda own: (own[0], own[0].piece(own[1])), found, self._files.store.remote)

    def _record_cache(self) -> Any:
        @functools.lru_cache(self.hints.cached_blocks)
        def records(block: int) -> tuple[CsvFile, Records]:
            sheet, own = self._find(block)
            return sheet, sheet.records(own)

        return records

    def read_plain(self, index: int) -> Sample:
        block, row = self._find_row(index)
        sheet, records = self._records.get()(block)
        sample: Sample = sheet.sample(records, row)
        return sample

    def read_plain_block(self, block: int) -> Rows:
        sheet, own = self._find(block)
        return sheet.plain_rows(own)

    def locate(self, index: int) -> tuple[str, str | None]:
        block, row = self._find_row(index)
        sheet, records = self._records.get()(block)
        return sheet.stream.name, f"line {records.lines[row]}"

    def fingerprint(self) -> str:
        return f"{self._files.fingerprint()} {sorted(self.schema)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return (self._find(block)[0].stream.name for block in blocks.tolist())

    def first_of_each_file(self) -> Indices:
        return np.unique(edges([sizes.sum() for sizes in self._sizes]))[:-1]

    def close(self) -> None:
        self._records.drop()


class CsvPipes(_CsvSource):
    def __init__(
        self, streams: Sequence[Stream], columns: Sequence[str] | None, options: Options
    ) -> None:
        # The next pass may bring other rows, so no look is ever of all of them.
        survey = Survey([read_excerpt(streams[0], options, WHOLE_BYTES)], False, columns, options)
        survey.layouts.clear()
        super().__init__(survey, 0)
        self._streams = streams

    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        for stream in self._streams:
            sheet = self._sheet_of(stream)
            for piece in sheet.pieces(preview):
                yield [(sheet, piece)]

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._streams[0].name, None


def open_files(request: Request, **options: Any) -> Source:
    return CsvFiles(request.files("CSV", _SUFFIXES), request.columns, Options(**options))


def open_pipes(
    streams: Sequence[Stream], columns: Sequence[str] | None, **options: Any
) -> StreamingSource:
    return CsvPipes(streams, columns, Options(**options))


# `check_options` reads the options' names from the signatures.
open_files.__signature__ = inspect.signature(Options)  # type: ignore[attr-defined]
open_pipes.__signature__ = inspect.signature(Options)  # type: ignore[attr-defined]

"""Files and pipes of lines as sources. A block is a piece of about 1 MiB."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.errors import FeedlineError
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import Hints, Source, StreamingSource
from feedline.formats.line_index import ROWS, LineFile
from feedline.formats.lines import PASS_BYTES, PIECE_BYTES, Piece
from feedline.stores.memory import MemoryFile
from feedline.stores.place import Files
from feedline.stores.ranged import each
from feedline.stores.streams import FileStream, Stream

T = TypeVar("T")
SMALL_BYTES = 128 << 10
_LOOKED_AT_ONCE = 64


def held_if_small(stream: FileStream) -> FileStream:
    """A small file is read once, for the look at it and for its rows, and needs no stored index."""
    file = stream.file
    small = file.size <= SMALL_BYTES
    return FileStream(MemoryFile(file.read(0, file.size), file.path)) if small else stream


def each_file(read: Callable[[int], T], files: Files) -> Iterator[T]:
    """What `read` makes of each file's number, lazily. Remote files are read several at a time."""
    numbers, step = range(len(files)), _LOOKED_AT_ONCE if files.store.remote else 1
    for first in numbers[::step]:
        yield from each(read, numbers[first : first + step], files.store.remote)


class LineReader(ABC):
    """What a format knows about all files or pipes of a data set."""

    schema: Schema
    sample_bytes: int
    details: Mapping[str, str] = MappingProxyType({})
    plain_reader = "Python"
    hints = Hints()
    pass_scale = 1
    """How many times `PASS_BYTES` a piece of a pass in stored order should be."""
    variant = ""
    """What a resumed run must agree on, beside the files and the columns."""

    @abstractmethod
    def file_of(self, stream: Stream) -> LineFile: ...

    def decode(self, fetched: Sequence[tuple[Any, Piece]]) -> Rows:
        return Rows.join([file.decode(piece) for file, piece in fetched])


class _Lines(StreamingSource):
    def __init__(self, reader: LineReader) -> None:
        self._reader, self.details, self.hints = reader, dict(reader.details), reader.hints
        self.schema, self.sample_bytes = reader.schema, reader.sample_bytes

    def decode(self, fetched: Sequence[tuple[LineFile, Piece]]) -> Rows:
        return self._reader.decode(fetched)


class LineFiles(_Lines, Source):
    def __init__(self, files: Files, reader: LineReader) -> None:
        super().__init__(reader)
        self._files, self.plain_reader = files, reader.plain_reader
        self._indexed: dict[int, LineFile] = {}
        self._records = Lazy(self._record_cache)

    def _file(self, number: int) -> LineFile:
        if number in self._indexed:
            return self._indexed[number]
        return self._reader.file_of(held_if_small(FileStream(self._files.file(number))))

    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        """Small pieces are gathered, so that one call decodes many small files."""
        held, size = list[tuple[LineFile, Piece]](), 0
        try:
            for file in each_file(self._file, self._files):
                for piece in file.pieces(size=PASS_BYTES * self._reader.pass_scale):
                    if held and len(piece.data) > SMALL_BYTES:
                        yield held
                        held, size = [], 0
                    held.append((file, piece))
                    size += len(piece.data)
                    if size >= PIECE_BYTES or len(piece.data) > SMALL_BYTES:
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
            stream = FileStream(self._files.file(number))
            file = self._reader.file_of(held_if_small(stream))
            sizes = file.entries[:, ROWS]
            file.stream, self._indexed[number] = stream, file
            return sizes

        large = self._files.file(0).size > PIECE_BYTES
        return each(sizes_in, range(len(self._files)), self._files.store.remote, slow=large)

    @functools.cached_property
    def _first_blocks(self) -> Indices:
        return edges([len(sizes) for sizes in self._sizes])

    @functools.cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return Blocks.of_sizes(np.concatenate(self._sizes))

    def _find(self, block: int) -> tuple[LineFile, int]:
        number = int(np.searchsorted(self._first_blocks, block, "right")) - 1
        return self._indexed[number], block - int(self._first_blocks[number])

    def _find_row(self, index: int) -> tuple[LineFile, Any, int]:
        """A sample's file, the records of its block, and its row among them."""
        block = self.blocks.holding(np.array([index]))
        file, records = self._records.get()(int(block[0]))
        return file, records, index - int(self.blocks.starts(block)[0])

    def fetch(self, blocks: Indices) -> Any:
        found = map(self._find, blocks.tolist())
        return each(lambda own: (own[0], own[0].piece(own[1])), found, self._files.store.remote)

    def _record_cache(self) -> Any:
        @functools.lru_cache(self.hints.cached_blocks)
        def records(block: int) -> tuple[LineFile, Any]:
            file, own = self._find(block)
            return file, file.split(file.piece(own))

        return records

    def read_plain(self, index: int) -> Sample:
        file, records, row = self._find_row(index)
        return file.sample(records, row)

    def read_plain_block(self, block: int) -> Rows:
        file, own = self._find(block)
        return file.plain_rows(own)

    def locate(self, index: int) -> tuple[str, str | None]:
        file, records, row = self._find_row(index)
        return file.stream.name, f"line {records.lines[row]}"

    def fingerprint(self) -> str:
        return f"{self._files.fingerprint()} {sorted(self.schema)}{self._reader.variant}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return (self._find(block)[0].stream.name for block in blocks.tolist())

    def first_of_each_file(self) -> Indices:
        return np.unique(edges([sizes.sum() for sizes in self._sizes]))[:-1]

    def close(self) -> None:
        self._records.drop()


class LinePipes(_Lines):
    def __init__(self, streams: Sequence[Stream], reader: LineReader) -> None:
        super().__init__(reader)
        self._streams = streams

    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        for file in map(self._reader.file_of, self._streams):
            for piece in file.pieces(preview):
                yield [(file, piece)]

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._streams[0].name, None

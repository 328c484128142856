"""One file or pipe of lines: its pieces in order, and an index through which any can be read."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.storage_interface import File
from feedline.formats.lines import (
    PIECE_BYTES,
    Piece,
    Window,
    file_window,
    plain_start,
    text_window,
)
from feedline.stores.frames import FrameWriter, read_frame
from feedline.stores.index_cache import Found, Index
from feedline.stores.streams import FileStream, Stream

ROWS = 4
"""The position of the row count in an index entry: offset, length, line, breaks, rows, fault."""
_FAULTS: Any = (None, "quote", "long")


class LineFile(ABC):
    """Reads one file in order, or by block through an index.

    A compressed or recoded file cannot be read from the middle, so its index holds a compressed
    copy of every piece but the first.
    """

    def __init__(self, stream: Stream, encoding: str | None, max_line_bytes: int) -> None:
        self.stream, self._encoding, self._max_line_bytes = stream, encoding, max_line_bytes

    @abstractmethod
    def cut(self, window: Window, size: int) -> Iterator[Piece]:
        """Pieces of whole records, of about `size` bytes."""

    @abstractmethod
    def split(self, piece: Piece) -> Any:
        """Its records, which have a length, and `lines` with the line on which each starts."""

    @abstractmethod
    def index_kind(self) -> str:
        """The index's version, and all that decides where records end."""

    @abstractmethod
    def decode(self, piece: Piece) -> Rows: ...

    @abstractmethod
    def sample(self, records: Any, row: int) -> Sample:
        """One of the records that `split` gave, read in plain Python."""

    @abstractmethod
    def plain_rows(self, block: int) -> Rows: ...

    def pieces(
        self, preview: bool = False, size: int = PIECE_BYTES
    ) -> Generator[Piece, None, None]:
        if size > self._max_line_bytes:  # Then it would decide where bad rows end.
            size = min(size, PIECE_BYTES)
        local = isinstance(self.stream, FileStream) and not self._file.remote
        if local and self._file.size > size and self._start is not None:
            yield from self.cut(file_window(self._file, self._start), size)
            return
        with self.stream.open(preview) as content:
            yield from self.cut(text_window(content, self._encoding, self.stream.name), size)

    @cached_property
    def _start(self) -> int | None:
        """Where the content starts, if the file stores it as it is."""
        return plain_start(self._file, self._encoding)

    @property
    def _file(self) -> File:
        assert isinstance(self.stream, FileStream)
        return self.stream.file

    @cached_property
    def _index(self) -> Index:
        return Index(self._file, self.index_kind(), self._scan)

    def _scan(self) -> Found:
        mark, framed = self._start or 0, self._start is None
        entries: list[tuple[int, ...]] = []
        with FrameWriter(self.stream.name) as frames:
            for piece in self.pieces():
                if rows := len(self.split(piece)):
                    place = piece.offset + mark
                    if framed:
                        place = frames.add(piece.data) if entries else -1
                    fault = _FAULTS.index(piece.fault)
                    entries.append((place, len(piece.data), piece.line, piece.breaks, rows, fault))
            table = frames.table(np.array(entries, np.int64).ravel())
        return table, {"blocks": len(entries), "framed": framed}

    @cached_property
    def entries(self) -> Indices:
        """The index: one entry for each block."""
        table = self._index.table
        return np.array(table[len(table) - 6 * self._index.notes["blocks"] :]).reshape(-1, 6)

    def piece(self, block: int) -> Piece:
        place, length, line, breaks, _, fault = self.entries[block].tolist()
        if fault:
            return Piece(np.empty(0, np.uint8), 0, line, 0, _FAULTS[fault])
        if place < 0:
            return next(itertools.dropwhile(lambda piece: piece.line < line, self.pieces()))
        if self._index.notes["framed"]:
            data = read_frame(self._index.table, place)
        else:
            data = self._file.read(place, length)
        return Piece(np.frombuffer(data, np.uint8), place, line, breaks)

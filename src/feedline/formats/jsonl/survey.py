"""Looking at the lines, or at some from all over, to learn their keys and types."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from feedline.core.errors import BadSampleError, DataError
from feedline.core.source import spread
from feedline.formats.jsonl.inference import Seen, fields_of
from feedline.formats.jsonl.parsing import JsonReader, load_object
from feedline.formats.line_records import Decoding
from feedline.formats.line_sources import each_file, held_if_small
from feedline.formats.lines import (
    Piece,
    cut_lines,
    file_window,
    line_spans,
    plain_start,
    text_window,
)
from feedline.stores.place import Files
from feedline.stores.ranged import each
from feedline.stores.streams import FileStream, Stream

_PIECE_BYTES = 128 << 10
_PLACES = 16
_MOST_FILES = 4096
_ARRAY = re.compile(rb"\s*\[(?![^\n]*\]\s*\n\s*\{)")
"""A first line that is an array, and has objects after it, is only a bad line."""
_INDENTED = re.compile(rb'\s*\{[ \t]*[\r\n]\s*"')


class Survey:
    """What `size` bytes of lines hold. It is `whole` if they were all that there is."""

    def __init__(self, decoding: Decoding) -> None:
        self.seen, self.size, self.whole = Seen(), 0, False
        self.first_error: BadSampleError | None = None
        self._decoding = decoding
        self._reader = JsonReader({}, decoding)

    def look_at_files(self, files: Files, budget: float) -> None:
        """All of them if they fit the budget, and else a quarter of it from all over."""
        probed = files.open_each(FileStream, _PLACES)
        expected = sum(stream.file.size for stream in probed) * len(files) // len(probed)
        if expected <= budget and (len(files) <= _MOST_FILES or budget == np.inf):
            streams = each_file(lambda n: held_if_small(FileStream(files.file(n))), files)
            self.whole = all(self.look_at_start(stream, budget) for stream in streams)
        if self.whole:
            return
        share = int(budget // 4 // len(probed))
        places = _PLACES // len(probed)
        found = each(lambda own: self._excerpts(own, share, places), probed, files.store.remote)
        for stream, pieces in zip(probed, found, strict=True):
            for piece in pieces:
                self._add(stream.name, piece)

    def look_at_start(self, stream: Stream, budget: float) -> bool:
        """Until the survey has seen `budget` bytes. Returns whether the stream has ended."""
        for piece in self._pieces(stream):
            self._add(stream.name, piece)
            if self.size > budget:
                return False
        return True

    def _pieces(self, stream: Stream) -> Iterator[Piece]:
        with stream.open(preview=True) as content:
            window = text_window(content, self._decoding.encoding, stream.name)
            _require_lines(window(0, _PIECE_BYTES).tobytes(), stream.name)
            yield from cut_lines(window, self._decoding.max_line_bytes, _PIECE_BYTES)

    def _excerpts(self, stream: FileStream, share: int, places: int) -> list[Piece]:
        """A file that cannot be read from the middle gives all of its share from the start."""
        file, found, size = stream.file, [], 0
        if plain_start(file, self._decoding.encoding) is None or file.size <= share:
            places = 1
        width = max(1, share // places)
        for piece in self._pieces(stream):
            found.append(piece)
            if (size := size + len(piece.data)) >= width:
                break
        for place in spread(file.size - width + 1, places)[1:]:
            data = file_window(file, place)(0, width)
            starts = line_spans(data)[0]
            stop = len(data) if place + width == file.size else starts[-1]
            found += [Piece.of(data[start:stop]) for start in starts[1:2]]
        return found

    def _add(self, file: str, piece: Piece) -> None:
        if piece.fault:
            cause = "it is longer than max_line_bytes. Raise that"
            self.first_error = self.first_error or BadSampleError(cause, file, f"line {piece.line}")
        records = self._reader.split(piece)
        self.size += len(piece.data)
        if not len(records):
            return
        # Most pieces hold nothing new, which pyarrow sees several times as fast.
        if self._reader.read_fast(records):
            self.seen.add_alike(len(records))
            return
        objects = []
        for line, content in zip(records.lines.tolist(), records, strict=True):
            try:
                objects.append(load_object(content, self._decoding))
            except BadSampleError as error:
                located = BadSampleError(error.cause, file, f"line {line}")
                self.first_error = self.first_error or located
        self.seen.add(objects)
        self._reader = JsonReader(fields_of(self.seen, (), file), self._decoding)


def _require_lines(head: bytes, file: str) -> None:
    if _ARRAY.match(head):
        raise DataError(
            f"{file} holds a JSON array, and JSON Lines has one object on each line. Convert it, "
            "as with jq -c '.[]', or pass fl.open the list that json.load gives."
        )
    if _INDENTED.match(head):
        raise DataError(
            f"{file} holds JSON that is spread over several lines, and JSON Lines has one object "
            "on each. Convert it, as with jq -c, or name its format with format= (--format)."
        )

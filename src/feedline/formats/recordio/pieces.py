"""Cutting a stream into runs of records, in one pass and without an index."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from feedline.core.errors import BadSampleError, DataError
from feedline.core.source import READ_BYTES
from feedline.core.storage_interface import File
from feedline.formats.recordio import MAGIC, framing
from feedline.formats.recordio.framing import HEAD, Buffer, Damage
from feedline.formats.records import Fetched, locate_in_stream
from feedline.stores.streams import FileStream, Stream

_PREVIEW_BYTES = 64 << 10
_FILE_PIECE_BYTES = 8 << 20
"""Records decode at the speed of a copy, so that a smaller piece is mostly overhead."""
_LARGEST_READ = 16 << 20


@dataclass(frozen=True)
class Piece:
    """A run of records. With `damage`, its one record stands for the rest of the file."""

    fetched: Fetched
    damage: Damage | None = None


class _PlainFile:
    """Windows onto an uncompressed file, which is read at least `least` bytes at a time."""

    def __init__(self, file: File, least: int) -> None:
        self.size: int | None = file.size
        self._file = file
        self._least = least
        self._data: Buffer = np.empty(0, np.uint8)
        self._start = 0

    def window(self, offset: int, length: int) -> Buffer:
        """Fewer than `length` bytes only at the end. Offsets do not go back."""
        left = max(0, self._file.size - offset)
        if offset + min(length, left) > self._start + len(self._data) and left:
            size = min(max(length, self._least), left)
            self._data, self._start = self._file.load([(offset, size)])[0], offset
        return self._data[offset - self._start :][:length]


class _Buffered:
    """The same for a stream, whose `size` is known once its end is reached."""

    def __init__(self, content: BinaryIO) -> None:
        self.size: int | None = None
        self._content = content
        self._data = memoryview(b"")
        self._start = 0

    def window(self, offset: int, length: int) -> Buffer:
        self._data, self._start = self._data[offset - self._start :], offset
        parts: list[bytes | memoryview] = [self._data]
        held = len(self._data)
        while held < length and self.size is None:
            # In steps, so that a length that is a lie takes no memory.
            parts.append(more := self._content.read(asked := min(length - held, _LARGEST_READ)))
            held += len(more)
            if len(more) < asked:
                self.size = offset + held
        if len(parts) > 1:
            self._data = memoryview(b"".join(parts))
        return np.frombuffer(self._data, np.uint8)[:length]


@contextlib.contextmanager
def _opened(stream: Stream, preview: bool, remote: bool) -> Iterator[_PlainFile | _Buffered]:
    if isinstance(stream, FileStream):
        given = stream.compression
        if (framing.compression(stream.file) if given == "infer" else given) == "none":
            yield _PlainFile(stream.file, _LARGEST_READ if remote and not preview else 0)
            return
    with stream.open(preview) as content:
        yield _Buffered(content)


def cut(
    streams: Iterable[Stream],
    most: int,
    sample_bytes: int = 1,
    preview: bool = False,
    remote: bool = False,
) -> Generator[Piece, None, None]:
    """All records, each of at most `most` bytes. Their indices count from their stream's start."""
    # A piece's count is bounded too, since a tiny bad record decodes as large as a sound one.
    step = max(1, 4 * _LARGEST_READ // sample_bytes)
    for stream in streams:
        yield from _cut(stream, most, step, preview, remote)


def _cut(stream: Stream, most: int, step: int, preview: bool, remote: bool) -> Iterator[Piece]:
    locate = functools.partial(locate_in_stream, stream.name)
    offset = number = 0
    with _opened(stream, preview, remote) as content:
        size = _FILE_PIECE_BYTES if isinstance(content, _PlainFile) else READ_BYTES
        size = usual = min(most, _PREVIEW_BYTES if preview else size)
        while len(data := content.window(offset, size)):
            limits = framing.limits_in(data)
            if len(limits) == 1:
                if not offset and not MAGIC.startswith(data[:4].tobytes()):
                    raise DataError(
                        f"{stream.name}: {framing.FOREIGN}. Write it again, or leave it out."
                    ) from Damage(framing.FOREIGN, header=True)
                try:
                    data = _one_record(content, offset, most)
                except Damage as damage:
                    none = np.zeros(1, np.int64)
                    bad = {0: BadSampleError(str(damage), *locate(number))}
                    yield Piece(Fetched(none + number, data, none, none, bad, locate), damage)
                    return
                if not len(data):
                    raise framing.TooLargeError(stream.name, number, most)
                limits = np.array([0, len(data)])
            count = len(limits) - 1
            if offset + limits[-1] != content.size:
                # A round number, so that common batch sizes end where a piece ends.
                count -= count % (1 << max(0, count.bit_length() - 3))
            limits = limits[: count + 1]
            for first in range(0, count, step):
                own = limits[first : first + step + 1]
                indices = np.arange(number + first, number + first + len(own) - 1)
                yield Piece(Fetched(indices, data, own[:-1], np.diff(own), {}, locate))
            # Records of one size need no more than this again, and the rest would be read twice.
            even = count > 1 and limits[-1] == count * limits[1] and 2 * limits[-1] > usual
            size = int(limits[-1]) if even else usual
            offset, number = offset + int(limits[-1]), number + count


def _one_record(content: _PlainFile | _Buffered, start: int, most: int) -> Buffer:
    """The record at `start`, or no bytes if it is larger than `most`."""

    def head_at(at: int) -> memoryview:
        # Doubling, so that a record of many parts is not read again for each.
        reach = 1 << (at - start + HEAD).bit_length()
        return content.window(start, reach).data[at - start : at - start + HEAD]

    end = framing.record_end(head_at, start, start + most)
    fits = end - start <= most and (content.size is None or end <= content.size)
    data = content.window(start, end - start if fits else 0)
    if content.size is not None and end > content.size:
        raise framing.cut_off(content.size)
    return data

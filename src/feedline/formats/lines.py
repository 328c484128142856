"""Cutting a stream of UTF-8 at line ends (LF, CRLF or CR), into pieces that parse on their own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.memory_pool import empty
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices
from feedline.core.storage_interface import File
from feedline.core.text_decoding import as_utf8, codec_and_start
from feedline.jit.loading import Kernel
from feedline.stores.compressed import HEAD_BYTES, Rejoined, compression_of

Bytes: TypeAlias = NDArray[np.uint8]
Mask: TypeAlias = NDArray[np.bool_]
Window: TypeAlias = Callable[[int, int], Bytes]
"""Gives up to `length` bytes from an `offset`, fewer only at the end. Offsets never go back."""
EndFinder: TypeAlias = Callable[[Bytes, bool], tuple[int, int | None]]
"""Takes bytes that start with a record, and whether the stream ends with them. Gives the end of
the last whole record, or 0, and the offset of a quote that is still open, or None."""

LF, CR = b"\n\r"
PIECE_BYTES = 1 << 20
PASS_BYTES = 4 << 20
"""The size of pieces for a pass in stored order. With smaller ones, more batches span two."""
_PROBED_BYTES, _LONG_LINE_BYTES = 1 << 16, 256
COUNTING_KERNEL = Kernel("feedline.jit.byte_count")
"""Not worth loading Numba for. A format that loads a kernel of its own loads this one too."""


@dataclass
class Piece:
    """Whole records from byte `offset` and `line` (from 1) on. Their line ends may be `counted`.

    A piece with a `fault` has no data. It stands for one bad record whose end cannot be found,
    because it is too long or leaves a quote open.
    """

    data: Bytes
    offset: int
    line: int
    counted: int | None
    fault: Literal["long", "quote"] | None = None

    def __post_init__(self) -> None:
        self._spans = Lazy(functools.partial(line_spans, self.data))

    @property
    def spans(self) -> tuple[Indices, Indices]:
        """Its `line_spans`, which the first thread that asks finds for all."""
        return self._spans.get()

    @property
    def breaks(self) -> int:
        """How many line ends it holds."""
        if self.counted is not None:
            return self.counted
        stops = self.spans[1]
        return len(stops) - int(stops[-1] == len(self.data))

    @classmethod
    def of(cls, data: bytes | Bytes, offset: int = 0, line: int = 1) -> Piece:
        array = np.frombuffer(data, np.uint8)
        return cls(array, offset, line, _count_breaks(array))

    def line_sizes(self, rows: int) -> Indices | None:
        """Each row's bytes, or None unless every line is one row and ends in LF."""
        if not rows or rows != self.breaks or self.data[-1] != LF or holds(self.data, CR):
            return None
        return np.diff(np.flatnonzero(_equal(self.data, LF)), prepend=-1) - 1

    def after(self, size: int) -> Piece:
        """The piece without its first `size` bytes, which must be whole records."""
        gone = _count_breaks(self.data[:size])
        return Piece(self.data[size:], self.offset + size, self.line + gone, self.breaks - gone)


def _equal(data: Bytes, byte: int) -> Mask:
    # One thread cuts at a time, and new memory would cost it more than the comparison.
    found: Mask = np.equal(data, byte, out=empty(data.shape, np.dtype(bool)))
    return found


def holds(data: Bytes, byte: int) -> bool:
    kernel = COUNTING_KERNEL.get(worthwhile=False)
    return bool(kernel.count(data, byte) if kernel else _equal(data, byte).any())


def _count_breaks(data: Bytes) -> int:
    if kernel := COUNTING_KERNEL.get(worthwhile=False):
        return int(kernel.count(data, LF))
    feeds, returns = _equal(data, LF), _equal(data, CR)
    if not returns.any():
        return int(np.count_nonzero(feeds))
    np.greater(returns[:-1], feeds[1:], out=returns[:-1])
    return int(np.count_nonzero(feeds) + np.count_nonzero(returns))


def all_are(data: Bytes, places: Indices, byte: int) -> bool:
    """Cheap beside other threads: after each step of NumPy's, a thread queues for the GIL."""
    return data.take(places).tobytes().count(byte) == len(places)


def line_breaks(data: Bytes) -> Indices:
    """The position of each CR and LF."""
    return _breaks_among(data, _low_bytes(data))


def _low_bytes(data: Bytes) -> Indices:
    """The positions of bytes up to CR. Where they are rare, eight are passed over at a time."""
    words = empty((-(-len(data) // 8),), np.dtype(np.uint64))
    words[-1:] = 0
    marks = np.less_equal(data, CR, out=words.view(bool)[: len(data)])
    first = marks[:_PROBED_BYTES]
    if np.count_nonzero(first) * _LONG_LINE_BYTES > len(first):
        return np.flatnonzero(marks)
    marked = np.flatnonzero(words.astype(bool))
    rows, within = np.divmod(np.flatnonzero(words.take(marked).view(bool)), 8)
    return 8 * marked[rows] + within


def _breaks_among(data: Bytes, low: Indices) -> Indices:
    return low.compress((data[low] == LF) | (data[low] == CR))


def line_spans(data: Bytes) -> tuple[Indices, Indices]:
    """Where each line starts, and where it stops before its line end."""
    stops = lasts = _low_bytes(data)
    if not all_are(data, stops, LF):
        breaks = _breaks_among(data, stops)
        second_half = (data[breaks] == LF) & (data[breaks - 1] == CR) & (breaks > 0)
        stops = breaks[~second_half]
        lasts = breaks[np.append(~second_half[1:], True)[: len(breaks)]]
    starts = np.append(0, lasts + 1)
    return (starts, np.append(stops, len(data))) if starts[-1] < len(data) else (starts[:-1], stops)


def arrow_spans(data: Bytes, starts: Indices, stops: Indices, kind: Any) -> Any:
    """A copy of these spans, which must ascend, as an Arrow array. Its UTF-8 is not checked."""
    import pyarrow as pa

    # The spans and the gaps between them are one array over the data.
    edges = np.zeros(2 * len(starts) + 1, np.int64 if kind == pa.large_string() else np.int32)
    edges[1::2], edges[2::2] = starts, stops
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    both = pa.Array.from_buffers(kind, len(edges) - 1, buffers)
    return both.take(np.arange(1, len(edges), 2, dtype=edges.dtype))


def whole_lines(content: bytes) -> bytes:
    """The content up to and including its last line end."""
    return content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]


def stream_window(
    read: Callable[[int], bytes], read_into: Callable[[Any], int] | None = None
) -> Window:
    """A window over a stream whose `read(n)` gives fewer than n bytes only at the end.

    `read_into` spares a copy, once a first read has shown that the stream is not small.
    """
    held, start, ended = np.empty(0, np.uint8), 0, False

    def window(offset: int, length: int) -> Bytes:
        nonlocal held, start, ended
        held, start = held[offset - start :], offset
        if (size := len(held)) < length and not ended:
            if read_into and offset:
                both = empty((length,), held.dtype)
                both[:size] = held
                held = both[: size + read_into(both[size:].data)]
            else:
                more = np.frombuffer(read(length - size), np.uint8)
                held = np.concatenate([held, more], out=empty((size + len(more),), held.dtype))
            ended = len(held) < length
        return held[:length]

    return window


def text_window(content: Any, encoding: str | None, name: str) -> Window:
    """A window over the content of an open `Stream`, as UTF-8."""
    head = content.read(4)
    as_it_is = codec_and_start(head, encoding)[0] == "utf-8"
    read = as_utf8(Rejoined(head, content).read, encoding, name)
    return stream_window(read, content.readinto if as_it_is else None)


def plain_start(file: File, encoding: str | None) -> int | None:
    """The offset of the text in a file of uncompressed UTF-8, and None for any other file."""
    head = file.read(0, min(file.size, HEAD_BYTES))
    codec, start = codec_and_start(head, encoding)
    return start if codec == "utf-8" and compression_of(head) == "none" else None


def file_window(file: File, start: int) -> Window:
    """A window over the file from `start` on."""

    def window(offset: int, length: int) -> Bytes:
        offset += start
        length = min(length, file.size - offset)
        return file.load([(offset, length)])[0]

    return window


def last_line_end(data: Bytes, last: bool) -> tuple[int, None]:
    """The `EndFinder` for formats in which every line is a record."""
    if last:
        return len(data), None
    for start in (max(0, len(data) - 4096), 0):
        if lines := whole_lines(data[start:].tobytes()):
            return start + len(lines), None
    return 0, None


def cut_lines(
    window: Window,
    max_line_bytes: int,
    size: int = PIECE_BYTES,
    most_lines: int = 1 << 30,
    find_end: EndFinder = last_line_end,
    with_spans: bool = False,
) -> Iterator[Piece]:
    """Pieces of about `size` bytes and `most_lines` lines at most.

    After a record with a fault, cutting goes on with the next line. A record over
    `max_line_bytes` that fits into a piece is not noticed here. Cutting `with_spans` spares a
    pass to those who need them, and ignores `most_lines`.
    """

    def end_of(data: Bytes, last: bool) -> tuple[int, int | None]:
        half_of_crlf = not last and data[-1] == CR
        return find_end(data[:-1] if half_of_crlf else data, last)

    offset, line, wanted = 0, 1, size
    before: Piece | None = None
    while len(data := window(offset, wanted)):
        # Asked only now, when the worker that took the piece has had time to find its spans.
        line, before = line + (before.breaks if before else 0), None
        last = len(data) < wanted
        end, opened = end_of(data, last)
        if end:
            breaks = None if with_spans else _count_breaks(data[:end])
            if breaks and breaks > most_lines:
                limit = min(end, line_breaks(data[:end])[most_lines] + 2)
                end = end_of(data[:limit], False)[0] or end
                breaks = _count_breaks(data[:end])
            yield (before := Piece(data[:end], offset, line, breaks))
            offset += end
        elif not last and wanted < max_line_bytes + 2:
            wanted = min(4 * wanted, max_line_bytes + 2)
            continue
        else:
            yield Piece(
                np.empty(0, np.uint8), offset, line, 0, "long" if opened is None else "quote"
            )
            start = len(data) - 1 if opened is None else opened
            line += 1 + _count_breaks(data[:start])
            offset = _next_line(window, offset + start)
        wanted = size


def _next_line(window: Window, offset: int) -> int:
    while len(data := window(offset, 1 << 16)):
        if len(breaks := line_breaks(data)):
            offset += int(breaks[0])
            return offset + 1 + (window(offset, 2).tobytes() == b"\r\n")
        offset += len(data)
    return offset

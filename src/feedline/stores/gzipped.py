"""Reading from anywhere in a gzip or zlib file, in bounded memory."""

from __future__ import annotations

import functools
import threading
import zlib
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from feedline.core.errors import BadSampleError, explain
from feedline.core.per_process_value import Lazy
from feedline.core.storage_interface import File
from feedline.stores.read_ahead import reading_ahead

MAGIC = b"\x1f\x8b\x08"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_INPUT_BYTES = 32 * 1024
_OUTPUT_BYTES = 1 << 20
_RECENT = 4


def is_zlib(head: bytes) -> bool:
    """Whether a zlib stream may start so. One in a thousand other files does too."""
    return len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0


def inflated_start(data: bytes, most: int) -> bytes:
    """The first `most` decompressed bytes of gzip or zlib data. Other data gives none."""
    try:
        return zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, most)
    except zlib.error:
        return b""


@dataclass
class _Cursor:
    """An inflater's state: `offset` bytes of output from the file's first `consumed` bytes."""

    offset: int = 0
    consumed: int = 0
    inflater: Any = None
    """None between two of the file's members."""

    def copy(self) -> _Cursor:
        return replace(self, inflater=self.inflater and self.inflater.copy())


class _Trail:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.marks: dict[int, _Cursor] = {}


class Gzipped:
    """A gzip file's content. It is thread-safe and can be pickled.

    A read goes on from where a recent one ended, or from the last mark before it. Reads leave a
    mark every `spacing` bytes, and each costs about 70 KiB.
    """

    def __init__(self, file: File, spacing: int = 1 << 62) -> None:
        self._file = file
        self._spacing = spacing
        self._trail = Lazy(_Trail)
        self._recent = Lazy(functools.partial(deque[_Cursor], maxlen=_RECENT), handle=True)
        self._input = Lazy(functools.partial(reading_ahead, file, 1 << 20), handle=file.remote)
        self.size: int | None = None
        """The inflated size, once a read has reached the end."""
        self.cut = False
        """Whether the stream turned out to be truncated."""

    def read_up_to(self, offset: int, length: int) -> bytes:
        trail, recent = self._trail.get(), self._recent.get()
        # One at a time, so that the next block's reader finds this one's cursor.
        with trail.lock:
            # Marks are left without gaps, so their count names the last one.
            mark = trail.marks.get(min(offset // self._spacing, len(trail.marks)), _Cursor())
            before = [cursor for cursor in recent if cursor.offset <= offset]
            cursor = max([mark, *before], key=lambda cursor: cursor.offset).copy()
            pieces = []
            while cursor.offset < offset + length:
                wanted = cursor.offset >= offset
                most = (offset + length if wanted else offset) - cursor.offset
                to_mark = self._spacing - cursor.offset % self._spacing
                piece = self._advance(cursor, min(most, to_mark, _OUTPUT_BYTES))
                if not piece:
                    self.size, self.cut = cursor.offset, cursor.inflater is not None
                    break
                if wanted:
                    pieces.append(piece)
                if len(piece) == to_mark:
                    trail.marks[cursor.offset // self._spacing] = cursor.copy()
            recent.append(cursor)
        return b"".join(pieces)

    def _advance(self, cursor: _Cursor, most: int) -> bytes:
        """Inflate up to `most` bytes. The result is empty only at the end."""
        while True:
            left = self._file.size - cursor.consumed
            data = self._input.get()(cursor.consumed, min(left, _INPUT_BYTES))
            if cursor.inflater is None:
                if not data:
                    return b""
                if not data[0]:  # Tapes and some tools pad with zeros.
                    cursor.consumed += len(data) - len(data.lstrip(b"\0"))
                    continue
                cursor.inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            inflater = cursor.inflater
            try:
                piece: bytes = inflater.decompress(data, most)
            except zlib.error as error:
                kind = "zlib" if is_zlib(self._file.read(0, min(2, self._file.size))) else "gzip"
                cause = f"its {kind} stream is damaged ({explain(error)})"
                raise BadSampleError(cause, self._file.path) from None
            rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            cursor.consumed += len(data) - len(rest)
            cursor.offset += len(piece)
            if inflater.eof:
                cursor.inflater = None
            if piece or not data:
                return piece

    def close(self) -> None:
        self._trail.drop()
        self._recent.drop()
        self._input.drop()

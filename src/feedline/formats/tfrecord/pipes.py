"""TFRecord from pipes, which are read from start to end."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.ragged import edges
from feedline.core.rows_by_column import Rows
from feedline.core.source import StreamingSource
from feedline.formats.memory_limit import require_room
from feedline.formats.records import Fetched, locate_in_stream
from feedline.formats.tfrecord.framing import HEAD, record_size, starts_zipped
from feedline.formats.tfrecord.read import decoders_for
from feedline.formats.tfrecord.survey import FeatureOptions, Survey
from feedline.stores.compressed import decompressed
from feedline.stores.streams import Stream

_PIECE_BYTES = 1 << 20
_SURVEYED_PIECES = 8


class TFRecordPipes(StreamingSource):
    def __init__(
        self, options: FeatureOptions, streams: Sequence[Stream], columns: Sequence[str] | None
    ) -> None:
        self._streams = streams
        survey, size, count = Survey(), 0, 0
        with contextlib.closing(_pieces(streams[0], preview=True)) as pieces:
            for fetched in itertools.islice(pieces, _SURVEYED_PIECES):
                survey.add(fetched)
                size, count = size + len(fetched.buffer), count + len(fetched.indices)
        (self._decoder,) = decoders_for(streams[0].name, columns, [survey], options)
        self.schema = self._decoder.schema
        self.sample_bytes = size // count + sum(c.nbytes or 64 for c in self.schema.values())

    def pieces(self, preview: bool = False) -> Generator[Fetched, None, None]:
        for stream in self._streams:
            yield from _pieces(stream, preview)

    def decode(self, fetched: Fetched) -> Rows:
        return self._decoder.rows(fetched)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._streams[0].name, None


def _pieces(stream: Stream, preview: bool) -> Generator[Fetched, None, None]:
    with stream.open_raw(preview=True) as raw:
        head = raw.read(HEAD)
    # A pipe's zlib has too short a mark to be inferred, and "gzip" reads it.
    kind = "none" if record_size(head) else "gzip" if starts_zipped(head) else "infer"
    with stream.open_raw(preview) as raw, decompressed(raw, kind, stream.name) as content:
        held, size, first = list[bytes](), 0, 0
        for record in _records(content, stream.name):
            held.append(record)
            size += len(record)
            if size >= _PIECE_BYTES:
                yield _fetched(held, stream.name, first)
                held, size, first = [], 0, first + len(held)
        if held:
            yield _fetched(held, stream.name, first)


def _records(content: BinaryIO, name: str) -> Iterator[bytes]:
    """After damage, one empty record stands for the rest."""
    while head := content.read(HEAD):
        size = record_size(head) or 0
        require_room(size, name)
        record = head + content.read(max(0, size - HEAD))
        yield record if len(record) == size else b""
        if len(record) != size:
            return


def _fetched(records: Sequence[bytes], name: str, first: int) -> Fetched:
    sizes = np.array(list(map(len, records)), np.int64)
    buffer = np.frombuffer(bytearray().join(records), np.uint8)
    cause = "the record is cut off, or its length is damaged, so the rest cannot be read"
    bad = {} if records[-1] else {len(records) - 1: BadSampleError(cause)}
    locate = functools.partial(locate_in_stream, name)
    return Fetched(first + np.arange(len(records)), buffer, edges(sizes)[:-1], sizes, bad, locate)

"""RecordIO files and pipes as sources."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from feedline.core import arguments
from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import Hints, Source, StreamingSource
from feedline.formats.base import Request, estimated_sample_bytes
from feedline.formats.recordio import RECORDIO_SUFFIXES
from feedline.formats.recordio.decode import Tensors
from feedline.formats.recordio.features import Feature
from feedline.formats.recordio.framing import MOST_BYTES, framing
from feedline.formats.recordio.images import Images, is_image_record
from feedline.formats.recordio.pieces import Piece, cut
from feedline.formats.records import Records, blocks_of
from feedline.stores.streams import FileStream, Stream

_TRIED_RECORDS = 100


def _learn(
    pieces: Generator[Piece, None, None],
    place: str,
    columns: Sequence[str] | None,
    ragged: Sequence[str],
    total_bytes: int = 0,
) -> tuple[Images | Tensors, int]:
    """The decoder for the first sound record, and about how much memory its sample takes."""
    errors: list[BadSampleError] = []
    with contextlib.closing(pieces):
        for piece, row in ((p, row) for p in pieces for row in range(len(p.fetched.starts))):
            try:
                record = piece.fetched.record(row)
                decoder = (
                    Images(record, place, columns, ragged)
                    if is_image_record(record)
                    else Tensors.like(record, place, columns, ragged, total_bytes)
                )
                return decoder, _sample_bytes(decoder.schema, len(record))
            except BadSampleError as error:
                errors.append(piece.fetched.placed(error.cause, row))
                if len(errors) == _TRIED_RECORDS:
                    break
    if not errors:
        raise DataError(f"{place} holds no records. Check the path.")
    raise DataError(
        f"{errors[0].summary}. No record near the start gives a schema. Feedline reads RecordIO "
        "files of SageMaker's protobuf records and of MXNet's images."
    )


def _sample_bytes(schema: Schema, record_bytes: int) -> int:
    # A key grows from its varint to 8 bytes.
    growth = 2 if any(column.form == "sparse" for column in schema.values()) else 1
    return estimated_sample_bytes(schema, growth * record_bytes)


class RecordFiles(Source, StreamingSource):
    plain_reader = "protobuf"

    def __init__(
        self,
        request: Request,
        *,
        ragged: Sequence[str] = (),
        max_record_size: int | str = MOST_BYTES,
    ) -> None:
        self._most = arguments.byte_count("max_record_size", max_record_size)
        ragged = arguments.names("ragged", ragged)
        self._files = request.files("RecordIO", RECORDIO_SUFFIXES)
        place, store = request.place.label, self._files.store
        self.hints, self.sample_bytes = Hints(remote=store.remote), 1
        if request.stored is None:
            total = (store.size(self._files.path(0)) or 0) * len(self._files)
            pieces = self.pieces(preview=True)
            self._decoder, self.sample_bytes = _learn(pieces, place, request.columns, ragged, total)
        elif ragged:
            raise UsageError(f"{place} has its schema in feedline.json. Leave out ragged=.")
        else:
            features = [Feature.written(*pair) for pair in request.stored.items()]
            self._decoder = Tensors(features, complete=False)
            self.sample_bytes = _sample_bytes(request.stored, request.sample_bytes or 1)
        self.schema = self._decoder.schema

    @functools.cached_property
    def _records(self) -> Records:
        return Records(self._files, framing(self._most))

    @functools.cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return blocks_of([self._records])

    def pieces(self, preview: bool = False) -> Generator[Piece, None, None]:
        streams = (FileStream(self._files.file(number)) for number in range(len(self._files)))
        return cut(streams, self._most, self.sample_bytes, preview, self.hints.remote)

    def fetch(self, blocks: Indices) -> Piece:
        return Piece(self._records.fetch(self.blocks.members(blocks)))

    def decode(self, fetched: Any) -> Rows:
        return self._decoder.rows(fetched)

    def read_plain(self, index: int) -> Sample:
        try:
            return self._decoder.sample(self._records.read(index))
        except BadSampleError as error:
            raise self._records.placed(error, index) from None

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._records.locate(index)

    def fingerprint(self) -> str:
        return f"{self._files.fingerprint()} {sorted(self.schema)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self._records.paths(self.blocks.members(blocks))

    def close(self) -> None:
        if "_records" in self.__dict__:
            self._records.close()


class RecordPipes(StreamingSource):
    def __init__(
        self,
        streams: Sequence[Stream],
        columns: Sequence[str] | None,
        *,
        ragged: Sequence[str] = (),
        max_record_size: int | str = MOST_BYTES,
    ) -> None:
        self._most = arguments.byte_count("max_record_size", max_record_size)
        ragged = arguments.names("ragged", ragged)
        self._streams, self.sample_bytes = streams, 1
        pieces = self.pieces(preview=True)
        self._decoder, self.sample_bytes = _learn(pieces, streams[0].name, columns, ragged)
        self.schema = self._decoder.schema

    def pieces(self, preview: bool = False) -> Generator[Piece, None, None]:
        return cut(self._streams, self._most, self.sample_bytes, preview)

    def decode(self, fetched: Any) -> Rows:
        return self._decoder.rows(fetched)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._streams[0].name, None

"""The reader of RecordIO-protobuf."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import numpy as np

from feedline.compat.mlio.errors import SchemaError, corrupt, described
from feedline.compat.mlio.instances import SIZE, Instances, Part
from feedline.compat.mlio.params import DataReaderParams
from feedline.compat.mlio.reader import EngineReader, checked
from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices
from feedline.core.schema import Schema
from feedline.formats.recordio.decode import Tensors
from feedline.formats.recordio.framing import LONGEST_PART, payload_of
from feedline.formats.recordio.pieces import Piece, cut
from feedline.formats.records import Fetched

_MOST_RECORD_BYTES = 1 << 30
_MOST_PREVIEWED_BYTES = 64 << 20


def sound_pieces(source: Instances, store: int, preview: bool) -> Generator[Piece, None, None]:
    """One store's RecordIO pieces. Damaged framing is an error, and not a bad instance."""
    streams, remote = [source.stream(store, preview)], source.dataset[store]._remote
    with contextlib.closing(
        cut(streams, _MOST_RECORD_BYTES, source.sample_bytes, preview, remote)
    ) as pieces:
        for piece in pieces:
            if piece.damage is not None:
                raise corrupt(piece.damage, f"{piece.fetched.bad[0].summary}.")
            yield piece


def payload_sizes(fetched: Fetched) -> Indices:
    words = fetched.buffer[: len(fetched.buffer) & ~3].view("<u4")
    sizes: Indices = words[1:].take(fetched.starts >> 2).astype(np.int64)
    for row in np.flatnonzero(sizes > LONGEST_PART).tolist():
        sizes[row] = len(payload_of(fetched.record(row)))
    return sizes


class _Records(Instances):
    def __init__(self, params: DataReaderParams) -> None:
        super().__init__(params.dataset)
        self._first = params.num_instances_to_skip + params.shard_index * (params.num_shards > 1)

    def features(self) -> Schema | None:
        """From the first record after skipping and sharding, or else the last one previewed."""
        row, seen = self._first, 0
        with contextlib.closing(self.pieces(preview=True)) as pieces:
            for _, piece in pieces:
                sizes = piece.fetched.sizes
                seen += int(sizes.sum())
                if row < len(sizes) or seen > _MOST_PREVIEWED_BYTES:
                    return self._like(piece, min(row, len(sizes) - 1))
                row -= len(sizes)
        return None

    def _like(self, piece: Piece, row: int) -> Schema:
        try:
            self._decoder = Tensors.like(piece.fetched.record(row), "the data set")
        except BadSampleError as error:
            raise SchemaError(f"{described(piece.fetched.placed(error.cause, row))}.") from None
        return self._decoder.schema

    def cut(self, store: int, preview: bool) -> Generator[Any, None, None]:
        return sound_pieces(self, store, preview)

    def part(self, store: int, piece: Any) -> Part:
        rows = self._decoder.rows(piece)
        bad = {row: BadSampleError(error.cause) for row, error in rows.bad.items()}
        return Part(rows.columns | {SIZE: payload_sizes(piece.fetched)}, rows.size, bad, store)


class RecordIOProtobufReader(EngineReader):
    def __init__(self, data_reader_params: DataReaderParams) -> None:
        params = checked(data_reader_params)
        super().__init__(params, _Records(params))

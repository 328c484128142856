"""Reading and writing pickled samples."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import BinaryIO

from feedline.core.collate import as_sample
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column
from feedline.core.source import Hints
from feedline.formats.base import Format, Output, Request, one_shard
from feedline.formats.numpy_files import npy
from feedline.formats.pickles import PICKLE_SUFFIXES
from feedline.formats.sample_files import SampleFiles, numbered_samples
from feedline.formats.unpickle import unpickle
from feedline.stores.seekable import read_whole


class PickleFiles(SampleFiles):
    plain_reader = "pickle"
    hints = Hints(holds_gil=True)

    def __init__(self, request: Request, *, ragged: Sequence[str] = ()) -> None:
        super().__init__(request, [request.files("pickle", PICKLE_SUFFIXES)], ragged)

    def parse(self, group: int, data: bytes) -> Sample:
        return as_sample(unpickle(data))

    def load(self, group: int, native: str | BinaryIO) -> Sample:
        # Not `pickle.load`: no reader may run code from a data file.
        return self.parse(group, read_whole(native))


def write(output: Output) -> None:
    for stem, sample in numbered_samples(output):
        (output.folder / f"{stem}.pkl").write_bytes(pickle.dumps(sample, protocol=5))


def holds(column: Column) -> bool:
    return npy.holds(column) or column.kind in ("text", "bytes")


PICKLE = Format("pickle", PickleFiles, write, holds, shards=one_shard)

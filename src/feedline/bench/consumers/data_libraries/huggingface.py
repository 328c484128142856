"""Hugging Face's `datasets` on text, from the Arrow file that it keeps in its cache."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.bench.consumers.base import CannotRun, Work, files_of
from feedline.bench.consumers.data_libraries import read_loops
from feedline.bench.consumers.data_libraries.base import Ordinary, printed, require_simple, stored

_BUILDERS = {"jsonl": "json", "text": "text", "parquet": "parquet"}
_CACHED_ROWS = 1000
"""How many rows `datasets` puts into one record batch."""


def _cache(work: Work) -> Path:
    assert work.scratch is not None
    return work.scratch / "datasets.arrow"


class Datasets(Ordinary):
    imports = ("datasets",)
    reads = tuple(_BUILDERS)
    default_for = ("jsonl", "text")
    reader = "datasets, from its Arrow copy of the data, whose making is not timed"
    shuffle = "full"

    def __init__(self, work: Work) -> None:
        import datasets

        super().__init__(work)
        self._dataset = datasets.Dataset.from_file(str(_cache(work)))

    @classmethod
    def refusal(cls, format: str, source_format: str) -> str | None:
        own_copy = "it makes a copy of its own, so it is measured only on raw"
        return super().refusal(format, source_format) if format == "raw" else own_copy

    @classmethod
    def prepare(cls, work: Work) -> None:
        """`load_dataset` would copy all of the data, and this copies the samples to be read."""
        import pyarrow as pa

        require_simple(work)
        source, schema = work.data._view.source, work.data.schema
        if stored(work)[3]:
            raise CannotRun("its usual code does not fill missing values")
        types = pa.schema(
            (name, pa.string() if c.kind == "text" else pa.from_numpy_dtype(c.dtype))
            for name, c in schema.items()
        )
        draft = _cache(work).with_suffix(".draft")
        with pa.ipc.new_stream(str(draft), types) as file:
            for start in range(0, len(source), 64 * _CACHED_ROWS):
                rows = work.data.take(np.arange(start, min(len(source), start + 64 * _CACHED_ROWS)))
                table = pa.table([np.asarray(rows[name]) for name in schema], schema=types)
                file.write_table(table, _CACHED_ROWS)
        os.replace(draft, _cache(work))  # The earlier one may still be mapped.

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [0]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        return read_loops.shuffled_dataset(
            self._dataset, self.work.batch_size, self.work.seed + number
        )

    @classmethod
    def code(cls, work: Work, target: str | None) -> list[str]:
        files = list(map(glob.escape, files_of(stored(work)[0])))
        return [
            "import datasets",
            "",
            *printed(read_loops.shuffled_dataset),
            "# This copies the data into the cache of `datasets`, once. It was not measured.",
            "# It finds the types itself: text that looks like a date may become a timestamp, and",
            "# all files need the same columns, those that are not used too.",
            f"dataset = datasets.load_dataset({_BUILDERS[work.data.format]!r}, "
            f"data_files={files!r}, split='train')",
            f"dataset = dataset.select_columns({list(work.data.schema)!r})",
            f"for batch in shuffled_dataset(dataset, {work.batch_size}, seed=0):",
        ]

"""Searching a format's own settings: codec, and chunk, row-group or shard size."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from feedline.api.writing import writer_for
from feedline.bench.cell_runner import Runner
from feedline.bench.cell_types import Cell, Storage
from feedline.bench.dsi_adapters.as_benchmark_data import is_own

_CODECS = {
    "hdf5": ("gzip", "lzf"),
    "zarr": ("none", "blosc", "gzip"),
    "parquet": ("none", "lz4", "zstd"),
    "arrow": ("lz4", "zstd"),
    "tfrecord_single": ("gzip",),
}
_SIZES = {
    "chunk_rows": (1 << 16, 1 << 20, 4 << 20),
    "row_group_size": (1 << 20, 4 << 20, 32 << 20),
    "shard_size": (8 << 20, 32 << 20, 128 << 20),
}
"""For each option that counts samples, the bytes to aim at."""
_GAIN = 1.05
_HOPELESS = 1.5


def _ladders(format: str, sample_bytes: int, samples: int) -> Iterator[tuple[str, list[Any]]]:
    """Each option's values to try, ordered so that a hopeless one rules out the later ones."""
    writer = writer_for(format)
    assert writer.write is not None
    own = inspect.signature(writer.write).parameters.keys() & _SIZES.keys()
    for name in own or ["shard_size"] * bool(writer.container and writer.shards):
        counts = (1 << (max(1, size // sample_bytes).bit_length() - 1) for size in _SIZES[name])
        yield name, [count for count in dict.fromkeys(counts) if count < samples]
    yield "compression", list(_CODECS.get(format, ()))


def tune_storage(runner: Runner, best: Cell, allowance: Callable[[], float]) -> None:
    """Change one option at a time, and keep what wins. `allowance` is 0 when time is up."""
    format = best.key.storage.format
    if format == "raw" or is_own(runner.subset.spec, format):
        return
    for name, values in _ladders(format, runner.subset.sample_bytes, len(runner.subset.data)):
        start, previous = best, None
        for value in values:
            if not allowance():
                return
            options = dict(start.key.storage.options) | {name: value}
            storage = Storage(format, tuple(sorted(options.items())))
            cell = runner.cell(replace(start.key, storage=storage))
            if cell.open and not cell.ok:
                runner.try_out(cell, start.parallelism, allowance())
            if cell.ok and cell.mean_seconds * _GAIN < best.mean_seconds:
                best = cell
            elif not cell.ok or cell.mean_seconds > _HOPELESS * best.mean_seconds:
                runner.conversions.discard(storage)
                improving = previous is None or (cell.ok and cell.mean_seconds < previous)
                if name == "compression" or not improving:
                    break
            previous = cell.mean_seconds if cell.ok else previous

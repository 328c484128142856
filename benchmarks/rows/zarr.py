"""Zarr with zstd and one sample a chunk, shuffled, in batches of 32."""

from __future__ import annotations

from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checks import same_samples
from benchmarks.data.arrays import zarr_frames
from benchmarks.row import CORES, Batches, Epochs, Peer, Row, feedline, in_order, random_batches

SIZE = 32


def tensorstore(path: Path, way: str) -> Batches:
    import tensorstore as ts

    spec = {"driver": "zarr3", "kvstore": f"file://{path}/", "recheck_cached_data": False}
    array = ts.open(spec, read=True).result()

    def epoch() -> Batches:
        reads: deque[Any] = deque()
        for numbers in random_batches(array.shape[0], SIZE):
            if way == "indexed":
                reads.append(array[np.sort(numbers)].read())
            else:
                reads.append(ts.stack([array[number] for number in numbers.tolist()]).read())
            if len(reads) > CORES:
                yield {"data": reads.popleft().result()}
        while reads:
            yield {"data": reads.popleft().result()}

    return Epochs(epoch)


def zarrs(path: Path, setting: tuple[str, int]) -> Batches:
    import zarr

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    (way, threads), array = setting, zarr.open_array(path, mode="r")

    def read(numbers: Any) -> dict[str, Any]:
        if way == "indexed":
            return {"data": array.oindex[np.sort(numbers)]}
        return {"data": np.stack([array[number] for number in numbers.tolist()])}

    return Epochs(lambda: in_order(read, random_batches(array.shape[0], SIZE), threads))


def row(name: str, work: str, sharded: bool) -> Row:
    ways = [("stacked", CORES)] if sharded else [("indexed", CORES), ("indexed", 2 * CORES)]
    peers = [
        Peer("TensorStore", tensorstore, ["indexed", "stacked"]),
        Peer("zarrs", zarrs, ways),
    ]
    loader = feedline(SIZE, shuffle=True)
    return Row(name, work, partial(zarr_frames, sharded), loader, peers, same_samples, 1, 1.3)


ROWS = [row("C1", "Zarr with zstd", False), row("C2", "Zarr with zstd, sharded", True)]

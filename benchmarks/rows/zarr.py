"""Zarr with zstd and one sample a chunk, shuffled, in batches of 32."""

from __future__ import annotations

import functools
import os
import threading
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checks import same_samples
from benchmarks.data.arrays import zarr_frames
from benchmarks.row import (
    CORES,
    Batches,
    Epochs,
    Peer,
    Row,
    feedline,
    in_order,
    on_all_cores,
    random_batches,
)

SIZE, CHUNK_BYTES = 32, 256 * 256 * 2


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


def unzstd_only(path: Path) -> None:
    """Each thread reads a chunk into one buffer and decompresses it into another, in file order."""
    import numcodecs

    codec, own = numcodecs.Zstd(), threading.local()

    def unzstd(frame: tuple[str, int, int]) -> None:
        if not hasattr(own, "buffers"):
            own.buffers = memoryview(bytearray(2 * CHUNK_BYTES)), bytearray(CHUNK_BYTES)
        (name, offset, size), (stored, out) = frame, own.buffers
        descriptor = os.open(name, os.O_RDONLY)
        os.preadv(descriptor, [stored[:size]], offset)
        os.close(descriptor)
        codec.decode(stored[:size], out)

    on_all_cores(unzstd, _frames(path))


@functools.cache
def _frames(path: Path) -> list[tuple[str, int, int]]:
    import zarr

    files, shards = list(map(str, path.glob("c/*/0/0"))), zarr.open_array(path, mode="r").shards
    if not shards:
        return [(file, 0, os.path.getsize(file)) for file in files]
    indexes = (Path(file).read_bytes()[-16 * shards[0] - 4 : -4] for file in files)
    spans = (np.frombuffer(index, "<u8").reshape(-1, 2).tolist() for index in indexes)
    return [(file, *span) for file, own in zip(files, spans, strict=True) for span in own]


def row(name: str, work: str, sharded: bool) -> Row:
    ways = [("stacked", CORES)] if sharded else [("indexed", CORES), ("indexed", 2 * CORES)]
    peers = [
        Peer("TensorStore", tensorstore, ["indexed", "stacked"]),
        Peer("zarrs", zarrs, ways),
    ]
    loader = feedline(SIZE, shuffle=True)
    data = functools.partial(zarr_frames, sharded)
    return Row(name, work, data, loader, peers, same_samples, 1, 1.3, unzstd_only, True)


ROWS = [row("C1", "Zarr with zstd", False), row("C2", "Zarr with zstd, sharded", True)]

"""HDF5, shuffled, against torch's DataLoader over h5py."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checks import same_samples
from benchmarks.data import arrays
from benchmarks.row import (
    CORES,
    Batches,
    Peer,
    Row,
    feedline,
    on_all_cores,
    read_only,
    torch_loader,
)


def open_array(path: Path) -> Any:
    """HDF5's chunk cache and its sieve of 64 KiB only add work when the order is random."""
    import h5py

    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0.75)
    file = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access)
    return h5py.Dataset(h5py.h5d.open(file, b"x"), readonly=True)


class Arrays:
    """Each worker opens the array once, and keeps the handle. A batch is "selected" in one call,
    or its samples are read one by one and "stacked" by NumPy or "collated" by torch."""

    def __init__(self, path: Path, way: str) -> None:
        self.path, self.way = path, way
        self.length = open_array(path).shape[0]
        self.array: Any = None

    def __len__(self) -> int:
        return int(self.length)

    def __getitems__(self, numbers: list[int]) -> Any:
        if self.array is None:
            self.array = open_array(self.path)
        if self.way == "selected":
            return {"x": self.array[np.sort(numbers)]}
        if self.way == "stacked":
            return {"x": np.array([self.array[number] for number in numbers])}
        return [{"x": self.array[number]} for number in numbers]


def torch_arrays(path: Path, setting: tuple[int, str]) -> Batches:
    from torch.utils.data import default_collate, default_convert

    workers, way = setting
    collate = default_collate if way == "collated" else default_convert
    batches: Batches = torch_loader(Arrays(path, way), 32, workers, collate_fn=collate)
    return batches


def torch_with(*settings: tuple[int, str]) -> list[Peer]:
    return [Peer("torch + h5py", torch_arrays, settings, ["torch"])]


def inflate_only(path: Path) -> None:
    import deflate

    chunks: list[Any] = []
    open_array(path).id.chunk_iter(chunks.append)
    with path.open("rb") as file:
        on_all_cores(
            lambda c: deflate.zlib_decompress(
                os.pread(file.fileno(), c.size, c.byte_offset), 1 << 18
            ),
            chunks,
        )


INLINE = [(0, "selected"), (0, "stacked")]
# In a worker, torch collates straight into shared memory.
IN_WORKERS = [(CORES, "collated"), (2 * CORES, "collated")]
row = functools.partial(Row, loader=feedline(32, shuffle=True), check=same_samples)
ROWS = [
    row(
        "3",
        "HDF5, contiguous, 256x256 float32",
        functools.partial(arrays.hdf5_planes, 8192, None),
        peers=torch_with(*INLINE, *IN_WORKERS),
        must_reach=1.5,
        goal=15,
        ceiling=read_only,
        cold=True,
    ),
    row(
        "4",
        "HDF5, gzip, one sample a chunk",
        functools.partial(arrays.hdf5_planes, 2048, "gzip"),
        peers=torch_with((0, "stacked"), (CORES, "stacked"), *IN_WORKERS),
        must_reach=1.5,
        goal=4,
        ceiling=inflate_only,
        ceiling_counts=True,
    ),
    row(
        "5",
        "HDF5, contiguous, 70 float32",
        functools.partial(arrays.hdf5_rows, 200_000),
        # Handing so small a batch over from a worker takes longer than reading it.
        peers=torch_with(*INLINE),
        must_reach=10,
        goal=30,
    ),
    row(
        "I",
        "2,000 small HDF5 files, shuffled, by CPU time",
        arrays.small_hdf5_files,
        peers=[Peer("Feedline unshuffled", lambda path, _: feedline(32)(path), [None])],
        must_reach=0.3,
        goal=0.7,
        measure="cpu_seconds",
    ),
]

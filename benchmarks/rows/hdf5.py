"""HDF5 and Zarr, shuffled, against torch's DataLoader over each format's own library."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.row import CORES, Batches, Peer, Row, on_all_cores, read_only, torch_loader


def open_array(path: Path) -> Any:
    """HDF5's chunk cache and its sieve of 64 KiB only add work when the order is random."""
    import h5py
    import zarr

    if path.suffix != ".h5":
        return zarr.open_array(path, mode="r")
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
        self.name = "x" if path.suffix == ".h5" else "data"
        self.length = open_array(path).shape[0]
        self.array: Any = None

    def __len__(self) -> int:
        return int(self.length)

    def __getitems__(self, numbers: list[int]) -> Any:
        if self.array is None:
            self.array = open_array(self.path)
        if self.way == "selected":
            return {self.name: self.array[np.sort(numbers)]}
        if self.way == "stacked":
            return {self.name: np.array([self.array[number] for number in numbers])}
        return [{self.name: self.array[number]} for number in numbers]


def torch_arrays(path: Path, setting: tuple[int, str]) -> Batches:
    from torch.utils.data import default_collate, default_convert

    workers, way = setting
    collate = default_collate if way == "collated" else default_convert
    batches: Batches = torch_loader(Arrays(path, way), 32, workers, True, collate_fn=collate)
    return batches


class Samples:
    """One sample a call, with h5py's defaults."""

    def __init__(self, path: Path) -> None:
        import h5py

        self.array = h5py.File(path, "r")["x"]

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return {"x": self.array[number]}


def torch_samples(path: Path, workers: int) -> Batches:
    batches: Batches = torch_loader(Samples(path), 32, workers, True)
    return batches


def torch_with(library: str, *settings: tuple[int, str]) -> list[Peer]:
    return [Peer(f"torch + {library}", torch_arrays, settings, ["torch"])]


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


def zstd_only(path: Path) -> None:
    import zstandard

    def decompress(share: list[str]) -> None:
        decompressor = zstandard.ZstdDecompressor()
        for chunk in share:
            with open(chunk, "rb", buffering=0) as file:
                decompressor.decompress(file.read())

    chunks = [f"{path}/c/{name}/0/0" for name in os.listdir(path / "c")]
    on_all_cores(decompress, [chunks[first::CORES] for first in range(CORES)])


SHUFFLED = {"batch_size": 32, "shuffle": True}
INLINE = [(0, "selected"), (0, "stacked")]
# In a worker, torch collates straight into shared memory.
IN_WORKERS = [(CORES, "collated"), (2 * CORES, "collated")]
ROWS = [
    Row(
        3,
        "HDF5, contiguous, 256x256 float32",
        functools.partial(data.hdf5_planes, 8192, None),
        SHUFFLED,
        torch_with("h5py", *INLINE, *IN_WORKERS),
        read_only,
        must_reach=8,
        goal=15,
        imports=["feedline.stores.kernel"],
        usual=Peer("a plain Dataset", torch_samples, (0, CORES), ["torch"]),
        cold=functools.partial(data.hdf5_planes, 8192, None),
    ),
    Row(
        4,
        "HDF5, gzip, one sample a chunk",
        functools.partial(data.hdf5_planes, 2048, "gzip"),
        SHUFFLED,
        torch_with("h5py", (0, "stacked"), (CORES, "stacked"), *IN_WORKERS),
        inflate_only,
        must_reach=1.5,
        goal=4,
    ),
    Row(
        5,
        "HDF5, contiguous, 70 float32",
        functools.partial(data.hdf5_rows, 200_000),
        SHUFFLED,
        # Handing so small a batch over from a worker takes longer than reading it.
        torch_with("h5py", *INLINE),
        read_only,
        must_reach=10,
        goal=30,
    ),
    Row(
        6,
        "Zarr v3, zstd, one sample a chunk",
        functools.partial(data.zarr_planes, 2048),
        SHUFFLED,
        torch_with("zarr", (0, "selected"), (CORES, "selected"), *IN_WORKERS),
        zstd_only,
        must_reach=3,
        goal=6,
    ),
]

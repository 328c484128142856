"""HDF5 and Zarr, shuffled, against torch's DataLoader over each format's own library."""

from __future__ import annotations

import functools
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.row import TORCH_WORKERS, Batches, Peer, Row, on_all_cores, torch_loader


def open_array(path: Path) -> Any:
    import h5py
    import zarr

    return h5py.File(path, "r")["x"] if path.suffix == ".h5" else zarr.open_array(path, mode="r")


class Arrays:
    """Each worker opens the array once, and keeps the handle."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = "x" if path.suffix == ".h5" else "data"
        self.length = open_array(path).shape[0]
        self.array: Any = None

    def __len__(self) -> int:
        return int(self.length)

    def __getitem__(self, number: int) -> dict[str, Any]:
        if self.array is None:
            self.array = open_array(self.path)
        return {self.name: self.array[number]}


def torch_arrays(path: Path, workers: int) -> Batches:
    batches: Batches = torch_loader(Arrays(path), 32, workers, shuffle=True)
    return batches


def read_only(path: Path) -> None:
    """The file's bytes in order. Each thread reads into one buffer, the size of 32 planes."""
    buffers = threading.local()

    def read(offset: int) -> None:
        os.preadv(file.fileno(), [vars(buffers).get("own") or new_buffer()], offset)

    def new_buffer() -> Any:
        buffers.own = np.empty(8 << 20, np.uint8).data
        return buffers.own

    with path.open("rb") as file:
        on_all_cores(read, range(0, path.stat().st_size, 8 << 20))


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
    import numcodecs

    on_all_cores(
        lambda chunk: numcodecs.Zstd().decode(chunk.read_bytes()), list(path.glob("c/*/0/0"))
    )


SHUFFLED = {"batch_size": 32, "shuffle": True}
H5PY = [Peer("torch + h5py", torch_arrays, TORCH_WORKERS, ["torch"])]
ZARR = [Peer("torch + zarr", torch_arrays, TORCH_WORKERS, ["torch"])]
ROWS = [
    Row(
        3,
        "HDF5, contiguous, 256x256 float32",
        functools.partial(data.hdf5_planes, 8192, None),
        SHUFFLED,
        H5PY,
        read_only,
        must_reach=8,
        goal=15,
        cold=functools.partial(data.hdf5_planes, 8192, None),
    ),
    Row(
        4,
        "HDF5, gzip, one sample a chunk",
        functools.partial(data.hdf5_planes, 2048, "gzip"),
        SHUFFLED,
        H5PY,
        inflate_only,
        must_reach=1.5,
        goal=4,
    ),
    Row(
        5,
        "HDF5, contiguous, 70 float32",
        functools.partial(data.hdf5_rows, 200_000),
        SHUFFLED,
        H5PY,
        read_only,
        must_reach=10,
        goal=30,
    ),
    Row(
        6,
        "Zarr v3, zstd, one sample a chunk",
        functools.partial(data.zarr_planes, 2048),
        SHUFFLED,
        ZARR,
        zstd_only,
        must_reach=3,
        goal=6,
    ),
]

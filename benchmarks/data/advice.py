"""The four data sets on which the benchmark's advice is held against the truth."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import tables
from benchmarks.data.arrays import planes
from benchmarks.data.photos import content, from_photos
from feedline.bench.synthetic import cached


def photos(count: int = 13_000) -> Path:
    """The public photos, repeated in ten class folders."""

    def write(folder: Path) -> None:
        for number in range(count):
            (place := folder / f"class-{number % 10}").mkdir(exist_ok=True)
            (place / f"{number:05}.jpg").write_bytes(content(number // 10))

    return from_photos(f"advice-photos-{count}", write)


def table(files: int = 13, rows: int = 1 << 19) -> Path:
    """Synthetic events: numbers with gaps, times and text."""

    def write(folder: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        for number in range(files):
            part = pa.table(tables._events(np.random.default_rng(number), rows))
            pq.write_table(part, folder / f"{number:02}.parquet", 1 << 16, compression="zstd")

    return cached(f"benchmark-advice-table-{files}", write)


def hdf5(count: int = 13_312) -> Path:
    """Synthetic planes, one in each gzip chunk. 256 different ones are repeated."""

    def write(folder: Path) -> None:
        import h5py

        chunks = [zlib.compress(plane.tobytes(), 4) for plane in planes(256)]
        with h5py.File(folder / "data.h5", "w") as file:
            array = file.create_dataset(
                "x", (count, 256, 256), np.float32, chunks=(1, 256, 256), compression="gzip"
            )
            for number in range(count):
                array.id.write_direct_chunk((number, 0, 0), chunks[number % len(chunks)])

    return cached(f"benchmark-advice-hdf5-{count}", write) / "data.h5"


def tokens(parts: int = 104) -> Path:
    """A synthetic flat file of 16-bit tokens."""

    def write(folder: Path) -> None:
        drawn = tables.skewed(np.random.default_rng(0), 1 << 24, 50_257).astype("<u2")
        with (folder / "train.bin").open("wb") as file:
            file.writelines(np.roll(drawn, part).data for part in range(parts))

    return cached(f"benchmark-advice-tokens-{parts}", write) / "train.bin"


def token_windows() -> Any:
    import feedline as fl

    return fl.open(tokens(), dtype="uint16").windows(2048)

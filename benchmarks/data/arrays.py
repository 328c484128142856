"""The rows' data, made once with each format's own library and kept in the cache folder."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feedline.bench.synthetic import cached, field, write_photos

SHARED = Path(os.environ.get("FEEDLINE_SHARED_DATA", Path(__file__).parents[2] / "shared" / "data"))


def photos(count: int = 2048, copies: bool = False) -> Path:
    """Links to 50 public photos of about 640 x 480 pixels, or else synthetic ones.

    A cold cache needs `copies`, since all links to a file are warm once one has been read.
    """
    real = [*SHARED.glob("photos/pixabay/*.jpg"), *SHARED.glob("coco/coco2017/images/*.jpg")]
    if not real:
        print("The public photos are absent, so this row runs on synthetic ones.")
        return cached(f"benchmark-photos-{count}", lambda folder: write_photos(folder, count))
    real = sorted(path.resolve() for path in real)

    kind, place = ("copies", shutil.copyfile) if copies else ("links", os.symlink)

    def write(folder: Path) -> None:
        for number in range(count):
            place(real[number % len(real)], folder / f"{number}.jpg")

    return cached(f"benchmark-{kind}-{count}-{SHARED.resolve().stat().st_ino}", write)


def planes(count: int) -> Iterator[Any]:
    """Synthetic 256 x 256 measurements of about 12 bits, which gzip shrinks to about half."""
    for number in range(count):
        yield np.round(field(np.random.default_rng(number), 256, 256)[..., 0] * 400) / np.float32(
            1000
        )


def hdf5_planes(count: int, compression: str | None) -> Path:
    import h5py

    def write(folder: Path) -> None:
        layout = {"chunks": (1, 256, 256), "compression": compression} if compression else {}
        with h5py.File(folder / "data.h5", "w") as file:
            array = file.create_dataset("x", (count, 256, 256), np.float32, **layout)
            for number, plane in enumerate(planes(count)):
                array[number] = plane

    return cached(f"benchmark-hdf5-{count}-{compression}", write) / "data.h5"


def hdf5_rows(count: int) -> Path:
    import h5py

    def write(folder: Path) -> None:
        with h5py.File(folder / "data.h5", "w") as file:
            file["x"] = np.random.default_rng(0).standard_normal((count, 70), np.float32)

    return cached(f"benchmark-hdf5-rows-{count}", write) / "data.h5"


def zarr_planes(count: int) -> Path:
    import zarr

    def write(folder: Path) -> None:
        array = zarr.create_array(
            folder / "data.zarr", shape=(count, 256, 256), chunks=(1, 256, 256), dtype="f4"
        )
        for number, plane in enumerate(planes(count)):
            array[number] = plane

    return cached(f"benchmark-zarr-{count}", write) / "data.zarr"


def parquet_table(groups: int = 64) -> Path:
    """A label and 28 float32 features, written with pyarrow's defaults."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def table(seed: int) -> Any:
        rng = np.random.default_rng(seed)
        features = {f"x{n}": rng.standard_normal(32_768, np.float32) for n in range(28)}
        return pa.table({"label": rng.integers(0, 2, 32_768)} | features)

    def write(folder: Path) -> None:
        with pq.ParquetWriter(folder / "data.parquet", table(0).schema) as writer:
            for group in range(groups):
                writer.write_table(table(group))

    return cached(f"benchmark-parquet-{groups}", write) / "data.parquet"

"""Arrays in HDF5, Zarr and NumPy's files. All but the small images and frames are synthetic."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.photos import from_photos, upright
from benchmarks.data.tables import offsets, skewed
from feedline.bench.synthetic import cached, field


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


def small_hdf5_files() -> Path:
    import h5py

    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)
        for number, labels in enumerate(np.arange(100_000).reshape(2000, -1)):
            with h5py.File(folder / f"{number}.h5", "w") as file:
                file["x"], file["label"] = rng.random((len(labels), 256), np.float32), labels

    return cached("benchmark-small-hdf5", write)


def zarr_frames(sharded: bool) -> Path:
    """Like a 12-bit camera's: photos in grey, with noise."""

    def write(folder: Path) -> None:
        import zarr

        rng = np.random.default_rng(0)
        grey = np.uint16(15) * np.stack(
            [upright(n).convert("L").resize((256, 256)) for n in range(256)]
        )
        array = zarr.create_array(
            folder / "data.zarr",
            shape=(4096, 256, 256),
            chunks=(1, 256, 256),
            shards=grey.shape if sharded else None,
            dtype=grey.dtype,
            compressors=zarr.codecs.ZstdCodec(level=3),
        )
        for first in range(0, array.shape[0], len(grey)):
            array[first : first + len(grey)] = grey + rng.integers(0, 8, grey.shape, np.uint16)

    return from_photos(f"frames-{sharded}", write) / "data.zarr"


def small_images() -> Path:
    """As many as CIFAR has, and of its size."""

    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)
        photos = [np.asarray(upright(n).resize((96, 96))) for n in range(50)]
        corners = enumerate(rng.integers(0, 64, (50_000, 2)).tolist())
        np.save(folder / "image", [photos[n % 50][y : y + 32, x : x + 32] for n, (y, x) in corners])
        np.save(folder / "label", rng.integers(0, 10, 50_000))

    return from_photos("small-images", write)


def zarr_small_images() -> Path:
    """Those of `small_images`, one in each chunk, so that a shuffle can take any."""

    def write(folder: Path) -> None:
        import zarr

        images = np.load(small_images() / "image.npy")
        zarr.create_array(folder / "data.zarr", data=images, chunks=(1, *images.shape[1:]))

    return from_photos("zarr-small-images", write) / "data.zarr"


def token_rows() -> Path:
    def write(folder: Path) -> None:
        tokens = skewed(np.random.default_rng(0), 1 << 27, 50_257)
        np.save(folder / "tokens", tokens.astype(np.uint16).reshape(-1, 2048))

    return cached("benchmark-token-rows", write) / "tokens.npy"


def token_lists() -> Path:
    """No token is 0."""

    def write(folder: Path) -> None:
        limits = offsets(rng := np.random.default_rng(0), 50_000, 250, 2048)
        values = 1 + skewed(rng, limits[-1], 50_000).astype(np.int64)
        np.savez(folder / "lists", offsets=limits, values=values)

    return cached("benchmark-token-lists", write) / "lists.npz"

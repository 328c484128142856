"""Photos: 50 public ones of about 640 x 480 pixels, repeated and saved in several ways."""

from __future__ import annotations

import functools
import io
import os
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from feedline.bench.synthetic import cached, photo

SHARED = Path(os.environ.get("FEEDLINE_SHARED_DATA", Path(__file__).parents[3] / "shared" / "data"))
SHARDS = 10


@functools.cache
def _public() -> list[Path]:
    found = [*SHARED.glob("photos/pixabay/*.jpg"), *SHARED.glob("coco/coco2017/images/*.jpg")]
    if not found:
        print("The public photos are absent, so synthetic ones stand in.")
    return sorted(found)


def content(number: int) -> bytes:
    public = _public()
    return public[number % len(public)].read_bytes() if public else photo(number % 50, 480, 640)


def upright(number: int) -> Any:
    from PIL import Image, ImageOps

    return ImageOps.exif_transpose(Image.open(io.BytesIO(content(number)))).convert("RGB")


def from_photos(name: str, write: Callable[[Path], None]) -> Path:
    return cached(f"benchmark-{name}-of-{len(_public())}", write)


def _classes(name: str, count: int, ending: str, save: Callable[[int, Path], object]) -> Path:
    """A class for each photo, so that a label tells which one a sample is."""

    def write(folder: Path) -> None:
        for number in range(count):
            (folder / f"{number:04}").mkdir()
            save(number, folder / f"{number:04}" / f"photo.{ending}")

    return from_photos(name, write)


def jpegs() -> Path:
    return _classes("jpeg", 1000, "jpg", lambda n, path: path.write_bytes(content(n)))


def progressive() -> Path:
    options = {"quality": 90, "progressive": True}
    return _classes("progressive", 400, "jpg", lambda n, path: upright(n).save(path, **options))


def pngs() -> Path:
    return _classes("png", 300, "png", lambda n, path: upright(n).save(path, compress_level=4))


def mosaics() -> Path:
    """Of 4000 x 3000 pixels. Scaling a photo up would leave no detail to decode."""

    def save(number: int, path: Path) -> None:
        picks = np.random.default_rng(number).integers(0, 50, (8, 8)).tolist()
        rows = [np.hstack([upright(n).resize((500, 375)) for n in row]) for row in picks]
        Image.fromarray(np.vstack(rows)).save(path, quality=90)

    from PIL import Image

    return _classes("mosaic", 32, "jpg", save)


def tars() -> Path:
    """WebDataset's shards, and beside their folder the indexes that DALI's wds2idx would make."""

    def write(folder: Path) -> None:
        (folder / "shards").mkdir()
        for shard, numbers in enumerate(np.arange(1000).reshape(SHARDS, -1).tolist()):
            index = [f"v1.2 {len(numbers)}"]
            with tarfile.open(
                folder / f"shards/{shard}.tar", "w", format=tarfile.USTAR_FORMAT
            ) as tar:
                for number in numbers:
                    index.append(" ".join(_add(tar, number, *part) for part in _parts(number)))
            (folder / f"{shard}.idx").write_text("".join(f"{line}\n" for line in index))

    return from_photos("tars", write) / "shards"


def _parts(number: int) -> list[tuple[str, bytes]]:
    return [("cls", b"%04d" % number), ("jpg", content(number))]


def _add(tar: tarfile.TarFile, number: int, ending: str, data: bytes) -> str:
    member = tarfile.TarInfo(f"{number:05}.{ending}")
    member.size, start = len(data), tar.offset + tarfile.BLOCKSIZE
    tar.addfile(member, io.BytesIO(data))
    return f"{ending} {start} {len(data)} {member.name}"

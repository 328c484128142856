"""JPEG photos: resize the shorter side to 256, and crop the middle 224."""

from __future__ import annotations

import functools
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.row import CORES, TORCH_WORKERS, Batches, Peer, Row, on_all_cores, torch_loader
from benchmarks.rows import jpeg_bilinear as rivals
from benchmarks.rows.jpeg_bilinear import files
from feedline.vision import CenterCrop
from feedline.vision.decode import decode_image

KERNEL = ["feedline.vision.kernel"]


class PillowPhotos:
    """What torchvision's Resize and CenterCrop do to a Pillow image, in one step."""

    def __init__(self, folder: Path) -> None:
        self.files = files(folder)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> dict[str, Any]:
        from PIL import Image

        with Image.open(self.files[number]) as file:
            file.draft("RGB", (256, 256))
            image = file if file.mode == "RGB" else file.convert("RGB")
            width, height = (256 * side // min(image.size) for side in image.size)
            left, top = round((width - 224) / 2), round((height - 224) / 2)
            across, down = image.width / width, image.height / height
            box = (left * across, top * down, (left + 224) * across, (top + 224) * down)
            return {"image": np.array(image.resize((224, 224), Image.Resampling.BILINEAR, box))}


def torch_pillow(folder: Path, workers: int) -> Batches:
    batches: Batches = torch_loader(PillowPhotos(folder), 32, workers, shuffle=False)
    return batches


def decode_only(folder: Path) -> None:
    """The same region with the fastest decoder, which is ours, and hardly any scaling."""
    crop = CenterCrop(28, resize=32, antialias=False)
    on_all_cores(lambda path: decode_image(path.read_bytes(), crop), files(folder))


COUNTS = (CORES, 2 * CORES)
BILINEAR_PEERS = [
    Peer("tf.data", rivals.tf_data, [(-1, 0), (CORES, 1), (2 * CORES, 1)], ["tensorflow"]),
    Peer("DALI", rivals.dali, COUNTS, ["nvidia.dali"]),
    Peer(
        "SPDL",
        rivals.spdl,
        [*product(COUNTS, ("simplejpeg", "spdl.io"))],
        ["spdl.io", "spdl.pipeline"],
    ),
    Peer("Grain", rivals.grain, COUNTS, ["grain"]),
]
ROWS = [
    Row(
        1,
        "JPEG, resize 256, crop 224, bilinear",
        data.photos,
        {"batch_size": 32, "crop": CenterCrop(224, resize=256, antialias=False)},
        BILINEAR_PEERS,
        decode_only,
        must_reach=1.1,
        goal=1.5,
        imports=KERNEL,
        cold=functools.partial(data.photos, 512, copies=True),
    ),
    Row(
        2,
        "JPEG, resize 256, crop 224, antialiased",
        data.photos,
        {"batch_size": 32, "crop": CenterCrop(224, resize=256)},
        [Peer("torch + Pillow", torch_pillow, TORCH_WORKERS, ["torch"])],
        decode_only,
        must_reach=2,
        goal=3,
        imports=KERNEL,
    ),
]

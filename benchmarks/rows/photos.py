"""Photos through ImageNet's recipe, shuffled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import photos
from benchmarks.row import CORES, Batches, Peer, Row
from benchmarks.rows import photo_peers as peers
from benchmarks.rows.photo_peers import MEAN, SIDE, STD, Recipe

THREADS = (CORES, CORES + 1)
SPDL = Peer("SPDL", peers.spdl, THREADS, ["spdl.pipeline"])
DALI = Peer("DALI", peers.dali, THREADS, ["nvidia.dali"])
TF_DATA = Peer("tf.data", peers.tf_data, (CORES, -1), ["tensorflow"])
PILLOW = Peer("torch + Pillow", peers.torch_pillow, THREADS, ["torch"])


def ours(recipe: Recipe, column: str, folder: Path, **options: Any) -> Batches:
    import feedline as fl
    from feedline.vision import Flip, Normalize, RandomResizedCrop, Resize

    crop = Resize((SIDE, SIDE)) if recipe.fixed else RandomResizedCrop(SIDE)
    flip = Flip(0 if recipe.fixed else 0.5, column=column)
    steps = [flip, Normalize(MEAN.tolist(), STD.tolist(), column=column)]
    return fl.Loader(folder, recipe.size, shuffle=True, crop=crop, transform=steps, **options)


def _thumbnails(batches: Batches) -> dict[int, Any]:
    """By label, in levels of 255, and averaged, since not all peers antialias."""
    found = {}
    for batch in batches:
        images, labels = (
            batch[n] for n in (("jpg", "cls") if "jpg" in batch else ("image", "label"))
        )
        images = np.asarray(images)
        images = images.transpose(0, 3, 1, 2) if images.shape[-1] == 3 else images
        assert (images.shape[1:], images.dtype) == ((3, SIDE, SIDE), np.float32)
        means = images.reshape(-1, 3, 14, 16, 14, 16).mean((3, 5)) * STD[:, None, None] * 255
        found |= zip(np.asarray(labels).tolist(), means, strict=True)
    return found


def same_pictures(ours: Batches, theirs: Batches) -> int:
    own, other = _thumbnails(ours), _thumbnails(theirs)
    assert own.keys() == other.keys()
    for label in own:
        levels = np.abs(own[label] - other[label]).mean()
        assert levels < 2, f"photo {label} differs by {levels:.1f} levels of 255"
    return len(own)


def row(
    name: str,
    work: str,
    data: Callable[[], Path],
    size: int,
    rivals: list[Peer],
    must_reach: float,
    goal: float,
) -> Row:
    def made(recipe: Recipe) -> Row:
        loader = partial(ours, recipe, "jpg" if data is photos.tars else "image")
        given = [replace(peer, batches=partial(peer.batches, recipe)) for peer in rivals]
        return Row(name, work, data, loader, given, same_pictures, must_reach, goal)

    return replace(made(Recipe(size)), fixed=made(Recipe(size, True)), cold=data is photos.jpegs)


ROWS = [
    row(
        "A1",
        "JPEG photos",
        photos.jpegs,
        50,
        [SPDL, DALI, TF_DATA, PILLOW],
        1.5,
        2.5,
    ),
    row("A2", "JPEG in tar shards", photos.tars, 50, [DALI, PILLOW], 2, 3),
    row("A3", "Progressive JPEG", photos.progressive, 20, [SPDL, DALI], 1, 1.5),
    row("A4", "JPEG, 12 megapixels", photos.mosaics, 2, [SPDL, DALI, PILLOW], 1.7, 2.5),
    row("A5", "PNG", photos.pngs, 15, [SPDL, DALI], 1, 1.5),
]

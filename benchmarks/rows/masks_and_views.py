"""Photos with their masks, and two views of each photo."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import photos
from benchmarks.row import Batches, Epochs, Peer, Row, torch_loader
from benchmarks.rows.photo_peers import MEAN, SIDE, STD, Recipe, files_in
from benchmarks.rows.photos import THREADS, same_pictures

MASK_SIDE = 512


def masked_photos() -> Path:
    """Public photos with synthetic masks: palette PNGs of a dozen polygons, as VOC stores them."""

    def write(folder: Path) -> None:
        from PIL import Image, ImageDraw

        for name in ("images", "masks"):
            (folder / name).mkdir()
        for number in range(240):
            rng, size = np.random.default_rng(number), photos.upright(number).size
            mask = Image.new("P", size)
            mask.putpalette(rng.bytes(768))
            angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
            for label in rng.integers(1, 21, 12).tolist():
                reach = rng.uniform(20, 150) * rng.uniform(0.7, 1, (24, 1))
                corners = rng.random(2) * size + reach * np.c_[np.cos(angles), np.sin(angles)]
                ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), label)
            mask.save(folder / f"masks/{number:04}.png")
            (folder / f"images/{number:04}.jpg").write_bytes(photos.content(number))

    return photos.from_photos("masked-240", write)


def _loader(recipe: Recipe, views: bool, folder: Path, **options: Any) -> Batches:
    import feedline as fl
    from feedline.vision import Flip, Normalize, RandomResizedCrop, Resize

    crop = (Resize if recipe.fixed else RandomResizedCrop)(SIDE if views else MASK_SIDE)
    return fl.Loader(
        fl.open(folder, format="images" if views else "segmentation"),
        recipe.size,
        shuffle=not recipe.fixed,
        crop={"a": crop, "b": crop} if views else crop,
        transform=[Flip(0 if recipe.fixed else 0.5), Normalize(MEAN.tolist(), STD.tolist())],
        **options,
    )


def _upright(path: str) -> Any:
    from PIL import Image, ImageOps

    image = Image.open(path)
    ImageOps.exif_transpose(image, in_place=True)
    return image if image.mode == "RGB" else image.convert("RGB")


def _by_pillow(recipe: Recipe, side: int, *images: Any) -> list[Any]:
    """A photo and any mask through one crop and flip."""
    from PIL import Image

    top, left, tall, wide = recipe.box(images[0].height, images[0].width)
    box, filters = (left, top, left + wide, top + tall), ("BILINEAR", "NEAREST")
    made = [
        image.resize((side, side), Image.Resampling[how], box)
        for image, how in zip(images, filters, strict=False)
    ]
    if recipe.flips():
        made = [image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for image in made]
    return [np.array(made[0]).transpose(2, 0, 1), *map(np.array, made[1:])]


def pair_by_pillow(recipe: Recipe, path: str, number: int) -> dict[str, Any]:
    from PIL import Image

    image, mask = _by_pillow(recipe, MASK_SIDE, _upright(path), Image.open(_mask_of(path)))
    return {"image": np.ascontiguousarray(image), "mask": mask}


def pair_by_opencv(recipe: Recipe, path: str, number: int) -> dict[str, Any]:
    """It scales without antialiasing. Pillow reads the mask, since OpenCV gives no indices."""
    import cv2
    from PIL import Image

    cv2.setNumThreads(0)
    image, mask = cv2.imread(path, cv2.IMREAD_COLOR_RGB), np.asarray(Image.open(_mask_of(path)))
    top, left, tall, wide = recipe.box(*mask.shape)
    box, size = np.s_[top : top + tall, left : left + wide], (MASK_SIDE, MASK_SIDE)
    image = cv2.resize(image[box], size)
    mask = cv2.resize(mask[box], size, interpolation=cv2.INTER_NEAREST_EXACT)
    if recipe.flips():
        image, mask = cv2.flip(image, 1), cv2.flip(mask, 1)
    return {"image": np.stack(cv2.split(image)), "mask": mask}


def views_by_pillow(recipe: Recipe, path: str, number: int) -> dict[str, Any]:
    image = _upright(path)
    views = {view: np.ascontiguousarray(_by_pillow(recipe, SIDE, image)[0]) for view in "ab"}
    return views | {"label": number}


def _mask_of(path: str) -> Path:
    return Path(path).parents[1] / "masks" / f"{Path(path).stem}.png"


@dataclass(frozen=True)
class _Samples:
    load: Any
    files: list[str]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> Any:
        return self.load(self.files[number], number)


def _torch(load: Any, recipe: Recipe, folder: Path, workers: int) -> Batches:
    """Workers hand over bytes, which are normalised into memory that is used again."""
    import torch

    torch.set_num_threads(1)
    files = files_in(folder) or sorted(map(str, folder.glob("images/*")))
    samples = _Samples(partial(load, recipe), files)
    loader = torch_loader(samples, recipe.size, workers, shuffle=not recipe.fixed)
    slope, shift = (torch.from_numpy(own).view(3, 1, 1) for own in (1 / (255 * STD), MEAN / STD))

    buffers: dict[str, Any] = {}

    def normalised(batch: dict[str, Any]) -> dict[str, Any]:
        for name in [name for name, values in batch.items() if values.ndim == 4]:
            if name not in buffers:
                buffers[name] = torch.empty(batch[name].shape)
            for place, image in zip(buffers[name], batch[name], strict=True):
                place.copy_(image).mul_(slope).sub_(shift)
        return batch | buffers

    return Epochs(lambda: map(normalised, loader))


def same_pairs(ours: Batches, theirs: Batches) -> int:
    count = 0
    for own, other in zip(ours, theirs, strict=True):
        means = [
            np.asarray(batch["image"]).reshape(-1, 3, 32, 16, 32, 16).mean((3, 5))
            for batch in (own, other)
        ]
        assert (np.abs(means[0] - means[1]).mean((1, 2, 3)) * STD.max() * 255 < 2).all()
        assert ((own["mask"] == np.asarray(other["mask"])).mean((1, 2)) > 0.995).all()
        count += len(own["mask"])
    return count


def same_views(ours: Batches, theirs: Batches) -> int:
    def one(view: str, batches: Batches) -> Batches:
        return ({"image": batch[view], "label": batch["label"]} for batch in batches)

    return min(same_pictures(one(view, ours), one(view, theirs)) for view in "ab")


def _peer(name: str, load: Any, recipe: Recipe) -> Peer:
    return Peer(f"torch + {name}", partial(_torch, load, recipe), THREADS, ["torch"])


def _masks(recipe: Recipe) -> Row:
    peers = [_peer("OpenCV", pair_by_opencv, recipe), _peer("Pillow", pair_by_pillow, recipe)]
    work, ours = "Image and mask: crop to 512, flip, normalise", partial(_loader, recipe, False)
    return Row("M1", work, masked_photos, ours, peers, same_pairs, 1.5, 2.5)


def _views(recipe: Recipe) -> Row:
    peers, ours = [_peer("Pillow", views_by_pillow, recipe)], partial(_loader, recipe, True)
    return Row("M2", "Two random views of each photo", photos.jpegs, ours, peers, same_views, 2, 3)


ROWS = [
    replace(row(Recipe(size)), fixed=row(Recipe(size, True)))
    for row, size in ((_masks, 8), (_views, 25))
]

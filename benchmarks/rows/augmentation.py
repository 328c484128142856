"""Row JPEG photos with RandAugment and MixUp.

In the fixed recipe, whose outputs are compared, each photo gets one operation that its label
chooses, and nothing is mixed.
"""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import photos
from benchmarks.row import Batches, Epochs, Peer, Row, torch_loader
from benchmarks.rows.photo_peers import MEAN, SIDE, STD, Recipe, cropped_by_pillow, files_in
from benchmarks.rows.photos import THREADS, same_pictures

ALPHA, LEVEL = 0.2, 9 / 30
_FIXED = ["ShearX", "TranslateY", "Rotate", "Brightness", "Color", "Sharpness", "Contrast"]
"""Not those that magnify the decoders' small differences, as AutoContrast and Solarize do."""


def _operations(level: float) -> dict[str, Any]:
    """The calls that torchvision's RandAugment makes on a Pillow image."""
    from PIL import Image, ImageEnhance, ImageOps

    def affine(*matrix: float) -> Any:
        return lambda image: image.transform(image.size, Image.Transform.AFFINE, matrix)

    def enhance(kind: Any) -> Any:
        return lambda image: kind(image).enhance(1 + 0.9 * level)

    shift = int(150 / 331 * SIDE * level)
    return {
        "Identity": lambda image: image,
        "ShearX": affine(1, 0.3 * level, 0, 0, 1, 0),
        "ShearY": affine(1, 0, 0, 0.3 * level, 1, 0),
        "TranslateX": affine(1, 0, -shift, 0, 1, 0),
        "TranslateY": affine(1, 0, 0, 0, 1, -shift),
        "Rotate": lambda image: image.rotate(30 * level),
        "Brightness": enhance(ImageEnhance.Brightness),
        "Color": enhance(ImageEnhance.Color),
        "Contrast": enhance(ImageEnhance.Contrast),
        "Sharpness": enhance(ImageEnhance.Sharpness),
        "Posterize": partial(ImageOps.posterize, bits=8 - round(4 * abs(level))),
        "Solarize": partial(ImageOps.solarize, threshold=255 * (1 - abs(level))),
        "AutoContrast": ImageOps.autocontrast,
        "Equalize": ImageOps.equalize,
    }


@dataclass(frozen=True)
class _Photos:
    recipe: Recipe
    files: list[str]
    operations: list[Any]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> tuple[Any, int]:
        image = cropped_by_pillow(self.recipe, self.files[number])
        fixed = [self.operations[number % len(self.operations)]]
        for operation in fixed if self.recipe.fixed else random.choices(self.operations, k=2):
            image = operation(image)
        return np.ascontiguousarray(np.asarray(image).transpose(2, 0, 1)), number


def torch_pillow(recipe: Recipe, folder: Path, workers: int) -> Batches:
    """Workers hand over bytes, and the batch is mixed and normalised at once."""
    import torch

    torch.set_num_threads(1)
    files, plus, minus = files_in(folder), _operations(LEVEL), _operations(-LEVEL)
    operations = [plus[n] for n in _FIXED] if recipe.fixed else [*plus.values(), *minus.values()]
    loader = torch_loader(_Photos(recipe, files, operations), recipe.size, workers)
    slope, shift = (torch.from_numpy(own).view(3, 1, 1) for own in (1 / (255 * STD), MEAN / STD))

    def finished(images: Any, labels: Any) -> dict[str, Any]:
        if recipe.fixed:
            return {"image": images.float().mul_(slope).sub_(shift), "label": labels}
        own = random.betavariate(ALPHA, ALPHA)
        out = torch.empty(images.shape)
        for number, place in enumerate(out):  # One image at a time stays in the cache.
            place.copy_(images[number]).lerp_(images[number - 1].float(), 1 - own)
            place.mul_(slope).sub_(shift)
        weights = torch.nn.functional.one_hot(labels, len(files)).float()
        return {"image": out, "label": weights.lerp(weights.roll(1, 0), 1 - own)}

    return Epochs(lambda: (finished(*batch) for batch in loader))


class _FirstDraw:
    """In place of a generator: the first operation, with the positive sign."""

    def integers(self, count: int) -> int:
        return 0


def ours(recipe: Recipe, folder: Path, **options: Any) -> Batches:
    import feedline as fl
    from feedline.vision import Flip, MixUp, Normalize, RandAugment, RandomResizedCrop, Resize

    data, normalize = fl.open(folder), Normalize(MEAN.tolist(), STD.tolist())
    if recipe.fixed:
        each = [RandAugment(1, operations=[name]) for name in _FIXED]
        steps = [lambda sample: each[sample["label"] % len(each)](sample, _FirstDraw()), normalize]
        options |= {"crop": Resize((SIDE, SIDE)), "transform": steps}
    else:
        options |= {
            "crop": RandomResizedCrop(SIDE),
            "transform": [Flip(), RandAugment(), normalize],
            "batch_transform": MixUp(ALPHA, len(data.classes)),
        }
    return fl.Loader(data, recipe.size, shuffle=True, **options)


def _row(recipe: Recipe) -> Row:
    peer = Peer("torch + Pillow", partial(torch_pillow, recipe), THREADS, ["torch"])
    work = "JPEG photos with RandAugment and MixUp"
    return Row("M3", work, photos.jpegs, partial(ours, recipe), [peer], same_pictures, 1.5, 3)


ROWS = [replace(_row(Recipe(50)), fixed=_row(Recipe(50, True)))]

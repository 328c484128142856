"""Crops, transforms and samplers for images and their boxes."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline.vision.augmentation import (
        ColorJitter,
        CutMix,
        MixUp,
        RandAugment,
        RandomErasing,
        wrap,
    )
    from feedline.vision.augmenting import augment
    from feedline.vision.box_crops import RandomBoxCrop, RandomRangeCrop, ResizeShorter
    from feedline.vision.crops import CenterCrop, Crop, RandomResizedCrop, Region, Resize
    from feedline.vision.padding import Pad
    from feedline.vision.samplers import AspectSampler, NegativeSampler, RandomSampler
    from feedline.vision.transforms import Flip, Normalize, preset

__all__ = [
    "AspectSampler",
    "CenterCrop",
    "ColorJitter",
    "Crop",
    "CutMix",
    "Flip",
    "MixUp",
    "NegativeSampler",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomBoxCrop",
    "RandomErasing",
    "RandomRangeCrop",
    "RandomResizedCrop",
    "RandomSampler",
    "Region",
    "Resize",
    "ResizeShorter",
    "augment",
    "preset",
    "wrap",
]

_MODULES = ("crops", "transforms", "padding", "box_crops", "samplers", "augmenting", "augmentation")


def __getattr__(name: str) -> Any:
    """Modules are imported on first use, so that loading arrays does not wait for them."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

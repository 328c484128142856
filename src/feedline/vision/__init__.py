"""Crops, transforms and samplers for images and their boxes."""

from feedline.vision.augmenting import augment
from feedline.vision.box_crops import RandomBoxCrop, RandomRangeCrop, ResizeShorter
from feedline.vision.crops import CenterCrop, Crop, RandomResizedCrop, Region, Resize
from feedline.vision.padding import Pad
from feedline.vision.samplers import AspectSampler, NegativeSampler, RandomSampler
from feedline.vision.transforms import Flip, Normalize, preset

__all__ = [
    "AspectSampler",
    "CenterCrop",
    "Crop",
    "Flip",
    "NegativeSampler",
    "Normalize",
    "Pad",
    "RandomBoxCrop",
    "RandomRangeCrop",
    "RandomResizedCrop",
    "RandomSampler",
    "Region",
    "Resize",
    "ResizeShorter",
    "augment",
    "preset",
]

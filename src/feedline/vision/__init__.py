"""Crops and transforms for images."""

from feedline.vision.crops import CenterCrop, Crop, RandomResizedCrop, Region, Resize
from feedline.vision.transforms import Flip, Normalize

__all__ = ["CenterCrop", "Crop", "Flip", "Normalize", "RandomResizedCrop", "Region", "Resize"]

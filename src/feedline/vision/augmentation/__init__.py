"""The usual augmentations for training on images, with torchvision's arguments."""

from feedline.vision.augmentation.color_jitter import ColorJitter
from feedline.vision.augmentation.mixing import CutMix, MixUp
from feedline.vision.augmentation.rand_augment import RandAugment
from feedline.vision.augmentation.random_erasing import RandomErasing
from feedline.vision.augmentation.wrapping import wrap

__all__ = ["ColorJitter", "CutMix", "MixUp", "RandAugment", "RandomErasing", "wrap"]

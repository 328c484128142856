"""What the augmentations need of an image, and which other columns lie on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.schema import Column
from feedline.vision.regions import Pixels


def require_bytes(step: str, name: str, value: Column | Pixels) -> None:
    channels = value.shape[2:]
    if value.dtype != np.uint8 or len(value.shape) < 2 or channels not in ((), (1,), (3,), (None,)):
        raise UsageError(
            f"{step} takes grey or RGB pixels as uint8 (height, width, channels), and column "
            f"{name!r} is {value.dtype} {value.shape}. Put it before Normalize, or name another "
            "column with column=."
        )


def grey_or_rgb(step: str, name: str, value: Any) -> Pixels:
    """The pixels as OpenCV returns them, with no axis for a single channel."""
    pixels = np.asarray(value)
    require_bytes(step, name, pixels)
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def lying_on(
    image: str, size: tuple[int, ...], columns: Mapping[str, Any], batched: bool = False
) -> list[str]:
    """The columns that hold places in an image of this (height, width), or a value for each pixel.

    A sample does not say which column is a mask, so any array of that size counts.
    """

    def lies(name: str, value: Any) -> bool:
        shape = getattr(value, "shape", ())[batched:]
        if name.removeprefix(f"{image}_") in ("boxes", "masks", "keypoints"):
            return True
        if shape[2:] in ((1,), (2,)):  # Depth or optical flow. Three channels are another photo.
            shape = shape[:2]
        # With fewer axes, a `mask` is a class or belongs to a text.
        return shape == size or (name == "mask" and len(shape) >= 2)

    return [name for name, value in columns.items() if name != image and lies(name, value)]


def height_axis(step: str, name: str, pixels: Any, channels_first: bool | None) -> int:
    """0 or 1, for one image. By default, its channels are the axis of at most four entries."""
    shape = pixels.shape
    if len(shape) not in (2, 3):
        raise UsageError(
            f"{step} needs images of two or three axes, and those of column {name!r} have the "
            f"shape {shape}. Name another one with column=."
        )
    if len(shape) == 2 or channels_first is not None:
        return int(len(shape) == 3 and bool(channels_first))
    first, last = shape[0] <= 4, shape[2] <= 4
    if not first and not last:
        raise UsageError(
            f"{step} cannot tell where the channels are in column {name!r} of the shape {shape}. "
            "Pass channels_first=True or False."
        )
    return int(first and not (last and pixels.dtype == np.uint8))


def per_channel(argument: str, values: Any, name: str, channels: int) -> Any:
    if len(values) not in (1, channels):
        raise UsageError(
            f"{argument} has {len(values)} numbers, and column {name!r} has {channels} for each "
            "pixel. Give one number, or one for each channel."
        )
    return np.resize(values, channels)

"""Shearing, shifting and turning an image, its masks and its boxes.

A map is a 2 x 3 matrix from a place in the output to that in the input, as Pillow takes it. The
image's top left corner is (0, 0).
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.rows_by_column import Sample
from feedline.vision.boxes import boxes_of, moved, with_boxes
from feedline.vision.crops import Region
from feedline.vision.opencv import opencv
from feedline.vision.regions import Pixels

Map: TypeAlias = NDArray[np.float64]


def shear(across: float, down: float) -> Map:
    return np.array([[1, across, 0], [down, 1, 0]], np.float64)


def shift(right: int, down: int) -> Map:
    return np.array([[1, 0, -right], [0, 1, -down]], np.float64)


def rotation(degrees: float, height: int, width: int) -> Map:
    """Anticlockwise, around the middle."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = width / 2, height / 2
    return np.array([[cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y]])


def warped(pixels: Pixels, by: Map, interpolation: str, fill: Any) -> Pixels:
    cv2 = opencv()
    centred = by.copy()  # For OpenCV, (0, 0) is the middle of the first pixel.
    centred[:, 2] += (by[:, 0] + by[:, 1] - 1) / 2
    flag = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR}[interpolation]
    size = pixels.shape[1::-1]
    made: Pixels = cv2.warpAffine(
        pixels, centred, size, flags=flag | cv2.WARP_INVERSE_MAP, borderValue=fill
    )
    return made


def warped_mask(mask: Pixels, by: Map, fill: int) -> Pixels:
    """It warps the pixels' indices, since OpenCV takes neither int64 nor booleans."""
    rows, cols, *rest = mask.shape
    sources = warped(np.arange(rows * cols, dtype=np.int32).reshape(rows, cols), by, "nearest", -1)
    outside = np.full((1, *rest), fill, mask.dtype)
    return np.concatenate([mask.reshape(rows * cols, *rest), outside]).take(sources, axis=0)


def with_warped_boxes(sample: Sample, by: Map, height: int, width: int) -> Sample:
    """Each box becomes the upright one around its corners, and is clipped as after a crop."""
    boxes = boxes_of(sample)
    corners = boxes[:, None, :2] + boxes[:, None, 2:] * [[0, 0], [1, 0], [0, 1], [1, 1]]
    corners = (corners - by[:, 2]) @ np.linalg.inv(by[:, :2]).T
    around = np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])
    whole = Region(0, 0, width, height, (height, width))
    return with_boxes(sample, *moved(around, whole, (height, width)))

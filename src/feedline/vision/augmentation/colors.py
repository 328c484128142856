"""Operations on colours, as Pillow defines them. Each takes uint8 (h, w) or (h, w, 3), and
leaves it as it is."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from feedline.vision.opencv import opencv
from feedline.vision.regions import Pixels

_LEVELS = np.arange(256)
_DOWN = -0.499
"""Pillow rounds a blend down, and OpenCV to the nearest."""
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
_UNCHANGED = np.pad([[1]], 1)


def _looked_up(pixels: Pixels, tables: list[Any]) -> Pixels:
    """With a table for each channel."""
    made: Pixels = opencv().LUT(pixels, np.dstack(tables).clip(0, 255).astype(np.uint8))
    return made


def _scaled(pixels: Pixels, factor: float, around: int) -> Pixels:
    """Scales each level's distance from `around`, several times as fast as a lookup table."""
    made: Pixels = opencv().addWeighted(pixels, factor, pixels, 0, around * (1 - factor) + _DOWN)
    return made


def _grey(pixels: Pixels) -> Pixels:
    cv2 = opencv()
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def brightness(pixels: Pixels, factor: float) -> Pixels:
    return _scaled(pixels, factor, 0)


def contrast(pixels: Pixels, factor: float) -> Pixels:
    return _scaled(pixels, factor, int(opencv().mean(_grey(pixels))[0] + 0.5))


def saturation(pixels: Pixels, factor: float) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    cv2 = opencv()
    grey = cv2.cvtColor(_grey(pixels), cv2.COLOR_GRAY2RGB)
    made: Pixels = cv2.addWeighted(pixels, factor, grey, 1 - factor, _DOWN, grey)
    return made


def hue(pixels: Pixels, turns: float) -> Pixels:
    """In floats, since a hue of 8 bits changes vivid colours by several levels."""
    if pixels.ndim == 2:
        return pixels
    cv2 = opencv()
    levels = pixels.astype(np.float32)
    cv2.cvtColor(levels, cv2.COLOR_RGB2HSV, levels)
    levels[..., 0] += turns % 1 * 360  # OpenCV wraps an angle over 360 degrees.
    made: Pixels = cv2.convertScaleAbs(cv2.cvtColor(levels, cv2.COLOR_HSV2RGB, levels))
    return made


def sharpness(pixels: Pixels, factor: float) -> Pixels:
    """The blend with a smoothed copy is one filter. The outermost pixels stay."""
    weights = factor * _UNCHANGED + (1 - factor) * _SMOOTH
    made: Pixels = opencv().filter2D(pixels, -1, weights, delta=_DOWN)
    made[0], made[-1] = pixels[0], pixels[-1]
    made[:, 0], made[:, -1] = pixels[:, 0], pixels[:, -1]
    return made


def posterize(pixels: Pixels, bits: int) -> Pixels:
    return pixels & np.uint8(256 - (256 >> bits))


def solarize(pixels: Pixels, threshold: float) -> Pixels:
    cv2 = opencv()
    inverted: Pixels = cv2.threshold(pixels, math.ceil(threshold) - 1, 255, cv2.THRESH_BINARY)[1]
    inverted ^= pixels
    return inverted


def autocontrast(pixels: Pixels) -> Pixels:
    # Whole rows first, since reducing over few channels is slow.
    lows, highs = pixels.min(axis=0).min(axis=0), pixels.max(axis=0).max(axis=0)
    tables = []
    for low, high in np.column_stack([lows, highs]).tolist():
        scale = 255 / max(high - low, 1)
        tables.append(_LEVELS * scale - low * scale if low < high else _LEVELS)
    return _looked_up(pixels, tables)


def equalize(pixels: Pixels) -> Pixels:
    """OpenCV's `equalizeHist` has another formula."""
    tables = []
    for channel in range(np.atleast_3d(pixels).shape[2]):
        counts = opencv().calcHist([pixels], [channel], None, [256], [0, 256]).ravel().astype(int)
        step = (counts.sum() - counts[counts > 0][-1]) // 255
        tables.append((counts.cumsum() - counts + step // 2) // step if step else _LEVELS)
    return _looked_up(pixels, tables)

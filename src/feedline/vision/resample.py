"""From a region of an image's pixels to the output, touching only that region."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.vision.crops import Region
from feedline.vision.opencv import opencv

Pixels = NDArray[Any]


class Cropped(NamedTuple):
    """`pixels` show the `region`, or else all, of an image of (height, width) `image_size`."""

    pixels: Pixels
    region: Region | None
    image_size: tuple[int, int]


def whole(pixels: Pixels) -> Cropped:
    return Cropped(pixels, None, pixels.shape[:2])


def inside(region: Region, height: int, width: int) -> tuple[Region, tuple[slice, slice]] | None:
    """The part of the region that shows the image, and where it lies in the output."""
    spans = []
    for start, length, count, side in (
        (region.y, region.height, region.size[0], height),
        (region.x, region.width, region.size[1], width),
    ):
        step = length / count
        # A pixel that shows half of the image counts, however the division rounds.
        first = max(0, math.ceil(-start / step - 0.500001))
        stop = min(count, math.floor((side - start) / step + 0.500001))
        if first >= stop:
            return None
        spans.append((start + first * step, (stop - first) * step, slice(first, stop)))
    (y, tall, rows), (x, wide, cols) = spans
    return Region(x, y, wide, tall, (rows.stop - rows.start, cols.stop - cols.start)), (rows, cols)


def shrunken(region: Region, size: tuple[int, int], turn: int, shrink: int) -> Region:
    """The region in a JPEG of upright `size` that is decoded at 1/`shrink` and then turned."""
    # The last stored row and column are partly padding, and a turn may move them first.
    slack_y, slack_x = (-side % shrink for side in size)
    x = region.x + (slack_x if turn in (2, 3, 6, 7) else 0)
    y = region.y + (slack_y if turn in (3, 4, 7, 8) else 0)
    return Region(
        x / shrink, y / shrink, region.width / shrink, region.height / shrink, region.size
    )


def resample(pixels: Pixels, region: Region, antialias: bool) -> Pixels:
    """Bilinear scaling of a region that lies inside the image."""
    rows, cols = region.size
    step_y, step_x = region.height / rows, region.width / cols
    if step_x == step_y == 1 and region.x == int(region.x) and region.y == int(region.y):
        return pixels[int(region.y) : int(region.y) + rows, int(region.x) : int(region.x) + cols]
    cv2 = opencv()
    margin = math.ceil(2 * max(step_x, step_y, 1))
    top, left = max(0, int(region.y) - margin), max(0, int(region.x) - margin)
    bottom, right = int(region.y + region.height) + margin, int(region.x + region.width) + margin
    pixels = pixels[top:bottom, left:right]
    region = replace(region, x=region.x - left, y=region.y - top)
    if antialias and max(step_x, step_y) > 1:
        pixels, region = _smooth(pixels, region)
        step_y, step_x = region.height / rows, region.width / cols
    # An affine warp, because `resize` cannot start at a fraction of a pixel.
    matrix = [[step_x, 0, region.x + (step_x - 1) / 2], [0, step_y, region.y + (step_y - 1) / 2]]
    out: Pixels = cv2.warpAffine(
        pixels,
        np.array(matrix),
        (cols, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return out


def _smooth(pixels: Pixels, region: Region) -> tuple[Pixels, Region]:
    """Blur so that bilinear sampling spreads each output pixel as Pillow's filter does.

    For a step s, Pillow's triangle has the variance s²/6, and bilinear sampling brings 1/6 of
    it. Three taps supply the rest up to a step of 2; larger steps are first averaged down.
    """
    cv2 = opencv()
    steps = region.width / region.size[1], region.height / region.size[0]
    box_x, box_y = (max(1, math.ceil(step / 2)) for step in steps)
    if box_x > 1 or box_y > 1:
        tall, wide = pixels.shape[:2]
        pixels = cv2.copyMakeBorder(
            pixels, 0, -tall % box_y, 0, -wide % box_x, cv2.BORDER_REPLICATE
        )
        size = (pixels.shape[1] // box_x, pixels.shape[0] // box_y)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        region = Region(
            region.x / box_x,
            region.y / box_y,
            region.width / box_x,
            region.height / box_y,
            region.size,
        )
    kernels = []
    for step, box in zip(steps, (box_x, box_y), strict=True):
        variance = max(0.0, ((step / box) ** 2 - 1) / 6 - (1 - 1 / box**2) / 12)
        kernels.append(np.array([variance / 2, 1 - variance, variance / 2], np.float32))
    return cv2.sepFilter2D(pixels, -1, *kernels, borderType=cv2.BORDER_REPLICATE), region

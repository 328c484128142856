"""Where a crop's region lies in an image, and in the output."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from feedline.vision.crops import Region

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

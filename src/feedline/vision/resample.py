"""From a region of an image's pixels to the output, touching only that region."""

from __future__ import annotations

import math

import numpy as np

from feedline.vision import fast_path
from feedline.vision.crops import Region
from feedline.vision.opencv import opencv
from feedline.vision.regions import Pixels


def resample(pixels: Pixels, region: Region, antialias: bool, out: Pixels) -> None:
    """Bilinear scaling of a region that lies inside the image, each channel by itself."""
    rows, cols = region.size
    step_y, step_x = region.height / rows, region.width / cols
    if step_x == step_y == 1 and region.x == int(region.x) and region.y == int(region.y):
        out[:] = pixels[int(region.y) : int(region.y) + rows, int(region.x) : int(region.x) + cols]
        return
    large = pixels.shape[0] * pixels.shape[1] >= fast_path.LEAST_PIXELS
    margin = math.ceil(2 * max(step_x, step_y, 1))
    top, left = max(0, int(region.y) - margin), max(0, int(region.x) - margin)
    bottom, right = int(region.y + region.height) + margin, int(region.x + region.width) + margin
    pixels = pixels[top:bottom, left:right]
    region = Region(region.x - left, region.y - top, region.width, region.height, region.size)
    if antialias and max(step_x, step_y) > 1:
        if not (large and fast_path.scale_region(pixels, region, out)):
            _shrink(pixels, region, out)
        return
    cv2 = opencv()
    # An affine warp, because `resize` cannot start at a fraction of a pixel.
    matrix = [[step_x, 0, region.x + (step_x - 1) / 2], [0, step_y, region.y + (step_y - 1) / 2]]
    out[:] = cv2.warpAffine(
        pixels,
        np.array(matrix),
        (cols, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    ).reshape(out.shape)


def _shrink(pixels: Pixels, region: Region, out: Pixels) -> None:
    """With Pillow's triangle filter, which OpenCV lacks."""
    from PIL import Image

    x, y, (tall, wide) = region.x, region.y, pixels.shape[:2]
    if min(x, y, wide - x - region.width, tall - y - region.height) < -1e-6:
        # An output pixel may overhang the image by half, and Pillow takes no such box.
        pad = math.ceil(max(region.width / region.size[1], region.height / region.size[0]))
        pixels = np.pad(pixels, [(pad, pad)] * 2 + [(0, 0)] * (pixels.ndim - 2), "symmetric")
        x, y, (tall, wide) = x + pad, y + pad, pixels.shape[:2]
    box = (max(0, x), max(0, y), min(wide, x + region.width), min(tall, y + region.height))

    def scaled(levels: Pixels) -> Pixels:
        image = Image.fromarray(levels)
        return np.asarray(image.resize(region.size[::-1], Image.Resampling.BILINEAR, box))

    if pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,)):
        out[:] = scaled(pixels)
        return
    for channel in np.ndindex(pixels.shape[2:]):
        plane = scaled(pixels[:, :, *channel].astype(np.float32))
        out[:, :, *channel] = plane if out.dtype.kind == "f" else np.rint(plane)


def nearest(pixels: Pixels, region: Region, out: Pixels) -> None:
    """Nearest-neighbour scaling, for values that must not be interpolated."""

    def under(start: float, length: float, count: int, side: int) -> Pixels:
        centres = start + (np.arange(count) + 0.5) * (length / count)
        return np.clip(centres.astype(np.int64), 0, side - 1)

    rows = under(region.y, region.height, region.size[0], pixels.shape[0])
    cols = under(region.x, region.width, region.size[1], pixels.shape[1])
    # Whole rows are copied much faster than single values are picked, so few rows are picked from.
    if rows[-1] - rows[0] < len(rows):
        narrowed = pixels[rows[0] : rows[-1] + 1].take(cols, 1, mode="clip")
        narrowed.take(rows - rows[0], 0, out, "clip")
    else:
        pixels[rows].take(cols, 1, out, "clip")

"""Decoding, cropping and scaling as one step."""

from __future__ import annotations

import math
import operator
import re
from typing import Any, NamedTuple

import numpy as np

from feedline.core.errors import BadSampleError, TransformError, explain
from feedline.core.memory_pool import empty
from feedline.vision import fast_path, jpeg_damage, pillow
from feedline.vision.crops import Crop, Region
from feedline.vision.discarded import Watch
from feedline.vision.opencv import opencv
from feedline.vision.orientation import jpeg_orientation, stored_region, turned
from feedline.vision.png import decode_png
from feedline.vision.regions import Cropped, Pixels, inside, shrunken, whole
from feedline.vision.resample import resample

_BYTE = np.dtype(np.uint8)
_MOST_REGION_PIXELS = 16_000_000
"""The kernel holds a region at full size. libjpeg can shrink a larger one as it decodes."""
_LEAST_STEP = 4
"""libjpeg shrinks with a coarse filter, so it leaves this much to ours, which hides that."""


class _Jpeg(NamedTuple):
    data: bytes
    stored_size: tuple[int, int]
    colours: str
    turn: int
    bgr: bool

    @property
    def shape(self) -> tuple[int, int, int]:
        tall, wide = self.stored_size
        return (wide, tall, 3) if self.turn > 4 else (tall, wide, 3)


def decode_image(value: bytes | Pixels, crop: Crop | None = None, rng: Any = None) -> Pixels:
    """Upright RGB pixels. They may be a view of `value`."""
    return decode_cropped(value, crop, rng).pixels


def decode_cropped(
    value: bytes | Pixels,
    crop: Crop | None,
    rng: Any,
    boxes: Any = None,
    *,
    bgr: bool = False,
    upright: bool = True,
    out: Pixels | None = None,
    mode: str = "RGB",
    watch: Watch | None = None,
) -> Cropped:
    """Decodes and crops, into `out` if the result fits it. `watch` warns of what is discarded."""
    if mode == "L" and crop and isinstance(value, bytes) and value.startswith(jpeg_damage.START):
        # Decoding only the region saves more than its colours cost.
        made = decode_cropped(value, crop, rng, boxes, upright=upright)
        return made._replace(pixels=opencv().cvtColor(made.pixels, opencv().COLOR_RGB2GRAY))
    image: Any = value
    if isinstance(value, bytes):
        image = _jpeg(value, bgr, upright) if mode == "RGB" else None
        image = image or _decode_whole(value, bgr, upright, mode, watch)
    elif value is None:
        raise BadSampleError("its image is missing")
    if crop is None:
        pixels = turned(_jpeg_pixels(image), image.turn) if isinstance(image, _Jpeg) else image
        return whole(np.require(pixels, requirements="W"))
    size = image.shape[:2]
    region = choose_region(crop, size, boxes, rng)
    return Cropped(render(image, region, crop.antialias, out), region, size)


def render(image: Any, region: Region, antialias: bool, out: Pixels | None) -> Pixels:
    """The region of an array or a JPEG, black outside the image, and in `out` if it fits that."""
    is_jpeg = isinstance(image, _Jpeg)
    shape, dtype = (*region.size, *image.shape[2:]), _BYTE if is_jpeg else image.dtype
    if out is None or (out.shape, out.dtype) != (shape, dtype):
        out = empty(shape, dtype)
    found = inside(region, *image.shape[:2])
    if found is None or found[0].size != shape[:2]:
        out.fill(0)
    if found is not None:
        part, place = found
        if is_jpeg:
            _render_jpeg(image, part, antialias, out[place])
        else:
            resample(image, part, antialias, out[place])
    return out


def _decode_whole(
    data: bytes, bgr: bool, upright: bool, mode: str = "RGB", watch: Watch | None = None
) -> Pixels:
    # Raw pixels, as detection sets keep them in memory, need no decoder.
    header = re.match(rb"P6\n(\d{1,9}) (\d{1,9})\n255\n", data) if mode == "RGB" else None
    pixels: Pixels
    if header and len(data) - header.end() == 3 * int(header[1]) * int(header[2]) > 0:
        pixels = np.frombuffer(data, _BYTE, offset=header.end())
        pixels = pixels.reshape(int(header[2]), int(header[1]), 3)
    else:
        if data.startswith(jpeg_damage.START):
            jpeg_damage.require_whole(data)
        found = decode_png(data, mode, watch)
        pixels = pillow.decode_plain(data, upright, mode, watch) if found is None else found
    return opencv().cvtColor(pixels, opencv().COLOR_RGB2BGR) if bgr else pixels


def choose_region(crop: Crop, size: Any, boxes: Any, rng: Any) -> Region:
    """Calls the crop, which may be the user's own, and checks its result."""
    name = type(crop).__name__
    if not min(size):
        raise BadSampleError("the image has no pixels")
    try:
        region = crop.choose(size, boxes, rng)
    except Exception as error:
        raise TransformError(f"The crop {name} failed: {explain(error)}.") from error
    try:
        rows, cols = map(operator.index, region.size)
        x, y, width, height = map(float, (region.x, region.y, region.width, region.height))
        if min(width, height, rows, cols) > 1e-9 and math.isfinite(x + y + width + height):
            return Region(x, y, width, height, (rows, cols))
    except (AttributeError, TypeError, ValueError):
        pass
    raise TransformError(
        f"The crop {name} must return a Region with an area and a size in whole pixels, "
        f"not {region!r}."
    )


def _jpeg(data: bytes, bgr: bool, upright: bool) -> _Jpeg | None:
    """None for other files, and for a JPEG that only Pillow reads correctly."""
    if not data.startswith(jpeg_damage.START):
        return None
    import simplejpeg

    try:
        tall, wide, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    if colours in ("CMYK", "YCCK") or tall * wide > pillow.MOST_PIXELS:
        return None
    return _Jpeg(data, (tall, wide), colours, jpeg_orientation(data) if upright else 1, bgr)


def _render_jpeg(jpeg: _Jpeg, part: Region, antialias: bool, out: Pixels) -> None:
    data, (tall, wide), colours, turn, bgr = jpeg
    huge = part.width * part.height > _MOST_REGION_PIXELS
    if colours in ("YCbCr", "Gray") and not huge:
        stored = part if turn == 1 else stored_region(part, jpeg.shape[:2], turn)
        made = out if turn == 1 else empty((*stored.size, 3), _BYTE)
        if fast_path.decode_region(data, (tall, wide), stored, antialias, bgr, made):
            if turn != 1:
                out[:] = turned(made, turn)
            return
    step = min(part.width / part.size[1], part.height / part.size[0]) if huge else 1
    # Only these fractions have vector code in libjpeg-turbo.
    shrink = next(factor for factor in (8, 4, 2, 1) if factor <= max(1, step / _LEAST_STEP))
    size = -(-tall // shrink), -(-wide // shrink)
    pixels = _jpeg_pixels(jpeg, size)
    if pixels.shape[:2] == size:  # Pillow, which decodes odd files, does not shrink them.
        part = shrunken(part, jpeg.shape[:2], turn, shrink)
    resample(turned(pixels, turn), part, antialias, out)


def _jpeg_pixels(jpeg: _Jpeg, size: tuple[int, int] = (0, 0)) -> Pixels:
    import simplejpeg

    options: dict[str, Any] = {}
    if min(size) >= 16:  # In a tiny image, several fractions give the same size.
        buffer = empty([3 * size[0] * size[1]], _BYTE)
        options = {"min_height": size[0], "min_width": size[1], "buffer": buffer}
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(jpeg.data, "BGR" if jpeg.bgr else "RGB", **options)
    except ValueError:  # The file is odd or damaged, and that way tells which.
        return _decode_whole(jpeg.data, jpeg.bgr, upright=False)
    return pixels

"""Decoding, cropping and scaling as one step."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError, TransformError, explain
from feedline.core.memory import empty
from feedline.vision import plain
from feedline.vision.crops import Crop, Region
from feedline.vision.opencv import opencv
from feedline.vision.resample import Cropped, Pixels, inside, resample, shrunken, whole

_HARMLESS = ("extraneous bytes", "JFIF", "Adobe", "SOS parameters", "subsampling", "nsupported")
"""What libjpeg says of files that are odd but whole. Pillow decodes those."""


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
) -> Cropped:
    if isinstance(value, bytes):
        if value[:3] == b"\xff\xd8\xff" and (
            made := _decode_jpeg(value, crop, rng, boxes, bgr, upright)
        ):
            return made
        value = _by_pillow(value, bgr, upright)
    if crop is None:
        return whole(value)
    size = value.shape[:2]
    region = _choose(crop, size, boxes, rng)
    return Cropped(_render(value, region, inside(region, *size), crop.antialias), region, size)


def _by_pillow(data: bytes, bgr: bool, upright: bool) -> Pixels:
    pixels = plain.decode_plain(data, upright)
    return opencv().cvtColor(pixels, opencv().COLOR_RGB2BGR) if bgr else pixels


def _choose(crop: Crop, size: Any, boxes: Any, rng: Any) -> Region:
    name = type(crop).__name__
    if not min(size):
        raise BadSampleError("the image has no pixels")
    try:
        region = crop.choose(size, boxes, rng)
    except Exception as error:
        raise TransformError(f"The crop {name} failed: {explain(error)}.") from error
    if not isinstance(region, Region) or not min(region.width, region.height, *region.size) > 0:
        raise TransformError(f"The crop {name} must return a Region with an area, not {region!r}.")
    return region


def _render(
    pixels: Pixels,
    region: Region,
    found: tuple[Region, tuple[slice, slice]] | None,
    antialias: bool,
) -> Pixels:
    if found is not None and found[0].size == tuple(region.size):
        return resample(pixels, found[0], antialias)
    out = np.zeros((*region.size, *pixels.shape[2:]), pixels.dtype)
    if found is not None:
        out[found[1]] = resample(pixels, found[0], antialias)
    return out


def _decode_jpeg(
    data: bytes, crop: Crop | None, rng: Any, boxes: Any, bgr: bool, upright: bool
) -> Cropped | None:
    """None for a JPEG that only Pillow reads correctly."""
    import simplejpeg

    try:
        tall, wide, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    if colours in ("CMYK", "YCCK") or tall * wide > plain.MOST_PIXELS:
        return None
    turn = _jpeg_orientation(data) if upright else 1
    if crop is None:
        return whole(_upright(_jpeg_pixels(data, bgr), turn))
    size = (wide, tall) if turn > 4 else (tall, wide)
    region = _choose(crop, size, boxes, rng)
    if (found := inside(region, *size)) is None:
        return Cropped(np.zeros((*region.size, 3), np.uint8), region, size)
    part, place = found
    step = min(part.width / part.size[1], part.height / part.size[0])
    # Only these fractions have vector code in libjpeg-turbo.
    shrink = next(factor for factor in (8, 4, 2, 1) if factor <= max(1, step))
    # Smoothing the colour planes is wasted on an image that is about to be blurred.
    rough = crop.antialias and step / shrink >= 1.25
    pixels = _jpeg_pixels(data, bgr, (-(-tall // shrink), -(-wide // shrink)), rough)
    if pixels.shape[:2] != (-(-tall // shrink), -(-wide // shrink)) or min(tall, wide) < 16:
        # In a tiny image several fractions give the same size, so the scale is unknown.
        pixels, shrink = _jpeg_pixels(data, bgr), 1
    part = shrunken(part, size, turn, shrink)
    pixels = _render(_upright(pixels, turn), region, (part, place), crop.antialias)
    return Cropped(pixels, region, size)


def _jpeg_pixels(
    data: bytes, bgr: bool, size: tuple[int, int] = (0, 0), rough: bool = False
) -> Pixels:
    import simplejpeg

    options: dict[str, Any] = {"min_height": size[0], "min_width": size[1], "fastupsample": rough}
    if min(size) >= 16:
        options["buffer"] = empty([3 * size[0] * size[1]], np.dtype(np.uint8))
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data, "BGR" if bgr else "RGB", **options)
    except ValueError as error:
        if not any(words in str(error) for words in _HARMLESS):
            raise BadSampleError(f"the JPEG is cut off or damaged ({error})") from None
        return _by_pillow(data, bgr, upright=False)
    return pixels


def _jpeg_orientation(data: bytes) -> int:
    """Pillow's answer, which is slow, and is only needed if the file has EXIF or XMP data."""
    at = 2
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] not in (0xE1, 0xFF):
        if data[at + 1] == 0xDA:
            return 1
        at += 2 + (data[at + 2] << 8 | data[at + 3])
    with plain.opened(data) as image:
        return plain.orientation(image)


def _upright(pixels: Pixels, turn: int) -> Pixels:
    if turn > 4:
        pixels = opencv().transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(turn)
    return pixels if flip is None else opencv().flip(pixels, flip)

"""Decoding with Pillow: the reference in tests, the rivals' decoder, and our fallback."""

from __future__ import annotations

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.core.collate import lossless
from feedline.core.errors import BadSampleError, explain
from feedline.vision.crops import Crop, Region
from feedline.vision.discarded import Watch, discarded, is_deep
from feedline.vision.modes import MODES
from feedline.vision.opencv import opencv
from feedline.vision.regions import Cropped, Pixels, inside, shrunken, whole

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow would also hand a file to Ghostscript, which runs it.
_FORMATS = (
    *("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000", "QOI", "SGI"),
    *("DIB", "PCX", "TGA"),  # Last, since their first bytes say little.
)
_FAILURES = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError)
"""What Pillow's readers raise on damaged files, besides `struct.error`."""
ORIENTATION = 0x0112
MOST_PIXELS = 178_956_970
"""Pillow's own limit, which the JPEG decoder is held to as well."""


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Image]:
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        raise BadSampleError(
            "it is no JPEG, PNG, BMP, WebP, TIFF, AVIF or other known image"
        ) from None
    except (*_FAILURES, struct.error, Image.DecompressionBombError) as error:
        raise BadSampleError(f"the image cannot be decoded ({explain(error)})") from None


def orientation(image: Image) -> int:
    """The EXIF orientation, or 1 where it is absent or makes no sense."""
    try:
        value = image.getexif().get(ORIENTATION, 1)
    except Exception:
        return 1
    return int(value) if value in range(1, 9) else 1


def _converted(image: Image, mode: str, upright: bool = True) -> Image:
    from PIL import Image

    image.load()  # TIFF turns itself here, and then forgets its orientation.
    turn = orientation(image) if upright else 1
    if mode in ("P", "I;16"):
        image = Image.fromarray(_stored_numbers(image, mode))
    elif image.mode.startswith("I;16"):
        # Pillow would clip these to white.
        levels = np.asarray(image)
        levels = levels.astype(np.float32) if mode == "F" else (levels >> 8).astype(np.uint8)
        image = Image.fromarray(levels).convert(mode)
    elif image.mode in ("I", "F") and mode != "F":
        raise BadSampleError(
            'its pixels have 32 bits and no known range. Open it with mode="F" or mode="I;16"'
        )
    elif image.mode != mode:
        if image.mode == "P" and not mode.endswith("A"):
            image.info.pop("transparency", None)
        image = image.convert(mode)
    names = "FLIP_LEFT_RIGHT ROTATE_180 FLIP_TOP_BOTTOM TRANSPOSE ROTATE_270 TRANSVERSE ROTATE_90"
    return image if turn == 1 else image.transpose(Image.Transpose[names.split()[turn - 2]])


def _stored_numbers(image: Image, mode: str) -> Pixels:
    if image.mode in ("LA", "PA"):
        image = image.getchannel(0)
    if len(image.getbands()) > 1:
        raise BadSampleError(
            f'mode="{mode}" takes one number a pixel, and it is {image.mode}. If it is a mask, '
            "pass its table of colours as colors=. Else choose another mode for its column"
        )
    stored = np.asarray(image)
    numbers = lossless(stored, MODES[mode][0])
    if numbers is None:
        raise BadSampleError(
            f'its numbers, from {stored.min()} to {stored.max()}, do not fit mode="{mode}". '
            f'Give its column the mode "{"I;16" if mode == "P" else "F"}" with mode='
        )
    return numbers


def _deep_colours(data: bytes, image: Image) -> Pixels:
    """RGB of 16 bits a channel, for which Pillow has no mode."""
    if not is_deep(image):
        return np.asarray(_converted(image, "RGB")).astype(np.uint16)
    image.load()  # It names any damage.
    cv2 = opencv()
    pixels: Pixels = cv2.imdecode(
        np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    )
    if pixels is None or pixels.dtype != np.uint16:
        raise BadSampleError('its pixels are not the unsigned 16 bits that mode="RGB;16" takes')
    return np.ascontiguousarray(pixels[..., ::-1])


def decode_plain(
    data: bytes, upright: bool = True, mode: str = "RGB", watch: Watch | None = None
) -> Pixels:
    with opened(data) as image:
        if mode == "RGB;16":
            return _deep_colours(data, image)
        loss = discarded(image) if watch else None
        pixels = np.array(_converted(image, mode, upright))
    if watch and loss:
        watch.tell(loss)
    return pixels


def plain_cropped(
    value: bytes | Pixels, crop: Crop | None, rng: Any, boxes: Any, draft: bool, mode: str = "RGB"
) -> Cropped:
    """Decode and crop. With `draft`, a large JPEG is decoded at a fraction of its size."""
    from PIL import Image

    if crop is None or mode != "RGB":
        pixels = decode_plain(value, mode=mode) if isinstance(value, bytes) else value
        if crop is None:
            return whole(pixels)
        return _cropped_by_channel(pixels, crop, crop.choose(pixels.shape[:2], boxes, rng), mode)
    with opened(value) if isinstance(value, bytes) else Image.fromarray(value) as image:
        if image.format == "TIFF":
            image.load()
        wide, tall = image.size
        size = (wide, tall) if orientation(image) > 4 else (tall, wide)
        region = crop.choose(size, boxes, rng)
        out = np.zeros((*region.size, 3), np.uint8)
        if (found := inside(region, *size)) is None:
            return Cropped(out, region, size)
        part, place = found
        step = min(part.width / part.size[1], part.height / part.size[0])
        if draft and step >= 2:
            drafted = image.draft("RGB", (int(wide / step) + 1, int(tall / step) + 1))
            if drafted:
                part = shrunken(part, size, orientation(image), round(wide / drafted[1][2]))
        out[place] = _scaled(_converted(image, "RGB"), part, crop.antialias)
        return Cropped(out, region, size)


def _cropped_by_channel(pixels: Pixels, crop: Crop, region: Region, mode: str) -> Cropped:
    from PIL import Image

    out = np.zeros((*region.size, *pixels.shape[2:]), pixels.dtype)
    if found := inside(region, *pixels.shape[:2]):
        for channel in np.ndindex(pixels.shape[2:]):
            image = Image.fromarray(pixels[:, :, *channel].astype(np.float32))
            plane = _scaled(image, found[0], crop.antialias)
            out[*found[1], *channel] = plane if mode == "F" else np.rint(plane)
    return Cropped(out, region, pixels.shape[:2])


def _scaled(image: Image, part: Region, antialias: bool) -> Pixels:
    from PIL import Image

    right, bottom = min(image.width, part.x + part.width), min(image.height, part.y + part.height)
    box, size = (max(0, part.x), max(0, part.y), right, bottom), part.size[::-1]
    how = Image.Resampling.BILINEAR
    if antialias:
        return np.asarray(image.resize(size, how, box))
    return np.asarray(image.transform(size, Image.Transform.EXTENT, box, how))

"""Images through Pillow alone: the oracle, the rivals' decoder, and ours for all but JPEG."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.core.errors import BadSampleError, explain
from feedline.vision.crops import Crop
from feedline.vision.resample import Cropped, Pixels, inside, shrunken, whole

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow would also hand a file to Ghostscript, which runs it.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")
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
        raise BadSampleError("it is no JPEG, PNG, BMP, WebP or TIFF image") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise BadSampleError(f"the image cannot be decoded ({explain(error)})") from None


def orientation(image: Image) -> int:
    """The EXIF orientation, or 1 where it is absent or makes no sense."""
    try:
        value = image.getexif().get(ORIENTATION, 1)
    except Exception:
        return 1
    return int(value) if value in range(1, 9) else 1


def _rgb(image: Image, upright: bool = True) -> Image:
    from PIL import Image

    image.load()  # TIFF turns itself here, and then forgets its orientation.
    turn = orientation(image) if upright else 1
    if image.mode.startswith("I;16"):
        # Pillow would clip these to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise BadSampleError("its pixels have 32 bits and no known range. Store them as arrays")
    elif image.mode == "P":
        image.info.pop("transparency", None)
    image = image if image.mode == "RGB" else image.convert("RGB")
    names = "FLIP_LEFT_RIGHT ROTATE_180 FLIP_TOP_BOTTOM TRANSPOSE ROTATE_270 TRANSVERSE ROTATE_90"
    return image if turn == 1 else image.transpose(Image.Transpose[names.split()[turn - 2]])


def decode_plain(data: bytes, upright: bool = True) -> Pixels:
    with opened(data) as image:
        return np.array(_rgb(image, upright))


def plain_cropped(
    value: bytes | Pixels, crop: Crop | None, rng: Any, boxes: Any, draft: bool
) -> Cropped:
    """Decode and crop. With `draft`, a large JPEG is decoded at a fraction of its size."""
    from PIL import Image

    if crop is None:
        return whole(decode_plain(value) if isinstance(value, bytes) else value)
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
        if (
            draft
            and step >= 2
            and (made := image.draft("RGB", (int(wide / step) + 1, int(tall / step) + 1)))
        ):
            part = shrunken(part, size, orientation(image), round(wide / made[1][2]))
        rgb = _rgb(image)
        right, bottom = min(rgb.width, part.x + part.width), min(rgb.height, part.y + part.height)
        box = (max(0, part.x), max(0, part.y), right, bottom)
        if crop.antialias:
            resized = rgb.resize(part.size[::-1], Image.Resampling.BILINEAR, box)
        else:
            resized = rgb.transform(
                part.size[::-1], Image.Transform.EXTENT, box, Image.Resampling.BILINEAR
            )
        out[place] = np.asarray(resized)
        return Cropped(out, region, size)

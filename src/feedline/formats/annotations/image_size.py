"""An image's size and EXIF orientation, without decoding it."""

from __future__ import annotations

import contextlib
from typing import Any

from feedline.core.errors import BadSampleError
from feedline.core.storage_interface import Store
from feedline.vision import pillow
from feedline.vision.orientation import jpeg_orientation

_HEAD_BYTES = 96 * 1024
"""Enough for EXIF data, which has at most 64 KiB."""
_EXIF_SIGNS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")


def measure(image: Any) -> tuple[int, int, int]:
    """The upright height and width, and the orientation from 1 to 8."""
    if not isinstance(image, bytes):
        return image.shape[0], image.shape[1], 1
    if image.startswith(b"\xff\xd8\xff"):
        import simplejpeg

        with contextlib.suppress(ValueError, KeyError):  # Pillow is slower, and knows more.
            tall, wide, *_ = simplejpeg.decode_jpeg_header(image)
            turn = jpeg_orientation(image)
            return (wide, tall, turn) if turn > 4 else (tall, wide, turn)
    with pillow.opened(image) as opened:
        wide, tall = opened.size
        # Pillow decodes a whole PNG to look for EXIF data at its end.
        bare = opened.format == "PNG" and not any(sign in image for sign in _EXIF_SIGNS)
        turn = 1 if bare else pillow.orientation(opened)
        # A TIFF states its upright size.
        return (wide, tall, turn) if turn > 4 and opened.format != "TIFF" else (tall, wide, turn)


def measure_file(store: Store, path: str) -> tuple[int, int, int]:
    """`measure` for a file, from its start alone where that is enough."""
    file = store.file(path)
    head = file.read(0, min(file.size, _HEAD_BYTES))
    # Other formats may keep their size or orientation at the end.
    if head.startswith((b"\xff\xd8", b"\x89PNG")):
        with contextlib.suppress(BadSampleError):
            return measure(head)
    return measure(store.read(path))

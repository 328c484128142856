"""An image's size and EXIF orientation, without decoding it."""

from __future__ import annotations

import contextlib
import struct
from typing import Any

from feedline.core.errors import BadSampleError
from feedline.core.store import Store
from feedline.vision import plain

_HEAD_BYTES = 96 * 1024
"""Enough for EXIF data, which has at most 64 KiB."""
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_EXIF_SIGNS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")


def measure(image: Any) -> tuple[int, int, int]:
    """The upright height and width, and the orientation from 1 to 8."""
    if not isinstance(image, bytes):
        return image.shape[0], image.shape[1], 1
    if size := _plain_jpeg_size(image):
        return *size, 1
    with plain.opened(image) as opened:
        wide, tall = opened.size
        # Pillow decodes a whole PNG to look for EXIF data at its end.
        bare = opened.format == "PNG" and not any(sign in image for sign in _EXIF_SIGNS)
        turn = 1 if bare else plain.orientation(opened)
        # A TIFF states its upright size.
        return (wide, tall, turn) if turn > 4 and opened.format != "TIFF" else (tall, wide, turn)


def _plain_jpeg_size(data: bytes) -> tuple[int, int] | None:
    """None unless it is a JPEG without EXIF or XMP data. Pillow takes twenty times as long."""
    at, size = 2, None
    while data[:2] == b"\xff\xd8" and at + 9 <= len(data):
        lead, marker, length, _, tall, wide = struct.unpack_from(">BBHBHH", data, at)
        if lead != 0xFF or marker in (0xE1, 0xFF):
            return None
        if marker == 0xDA:
            return size
        if marker in _FRAME_MARKERS and tall and wide:
            size = tall, wide
        at += 2 + length
    return None


def measure_file(store: Store, path: str) -> tuple[int, int, int] | None:
    """None if the file is missing or is no image."""
    if store.kind(path) != "file":
        return None
    file = store.file(path)
    head = file.read(0, min(file.size, _HEAD_BYTES))
    # Other formats may keep their size or orientation at the end.
    if head.startswith((b"\xff\xd8", b"\x89PNG")):
        with contextlib.suppress(BadSampleError):
            return measure(head)
    with contextlib.suppress(BadSampleError):
        return measure(store.read(path))
    return None

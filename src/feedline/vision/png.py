"""PNGs of 8 bits through libdeflate and the kernel. All others, and damaged ones, go to Pillow."""

from __future__ import annotations

import re
import struct
import zlib

import numpy as np

from feedline.core.memory_pool import empty
from feedline.vision import fast_path, pillow
from feedline.vision.discarded import ALPHA, Watch
from feedline.vision.opencv import opencv
from feedline.vision.regions import Pixels

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_CHANNELS = {0: 1, 2: 3, 3: 1, 6: 4}
"""By colour type: grey, RGB, palette and RGBA."""
_GIVES = {"RGB": (0, 2, 6), "L": (0,), "P": (0, 3), "RGBA": (6,)}
"""By mode: the colour types that are decoded here."""
_MATTERS = re.compile(rb"eXIf|acTL|tRNS|..Xt(Raw profile|XML|exif)")
"""The chunks that may turn an image, or make it an animation or transparent."""
_MOST_SHRINKING = 1032
"""Deflate's highest ratio of compression."""


def decode_png(data: bytes, mode: str = "RGB", watch: Watch | None = None) -> Pixels | None:
    """The pixels that Pillow gives, or None."""
    if not data.startswith(_START) or len(data) < 33:
        return None
    width, height, bits, colours, *methods = struct.unpack_from(">IIBBBBB", data, 16)
    usual = bits == 8 and colours in _GIVES.get(mode, ()) and not any(methods)
    if not usual or not fast_path.LEAST_PIXELS <= width * height <= pillow.MOST_PIXELS // 2:
        return None
    channels = _CHANNELS[colours]
    lines = _inflated(data, height * (1 + width * channels))
    if lines is None or (kernel := fast_path.KERNEL.get()) is None:
        return None
    out = empty([(height + 1) * width * channels + 3], np.dtype(np.uint8))
    out[: width * channels] = 0
    if not kernel.unfilter(np.frombuffer(lines, np.uint8), out, width, channels):
        return None
    pixels, cv2 = out[width * channels : -3].reshape(height, width, channels), opencv()
    if channels == 3 or mode != "RGB":
        return pixels[..., 0] if channels == 1 else pixels
    if watch and channels == 4 and cv2.extractChannel(pixels, 3).min() < 255:
        watch.tell(ALPHA)
    to_rgb = cv2.COLOR_GRAY2RGB if channels == 1 else cv2.COLOR_RGBA2RGB
    converted: Pixels = cv2.cvtColor(pixels, to_rgb)
    return converted


def grey_step(data: bytes) -> int:
    """By how much Pillow stretches the levels of a grey PNG of 2 or 4 bits. Else 1."""
    return {b"\2\0": 85, b"\4\0": 17}.get(data[24:26], 1) if data.startswith(_START) else 1


def _inflated(data: bytes, size: int) -> bytearray | None:
    """The filtered lines, which zlib's checksum covers, and three more bytes."""
    import deflate

    view, at, parts, ended = memoryview(data), 8, [], False
    while at + 12 <= len(data) and data[at + 4 : at + 8] != b"IEND":
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if data[at + 4 : at + 8] == b"IDAT" and not ended:
            parts.append(view[at + 8 : end])
        elif _MATTERS.match(data, at + 4) or zlib.crc32(view[at + 4 : end]) != int.from_bytes(
            data[end : end + 4]
        ):
            return None
        else:
            ended = bool(parts)
        at = end + 4
    if data[at + 4 : at + 8] != b"IEND" or size > _MOST_SHRINKING * len(data):
        return None
    try:
        lines: bytearray = deflate.zlib_decompress(b"".join(parts), size + 3)
    except deflate.DeflateError:
        return None
    if len(lines) != size:
        return None
    lines += bytes(3)
    return lines

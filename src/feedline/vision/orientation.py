"""EXIF orientations, from 1 to 8: reading a JPEG's, and turning pixels and regions by it."""

from __future__ import annotations

import re

from feedline.vision import pillow
from feedline.vision.crops import Region
from feedline.vision.opencv import opencv
from feedline.vision.regions import Pixels

_NOT_UPRIGHT = {
    b"II": re.compile(b"\x12\x01(?!\3\0\1\0\0\0\1\0).\0", re.S),
    b"MM": re.compile(b"\x01\x12\0(?!\3\0\0\0\1\0\1)"),
}
"""By EXIF's byte order: the orientation's tag, followed by anything but the single value 1."""


def jpeg_orientation(data: bytes) -> int:
    """Pillow's answer. Pillow is slow, so it is asked only if the metadata may state a turn."""
    at = 2
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != 0xFF:
        if data[at + 1] == 0xDA:  # The pixels start.
            return 1
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if data[at + 1] == 0xE1 and _may_state_turn(data, at + 4, end):
            break
        at = end
    with pillow.opened(data) as image:
        return pillow.orientation(image)


def _may_state_turn(data: bytes, start: int, end: int) -> bool:
    if not data.startswith(b"Exif\0\0", start):
        return data.find(b"tiff:Orientation", start, end) >= 0
    pattern = _NOT_UPRIGHT.get(data[start + 6 : start + 8])
    return pattern is None or bool(pattern.search(data, start, end))


def turned(pixels: Pixels, turn: int) -> Pixels:
    """Stored pixels, upright."""
    if turn > 4:
        pixels = opencv().transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(turn)
    return pixels if flip is None else opencv().flip(pixels, flip)


def stored_region(region: Region, size: tuple[int, int], turn: int) -> Region:
    """Where a region of an image of this upright size lies in the stored pixels."""
    x = size[1] - region.x - region.width if turn in (2, 3, 6, 7) else region.x
    y = size[0] - region.y - region.height if turn in (3, 4, 7, 8) else region.y
    if turn > 4:
        return Region(y, x, region.height, region.width, (region.size[1], region.size[0]))
    return Region(x, y, region.width, region.height, region.size)

"""EXIF orientations, from 1 to 8: reading a JPEG's, and turning pixels and regions by it."""

from __future__ import annotations

import struct

from feedline.vision import pillow
from feedline.vision.crops import Region
from feedline.vision.opencv import opencv
from feedline.vision.resample import Pixels


def jpeg_orientation(data: bytes) -> int:
    """Pillow's answer. Pillow is slow, so it is asked only where the file is unusual."""
    at, turn, blocks = 2, 1, 0
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != 0xFF:
        if data[at + 1] == 0xDA:
            return turn
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if data[at + 1] == 0xE1:
            if data.startswith(b"Exif\0\0", at + 4):
                turn, blocks = _exif_orientation(data[at + 10 : end]), blocks + 1
            if not turn or blocks > 1 or data.find(b"tiff:Orientation", at, end) >= 0:
                break
        at = end
    with pillow.opened(data) as image:
        return pillow.orientation(image)


def _exif_orientation(tiff: bytes) -> int:
    """0 unless it is plain to see."""
    if (order := {b"II*\0": "<", b"MM\0*": ">"}.get(tiff[:4])) is None:
        return 0
    try:
        (start,) = struct.unpack_from(f"{order}I", tiff, 4)
        (count,) = struct.unpack_from(f"{order}H", tiff, start)
        entries = struct.iter_unpack(f"{order}HHIH2x", tiff[start + 2 : start + 2 + 12 * count])
        found = [entry[1:] for entry in entries if entry[0] == pillow.ORIENTATION]
    except struct.error:
        return 0
    if not found:
        return 1
    kind, count, turn = found[0]
    return int(turn) if (len(found), kind, count) == (1, 3, 1) and 1 <= turn <= 8 else 0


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

"""From a clip's decoded frames to upright, cropped RGB."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from av.video.reformatter import VideoReformatter

from feedline.core.errors import BadSampleError
from feedline.core.memory_pool import empty
from feedline.vision.crops import Crop, Region
from feedline.vision.decode import choose_region, render
from feedline.vision.orientation import turned
from feedline.vision.regions import Pixels

MOST_BYTES = 2 << 30
"""Of one clip's pixels."""
_TURNS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
"""EXIF's orientation, by the signs of a display matrix. PyAV's `rotation` misses mirroring."""


def _turn(frame: Any) -> int:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, c, d = np.sign(np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]).tolist()
    return _TURNS.get((a, b, c, d), 1)


def rendered(
    frames: Iterable[Any], count: int, crop: Crop | None, rng: Any, out: Pixels | None
) -> tuple[Pixels, int]:
    """An array for `count` frames, which is `out` if that fits, and how many were written."""
    converter, size, turn, made = VideoReformatter(), None, 1, 0
    region: Region | None = None
    for frame in frames:
        if size is None:
            size, turn = (frame.width, frame.height), _turn(frame)
        if size != (frame.width, frame.height):
            raise BadSampleError("the video's frames change their size. Encode it with one")
        if made == count:
            raise BadSampleError("the video has more frames than packets. Encode it again")
        pixels = turned(converter.reformat(frame, format="rgb24", threads=1).to_ndarray(), turn)
        place = out[made] if made and out is not None else None
        if crop is not None:
            region = region or choose_region(crop, pixels.shape[:2], None, rng)
            pixels = render(pixels, region, crop.antialias, place)
        if out is None or out.shape[1:] != pixels.shape:
            out = _room((count, *pixels.shape))
        if pixels is not place:
            out[made] = pixels
        made += 1
    if out is None or not made:
        raise BadSampleError("the video has no frames")
    return out, made


def _room(shape: tuple[int, ...]) -> Pixels:
    if math.prod(shape) > MOST_BYTES:
        raise BadSampleError(
            f"the video's pixels have the shape {shape}, and the limit is 2 GiB. "
            "Take fewer with clip=fl.video.Clip(...), or smaller ones with crop="
        )
    return empty(shape, np.dtype(np.uint8))

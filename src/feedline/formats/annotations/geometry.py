"""The rules for boxes: how they turn with an image, and which are clipped or dropped."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 0.01
"""A box that overhangs by fewer pixels was only rounded. It is clipped, but not counted."""


def turned(boxes: NDArray[Any], sizes: NDArray[Any], turns: NDArray[Any]) -> NDArray[Any]:
    """Boxes on stored pixels, moved as EXIF moves those. `sizes` are upright (height, width)."""
    out = np.where((turns > 4)[:, None], boxes[:, [1, 0, 3, 2]], boxes)
    for axis, mirrored in enumerate([(2, 3, 6, 7), (3, 4, 7, 8)]):
        far = sizes[:, 1 - axis] - out[:, axis] - out[:, axis + 2]
        out[:, axis] = np.where(np.isin(turns, mirrored), far, out[:, axis])
    return out


def fitted(
    boxes: NDArray[Any], sizes: NDArray[Any]
) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
    """Each box clipped to its image, whether it still has an area, and whether it lost some."""
    limits = sizes[:, ::-1]
    starts, sides = boxes[:, :2], boxes[:, 2:]
    cut = np.maximum(-starts, 0) + np.maximum(starts + sides - limits, 0)
    out = np.empty(boxes.shape, np.float32)
    out[:, :2] = np.maximum(starts, 0)
    out[:, 2:] = sides - cut
    # Rounding to float32 must not push an edge out again.
    room = limits - out[:, :2].astype(np.float64)
    below = room.astype(np.float32)
    below = np.where(below > room, np.nextafter(below, np.float32(0)), below)
    np.minimum(out[:, 2:], below, out=out[:, 2:])
    kept = (out[:, 2:] > 0).all(axis=1) & (sides - cut > 1e-6).all(axis=1)
    return out, kept, kept & (cut > _ROUNDING).any(axis=1)

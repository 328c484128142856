"""COCO's polygons and run lengths: packed as numbers when the file is read, and drawn when needed.

An outline is a count of parts, and each part's length and numbers. A polygon's are x and y in
fifths of a pixel. A count of -1 stands for one part with a height, a width and run lengths.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices, ranges
from feedline.formats.annotations.entries import shown
from feedline.vision.pillow import MOST_PIXELS
from feedline.vision.regions import Pixels

_FINE = 5
"""COCO's own tools trace polygons on a grid this much finer, which decides the border pixels."""
_RUNS = -1


def with_packed_outline(item: dict[str, Any]) -> dict[str, Any]:
    """For each object as JSON is parsed. An outline that is unsound becomes its ValueError."""
    if given := item.get("segmentation"):
        try:
            item["segmentation"] = _packed(given)
        except (ValueError, TypeError, LookupError, OverflowError):
            cause = f'"segmentation" is {shown(given)}, and must be polygons or run lengths'
            item["segmentation"] = ValueError(cause)
    return item


def _packed(given: Any) -> array[int]:
    if isinstance(given, dict):
        counts, (height, width) = given["counts"], given["size"]
        runs = list(_unpacked(counts)) if isinstance(counts, str) else counts
        if min(*runs, height, width) < 0 or sum(runs) != height * width:
            raise ValueError
        return array("i", [_RUNS, len(runs) + 2, height, width, *runs])
    polygons = given if isinstance(given[0], list) else [given]
    out = array("i", [len(polygons)])
    for polygon in polygons:
        if len(polygon) % 2 or not isinstance(polygon, list):
            raise ValueError
        out.extend([len(polygon), *[int(_FINE * value + 0.5) for value in polygon]])
    return out


def _unpacked(text: str) -> Iterator[int]:
    """Signed numbers in groups of five bits. From the fourth on, each adds to the last but one."""
    before, value, shift, count = (0, 0), 0, 0, 0
    for letter in text:
        if not 0 <= (bits := ord(letter) - 48) < 64 or shift > 35:
            raise ValueError
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32:
            value += before[0] * (count > 2) - ((bits & 16) << shift - 4)
            yield value
            before, value, shift, count = (before[1], value), 0, 0, count + 1
    if shift:
        raise ValueError


def draw(outlines: Iterable[tuple[Any, int]], size: tuple[int, int], dtype: Any) -> Pixels:
    """A mask of (outline, value) pairs, later ones on top. Numbers after an outline are ignored."""
    height, width = size
    if height * width > MOST_PIXELS:
        raise BadSampleError(f"a mask of {width} x {height} pixels is too large")
    by_column = np.zeros(height * width, dtype)
    for outline, value in outlines:
        at = 1
        for _ in range(abs(outline[0])):
            part = outline[at + 1 : at + 1 + int(outline[at])].astype(np.int64)
            at += 1 + len(part)
            if outline[0] != _RUNS:
                borders = _crossings(part.reshape(-1, 2), height, width)
            elif tuple(part[:2]) == size:
                borders = np.cumsum(part[2:])
            else:
                raise BadSampleError(
                    f"it has run lengths for {part[1]} x {part[0]} pixels, and the image has "
                    f"{width} x {height}"
                )
            if len(borders) > 1:
                within = np.repeat(np.arange(len(borders) - 1) % 2 == 0, np.diff(borders))
                np.copyto(by_column[borders[0] : borders[-1]], value, "unsafe", where=within)
    return by_column.reshape(width, height).T


def _crossings(corners: Indices, height: int, width: int) -> Indices:
    """Where a walk down each column of pixels in turn enters and leaves the polygon."""
    ends = np.stack([corners, np.roll(corners, -1, axis=0)], axis=1)
    sides = np.abs(ends[:, 1] - ends[:, 0])
    steep = sides[:, 1] > sides[:, 0]
    # Each edge is traced along its longer axis, from the lower end.
    along = ends[np.arange(len(ends)), :, steep.astype(int)]
    ends = np.where((along[:, 0] > along[:, 1])[:, None, None], ends[:, ::-1], ends)
    first, stop = np.clip((np.sort(ends[:, :, 0]) + 2) // _FINE, 0, width).T
    columns, edges = ranges(first, stop - first), np.repeat(np.arange(len(ends)), stop - first)
    (x, y), (across, down) = ends[edges, 0].T, (ends[edges, 1] - ends[edges, 0]).T
    left = _FINE * columns + 2 - x  # The column's middle lies between this step and the next.
    on_flat = np.floor(y + down / across * (left + (down < 0)) + 0.5)
    steps = (left + 0.5) * down / across
    on_steep = y + np.where(across > 0, np.ceil(steps) - 1, np.floor(steps))
    rows = np.ceil((np.where(steep[edges], on_steep, on_flat) - 2) / _FINE)
    return np.sort(columns * height + np.clip(rows, 0, height).astype(np.int64))

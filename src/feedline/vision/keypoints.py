"""The column `keypoints`: (..., 2) or (..., 3) numbers, x and y in pixels, and a visibility."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError, UsageError, warn
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema, any_count
from feedline.vision.crops import Region


class _NearOrigin(np.ndarray[Any, Any]):
    """Keypoints in pixels that a crop or a flip has moved to where they would pass for shares."""

    left_as: Any = None
    """A copy. The mark holds only until a user's transform changes the values."""


def has_keypoints(columns: Schema | Sample) -> bool:
    """Whether there are any in a shape that crops and flips can move."""
    points: Any = columns.get("keypoints")
    if isinstance(points, Column):
        plain = points.form in ("dense", "ragged") and not points.nullable
    else:
        plain = type(points) in (np.ndarray, _NearOrigin)
    return plain and points.dtype.kind in "iuf" and points.shape[1:][-1:] in ((2,), (3,))


def keypoints_schema(schema: Schema, drops_boxes: bool) -> dict[str, Column]:
    column = replace(schema["keypoints"], dtype=np.dtype(np.float32))
    by_box = drops_boxes and "boxes" in schema and len(column.shape) == 3
    return {**schema, "keypoints": any_count(column) if by_box else column}


def _look_like_shares(points: Any) -> bool:
    places = points[..., :2]
    return bool(places.size and 1 >= places.max() >= places.min() >= 0 and (places % 1).any())


def _marked(points: Any) -> Any:
    """Keypoints that are known to be in pixels, in a form that the next flip takes for such."""
    if not _look_like_shares(points):
        return np.asarray(points)
    marked = points.view(_NearOrigin)
    marked.left_as = np.array(points)
    return marked


def _is_marked(points: Any) -> bool:
    return type(points) is _NearOrigin and np.array_equal(points, points.left_as)


def _in_pixels(points: Any) -> bool:
    """Shares of the image's size would be moved to nonsense."""
    if not _look_like_shares(points) or _is_marked(points):
        return True
    warn(
        "Column 'keypoints' holds numbers between 0 and 1, which crops and flips leave as they "
        "are. Give them in pixels, or rename the column."
    )
    return False


def moved_keypoints(sample: Sample, region: Region, kept: Any) -> Any:
    """In the region's output. `kept` has the numbers of the sample's boxes that stay, if any."""
    points = given = np.array(sample["keypoints"], np.float64)
    if kept is not None and points.ndim == 3:
        count = 0 if sample["boxes"] is None else len(sample["boxes"])
        if len(points) != count:
            raise BadSampleError(f"it has {count} boxes, and {len(points)} entries in 'keypoints'")
        points = points[kept]
    if not points.size or not _in_pixels(given):
        return points.astype(np.float32)
    places, (rows, cols) = points[..., :2], region.size
    places -= region.x, region.y
    places *= cols / region.width, rows / region.height
    points[((places < 0) | (places > (cols, rows))).any(axis=-1), 2:] = 0
    return _marked(points.astype(np.float32))


def float_keypoints(given: Any) -> Any:
    """A copy in float32, which is marked if they are."""
    points = np.array(given, np.float32)
    return _marked(points) if _is_marked(given) else points


def mirrored_keypoints(points: Any, width: int, pairs: Any) -> Any:
    """It overwrites `points`."""
    if not points.size or not _in_pixels(points):
        return points
    points[..., 0] = width - points[..., 0]
    if pairs.max(initial=0) >= points.shape[-2]:
        raise UsageError(
            f"pairs= names the keypoint {pairs.max()}, and there are {points.shape[-2]}. "
            "Count them from 0."
        )
    points[..., pairs.ravel(), :] = points[..., pairs[:, ::-1].ravel(), :]
    return _marked(points)


def keypoint_pairs(given: Any) -> Any:
    try:
        pairs = np.array(given if len(given) else np.empty((0, 2), int))
    except (TypeError, ValueError):
        pairs = np.array(None)
    sound = pairs.dtype.kind in "iu" and pairs.shape[1:] == (2,) and (pairs >= 0).all()
    if not sound or len(np.unique(pairs)) < pairs.size:
        raise UsageError(f"pairs must be like [(1, 2), (3, 4)], each number once, not {given!r}.")
    return pairs

"""Boxes, and the columns that have one entry for each box. All goes by the columns' names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import BadSampleError, UsageError
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema, any_count, array_column
from feedline.vision.crops import Region

Boxes = NDArray[np.float64]
BOXES = array_column(np.float32, (None, 4))
_SLIVER = 1.0
"""A box that is cut down to this many pixels shows nothing of its object."""


def per_box(names: Iterable[str]) -> list[str]:
    return [name for name in names if name == "labels" or name.startswith("box_")]


def moved_schema(schema: Schema) -> dict[str, Column]:
    """The schema once boxes have been moved, and some dropped."""
    out = dict(schema)
    if "boxes" not in schema:
        return out
    boxes = schema["boxes"]
    if boxes.kind != "nested" and boxes.shape[1:] not in ((4,), (None,)) and boxes.dims != (0,):
        raise UsageError(
            f"Column 'boxes' follows crops and flips, so it must hold (k, 4) numbers, x y w h, "
            f"and it is {boxes}. Reshape it, rename it, or leave it out with columns=."
        )
    for name in per_box(schema):
        if schema[name].kind == "sparse" or not (
            schema[name].shape or schema[name].kind == "nested"
        ):
            raise UsageError(
                f"Column {name!r} must have one entry for each box, and it is {schema[name]}. "
                "Rename it, or leave it out with columns=."
            )
        out[name] = any_count(schema[name])
    return out | {"boxes": BOXES}


def boxes_of(sample: Sample) -> Boxes:
    """A checked copy of the sample's boxes."""
    try:
        boxes = np.array(() if sample["boxes"] is None else sample["boxes"], np.float64)
    except (TypeError, ValueError):
        raise BadSampleError("its boxes are no (k, 4) numbers") from None
    if not boxes.size:
        boxes = boxes.reshape(0, 4)
    if boxes.shape[1:] != (4,):
        raise BadSampleError(f"its boxes have the shape {boxes.shape}, and not (k, 4)")
    if not np.isfinite(boxes).all():
        raise BadSampleError("one of its boxes holds NaN or infinity")
    for name in per_box(sample):
        try:
            count = 0 if sample[name] is None else len(sample[name])
        except TypeError:
            raise BadSampleError(f"its {name!r} must have one entry for each box") from None
        if count != len(boxes):
            raise BadSampleError(f"it has {len(boxes)} boxes, and {count} entries in {name!r}")
    return boxes


def with_boxes(sample: Sample, boxes: Any, kept: Any) -> Sample:
    """The sample with new boxes, and of each per-box column only the entries `kept`."""
    out = {**sample, "boxes": boxes.astype(np.float32)}
    for name in per_box(sample):
        values = sample[name]
        if isinstance(values, list | tuple):
            out[name] = [values[number] for number in kept.tolist()]
        elif values is not None:
            out[name] = values[kept]
    return out


def moved(boxes: Boxes, region: Region, image_size: tuple[int, int]) -> tuple[Boxes, Any]:
    """The boxes in the region's output, clipped to what shows of the image, and their indices."""
    rows, cols = region.size
    across, down = cols / region.width, rows / region.height
    left, top = region.x * across, region.y * down
    least_x, most_x = max(0.0, -left), min(cols, image_size[1] * across - left)
    least_y, most_y = max(0.0, -top), min(rows, image_size[0] * down - top)
    shown, kept = [], []
    # For the usual few boxes, a loop holds the GIL for less time than NumPy's calls do.
    for number, (x, y, w, h) in enumerate(boxes.tolist()):
        x, y, w, h = x * across - left, y * down - top, w * across, h * down
        x_cut, y_cut = max(x, least_x), max(y, least_y)
        w_cut, h_cut = min(x + w, most_x) - x_cut, min(y + h, most_y) - y_cut
        # A box that was as small before the cut stays.
        if w_cut > max(0, min(w - 1e-3, _SLIVER)) and h_cut > max(0, min(h - 1e-3, _SLIVER)):
            shown.append((x_cut, y_cut, w_cut, h_cut))
            kept.append(number)
    return np.array(shown).reshape(-1, 4), np.array(kept, np.int64)

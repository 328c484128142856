"""Columns that lie on the image, and that a crop or a flip does not move with it."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from feedline.core.errors import FeedlineWarning
from feedline.core.schema import Column

# With fewer axes, a `mask` is a class or belongs to a text.
_LEAST_AXES = {"mask": 2, "masks": 2, "keypoints": 1}


def warn_of_unmoved(step: str, columns: Mapping[str, Any], moved: Collection[str]) -> None:
    """`columns` is a schema or a sample."""
    masks = {n: 2 for n, own in columns.items() if isinstance(own, Column) and own.kind == "mask"}
    for name, least in (_LEAST_AXES | masks).items():
        if name not in columns or name in moved:
            continue
        value = columns[name]
        nested = value.kind == "nested" if isinstance(value, Column) else isinstance(value, list)
        if nested or len(getattr(value, "shape", ())) >= least:
            cure = f'Declare it with media={{"{name}": "mask"}}'
            if name == "keypoints":
                cure = "Store it as arrays of (points, 2) or (points, 3), and not as nested lists"
            elif name in masks:
                cure = "Name the mask's own image with column="
            warnings.warn(
                f"{step} moves the image, and leaves column {name!r} as it is. {cure}, or use "
                "augment(), which moves both, or rename the column, or leave it out with columns=.",
                FeedlineWarning,
                stacklevel=1,
            )

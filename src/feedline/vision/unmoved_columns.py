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
    indexed = {n: 2 for n, own in columns.items() if isinstance(own, Column) and own.indexed}
    for name, least in (_LEAST_AXES | indexed).items():
        if name not in columns or name in moved:
            continue
        value = columns[name]
        nested = value.kind == "nested" if isinstance(value, Column) else isinstance(value, list)
        if nested or len(getattr(value, "shape", ())) >= least:
            warnings.warn(
                f"{step} moves the image, and leaves column {name!r} as it is. Use augment() "
                "instead, which moves both, or rename the column, or leave it out with columns=.",
                FeedlineWarning,
                stacklevel=1,
            )

"""Finding the column that a transform works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.errors import UsageError, listing, unknown, warn
from feedline.core.ragged import Ragged
from feedline.core.schema import Column

ANNOTATIONS = ("boxes", "mask", "masks", "keypoints")


def main_image(images: Sequence[str]) -> str:
    """The one that masks, boxes and keypoints lie on."""
    return "image" if "image" in images else images[0]


def masks_on(column: str, schema: Mapping[str, Column]) -> dict[str, Column]:
    """The masks that a transform with this `column=` moves. A view's start with its name."""
    masks = {name: own for name, own in schema.items() if own.kind == "mask" and name != column}
    images = declared_images(schema)
    if column == "image" and column not in images:
        return masks

    def image_of(mask: str) -> str | None:
        named = [name for name in (column, *images) if mask.startswith(f"{name}_")]
        return max(named, key=len, default=main_image(images) if images else None)

    return {name: own for name, own in masks.items() if image_of(name) == column}


def declared_images(schema: Mapping[str, Column]) -> list[str]:
    return [name for name, own in schema.items() if own.kind == "image"]


def warn_of_doubtful_boxes(step: str, column: str, schema: Mapping[str, Column]) -> None:
    """Without a column `image`, boxes and keypoints follow every image that a transform moves."""
    moved = [repr(name) for name in ("boxes", "keypoints") if name in schema]
    images = declared_images(schema)
    if moved and "image" not in schema and column in images[1:]:
        warn(
            f"{step}(column={column!r}) also moves {listing(moved)}, which a crop takes to lie on "
            f"{images[0]!r}. Open the data with rename=, and call their image 'image'."
        )


class ImageColumn:
    """The column of this name. The default, "image", stands for the only image of any name."""

    def __init__(self, step: str, batched: bool = False, videos: bool = False) -> None:
        self._step, self._batched, self._videos = step, batched, videos
        self._known: dict[tuple[str, ...], str] = {}
        """What schemas have told, by their names. A sample does not say what kind a value is."""

    def find(self, wanted: str, columns: Mapping[str, Any]) -> str:
        """`columns` is a schema, a sample or a batch."""
        if wanted in columns:
            return wanted
        place, names = f"{self._step}(column=...)", tuple(columns)
        is_schema = any(isinstance(value, Column) for value in columns.values())
        if wanted == "image" and not is_schema and names in self._known:
            return self._known[names]
        ranks = {name: self._likeness(name, value) for name, value in columns.items()}
        best = max(ranks.values(), default=0)
        if wanted != "image" or not best:
            raise unknown("column", wanted, columns, place)
        found = [name for name in names if ranks[name] == best]
        if len(found) > 1:
            raise UsageError(
                f"{self._step} works on one image, and the columns {listing(found)} all hold one. "
                f"Name it, as in {self._step}(..., column={found[0]!r})."
            )
        if is_schema:
            self._known[names] = found[0]
        return found[0]

    def known(self) -> list[str]:
        """The names that it has found in schemas."""
        return list(self._known.values())

    def _likeness(self, name: str, value: Any) -> float:
        """As for a crop, images come first, and then arrays that look like RGB. 0 is no image."""
        if name in ANNOTATIONS:
            return 0
        shape: tuple[int | None, ...]
        if isinstance(value, Column):
            if value.kind == "image" or (self._videos and value.kind == "video"):
                return 4
            shape = () if value.kind == "sparse" else value.shape
        elif isinstance(value, Ragged):
            shape = tuple(value.shapes.max(axis=0, initial=0).tolist())
        elif isinstance(value, np.ndarray):
            shape = value.shape[self._batched :]
        else:
            return 0
        if len(shape) == 4:
            return 0.5 * (self._videos and (value.dtype, shape[3]) == (np.uint8, 3))
        if len(shape) == 3:
            return 3 if (value.dtype, shape[2]) == (np.uint8, 3) else 2
        return int(len(shape) == 2 and value.dtype in (np.uint8, np.uint16))

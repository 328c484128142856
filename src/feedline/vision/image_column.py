"""Finding the image that a transform works on, and the masks and boxes that lie on it."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from feedline.core.errors import UsageError, listing, unknown, warn
from feedline.core.ragged import Ragged
from feedline.core.schema import Column, Schema

ANNOTATIONS = ("boxes", "mask", "masks", "keypoints")
# With fewer axes, a `mask` is a class or belongs to a text.
_LEAST_AXES = {"mask": 2, "masks": 2, "keypoints": 1}


def main_image(images: Sequence[str]) -> str:
    """The one that masks, boxes and keypoints lie on."""
    return "image" if "image" in images else images[0]


def image_of(mask: str, images: Sequence[str]) -> str:
    """The image whose name the mask's starts with, as a view's does, or else the main one."""
    named = [name for name in images if mask.startswith(f"{name}_")]
    return max(named, key=len) if named else main_image(images)


def masks_on(column: str, schema: Schema) -> dict[str, Column]:
    """The masks that a transform with this `column=` moves."""
    masks = {name: own for name, own in schema.items() if own.kind == "mask" and name != column}
    images = declared_images(schema)
    if column == "image" and column not in images:
        return masks
    if column not in images:  # The user's transform may make it.
        masks = {name: own for name, own in masks.items() if name.startswith(f"{column}_")}
    return {name: own for name, own in masks.items() if image_of(name, [*images, column]) == column}


def declared_images(schema: Schema) -> list[str]:
    return [name for name, own in schema.items() if own.kind == "image"]


def _few_channels(shape: Sequence[int | None]) -> int | None:
    """The last of three axes, if it is the shortest."""
    count = shape[2] if len(shape) == 3 else None
    return count if count and all(side is None or side > count for side in shape[:2]) else None


def _is_name_or_number(value: Any) -> bool:
    """Of a column, or of a sample's value, which is None if it is missing."""
    if isinstance(value, Column):
        return value.kind == "text" or (value.kind == "array" and not value.shape)
    return isinstance(value, str | numbers.Number | None)


def warn_of_doubtful_boxes(step: str, column: str, schema: Schema) -> None:
    """Without a column `image`, boxes and keypoints follow every image that a transform moves."""
    moved = [repr(name) for name in ("boxes", "keypoints") if name in schema]
    images = declared_images(schema)
    if moved and _is_name_or_number(schema.get("image")) and column in images[1:]:
        warn(
            f"{step}(column={column!r}) also moves {listing(moved)}, which a crop takes to lie on "
            f"{images[0]!r}. Open the data with rename=, and call their image 'image'."
        )


def warn_of_unmoved(step: str, columns: Mapping[str, Any], moved: Collection[str]) -> None:
    """Warns of masks and keypoints in a schema or a sample that are not among those `moved`."""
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
            warn(
                f"{step} moves the image, and leaves column {name!r} as it is. {cure}, or use "
                "augment(), which moves both, or rename the column, or leave it out with columns=."
            )


class ImageTransform:
    """A transform of the image in `column`, where "image" stands for the only one of any name."""

    _batched = False
    _takes_videos = False
    _declared: Collection[str] = ()
    """The columns that were images or videos when they were decoded."""

    def __init__(self, name: str, column: str) -> None:
        self._name, self.column = name, column
        self._known: dict[tuple[str, ...], str] = {}
        """The image found in each schema, by its names. A sample does not tell a value's kind."""

    def bound(self, schema: Schema) -> Self:
        if self.column in schema:
            return self
        twin = copy.copy(self)
        twin._declared = [name for name, own in schema.items() if self._is_media(own)]
        return twin

    def _is_media(self, column: Column) -> bool:
        return column.kind == "image" or (self._takes_videos and column.kind == "video")

    def _find(self, columns: Mapping[str, Any]) -> str:
        """The image's name in a schema, a sample or a batch."""
        wanted = self.column
        if wanted in columns:
            return wanted
        place, names = f"{self._name}(column=...)", tuple(columns)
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
                f"{self._name} works on one image, and the columns {listing(found)} all hold one. "
                f"Name it, as in {self._name}(..., column={found[0]!r})."
            )
        if is_schema:
            self._known[names] = found[0]
        return found[0]

    def _likeness(self, name: str, value: Any) -> float:
        """As for a crop, images come first, and then arrays that look like RGB. 0 is no image."""
        if name in ANNOTATIONS:
            return 0
        shape: tuple[int | None, ...]
        if isinstance(value, Column):
            if self._is_media(value):
                return 4
            shape = () if value.kind == "sparse" else value.shape
        elif isinstance(value, Ragged):
            shape = tuple(value.shapes.max(axis=0, initial=0).tolist())
        elif isinstance(value, np.ndarray):
            shape = value.shape[self._batched :]
        else:
            return 0
        if name in self._declared and len(shape) > 1:
            return 3
        if len(shape) == 4:
            return 0.5 * (self._takes_videos and (value.dtype, shape[3]) == (np.uint8, 3))
        if len(shape) == 3:
            return 3 if (value.dtype, shape[2]) == (np.uint8, 3) else 2
        return int(len(shape) == 2 and value.dtype in (np.uint8, np.uint16))


class MaskedImageTransform(ImageTransform):
    """One that also changes the image's masks. If it `_moves` pixels, boxes follow too."""

    _moves = True
    _masks: Schema = MappingProxyType({})
    _elsewhere: Collection[str] = ()
    """The annotations that the schema shows to lie on another column."""
    _channels: Mapping[str, int | None] = MappingProxyType({})
    """Each column's channels when it was decoded, which show whether they have since moved."""

    def bound(self, schema: Schema) -> Self:
        if self._moves:
            warn_of_doubtful_boxes(self._name, self.column, schema)
        twin = copy.copy(super().bound(schema))
        twin._masks = masks_on(self.column, schema)
        twin._channels = {name: _few_channels(own.shape[-3:]) for name, own in schema.items()}
        kind = schema[self.column].kind if self.column in schema else None
        if kind in ("image", "video"):
            masks = {name for name, own in schema.items() if own.kind == "mask"}
            beside_photo = kind == "video" and bool(declared_images(schema))
            twin._elsewhere = masks.difference(twin._masks).union(["boxes"] * beside_photo)
        return twin

    def _is_annotated(self, columns: Mapping[str, Any]) -> bool:
        """Boxes and keypoints belong to the column `image`, if there is one with pixels."""
        if "boxes" in self._elsewhere:
            return False
        return self.column == "image" or _is_name_or_number(columns.get("image"))

    def _has_boxes(self, columns: Mapping[str, Any]) -> bool:
        return "boxes" in columns and self._is_annotated(columns)

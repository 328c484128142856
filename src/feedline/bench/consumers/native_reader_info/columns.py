"""Which work a native reader can do, and where it finds each of the user's columns."""

from __future__ import annotations

import math
from dataclasses import dataclass

from feedline.api.dataset import Dataset
from feedline.bench.consumers.base import CannotRun, Work
from feedline.core.schema import Column
from feedline.formats.stored.layout import Layout, Restored
from feedline.sources.categories import Coded
from feedline.sources.concat import Joined
from feedline.sources.derived import walk
from feedline.sources.fill import Filled
from feedline.sources.mapped import Mapped
from feedline.sources.rename import Renamed
from feedline.vision.crops import is_built_in
from feedline.vision.decode_step import image_columns

_SAME_BYTES = ("image", "utf8", "octets")
"""The steps that change only what the stored bytes are called."""
_ONLY_IN_PYTHON: dict[type, str] = {
    Filled: "fill missing values",
    Coded: "turn categories into codes",
    Renamed: "rename columns",
    Joined: "join several data sets",
}


class NotNative(CannotRun):
    """A framework's own reader cannot do this work."""


@dataclass(frozen=True)
class Field:
    """A column and where it is stored: in `values`, which is flat if `shapes` holds its shapes."""

    name: str
    column: Column
    values: str
    shapes: str | None = None

    @property
    def row_size(self) -> int | None:
        """How many numbers make one step along the first axis, if no other axis varies."""
        return None if None in self.column.shape[1:] else math.prod(self.column.dims[1:])


def _layouts(data: Dataset) -> dict[str, Layout]:
    layouts = {name: Layout(name, column) for name, column in data.schema.items()}
    for source in walk(data._view.source):
        change = source.columns if isinstance(source, Mapped) else source
        if type(change) in _ONLY_IN_PYTHON:
            raise NotNative(f"its reader cannot {_ONLY_IN_PYTHON[type(change)]}")
        if isinstance(change, Restored):
            layouts = dict(change.layouts)
    return layouts


def _field(name: str, column: Column, layout: Layout) -> Field:
    shapes = None
    while layout.step in (*_SAME_BYTES, "shapes"):
        shapes = layout.parts[1].name if layout.step == "shapes" else shapes
        layout = layout.parts[0]
    simple = column.kind in ("text", "bytes") or column.dtype.kind in "biuf"
    if layout.step or column.nullable or column.kind == "sparse" or not simple:
        raise NotNative(f"its reader cannot parse column {name!r}, which is {column}")
    return Field(name, column, layout.name, shapes)


def fields_of(work: Work) -> list[Field]:
    """A field for each column. Raises NotNative if the work needs Python for each sample."""
    crop, schema = work.crop, work.data.schema
    if work.clip:
        raise NotNative("its reader is given no sound or video")
    if work.remote:
        raise NotNative("its reader is given only local files")
    if work.transform is not None or work.timed_with_transform:
        raise NotNative("its reader cannot run a Python transform")
    if crop is not None and crop.random:
        raise NotNative("its reader cannot draw the same random crops as the other consumers")
    if crop is not None and not is_built_in(crop):
        raise NotNative(f"its reader does not know the crop {type(crop).__name__}")
    if crop is not None and "boxes" in schema:
        raise NotNative("its reader would not move the boxes with the crop")
    if any(own.kind == "mask" and (own.encoded or crop) for own in schema.values()):
        raise NotNative("its reader would not keep a mask's own numbers")
    if crop is not None and "keypoints" in schema:
        raise NotNative("its reader would not move the keypoints with the crop")
    if not all(schema[name].encoded for name in image_columns(schema, crop)):
        raise NotNative("its reader crops only images that it decodes")
    layouts = _layouts(work.data)
    return [_field(name, column, layouts[name]) for name, column in schema.items()]

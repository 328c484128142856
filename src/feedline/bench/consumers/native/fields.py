"""Mapping the user's columns to stored ones, for the frameworks' own readers."""

from __future__ import annotations

import math
from dataclasses import dataclass

from feedline.api.dataset import Dataset
from feedline.bench.consumers.base import CannotRun, Work
from feedline.core.schema import Column
from feedline.formats.categories import Coded
from feedline.formats.options import Filled
from feedline.formats.stored.layout import Layout, Restored
from feedline.sources.derived import Joined, Wrapped
from feedline.vision.crops import is_built_in
from feedline.vision.schema import image_columns

_SAME_BYTES = ("image", "utf8", "octets")
"""The steps that change only what the stored bytes are called."""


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


def stored_names(data: Dataset) -> list[str]:
    source = data._view.source
    while isinstance(source, Wrapped):
        source = source.inner
    return list(source.schema)


def _layouts(data: Dataset) -> dict[str, Layout]:
    source = data._view.source
    layouts = {name: Layout(name, column) for name, column in data.schema.items()}
    while isinstance(source, Wrapped):
        if isinstance(source, Filled):
            raise NotNative("its reader cannot fill missing values")
        if isinstance(source, Coded):
            raise NotNative("its reader cannot turn categories into codes")
        if isinstance(source, Restored):
            layouts = dict(source._layouts)
        source = source.inner
    if isinstance(source, Joined):
        raise NotNative("its reader cannot join several data sets")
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
    if not all(schema[name].encoded for name in image_columns(schema, crop)):
        raise NotNative("its reader crops only images that it decodes")
    layouts = _layouts(work.data)
    return [_field(name, column, layouts[name]) for name, column in schema.items()]

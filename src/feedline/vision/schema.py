"""Which columns are images, and what decoding makes of them."""

from __future__ import annotations

import numpy as np

from feedline.core.errors import UsageError, listing
from feedline.core.schema import Column, Schema
from feedline.vision.crops import Crop
from feedline.vision.decoder import Decode
from feedline.vision.unmoved_columns import warn_of_unmoved


def image_columns(schema: Schema, crop: Crop | None) -> list[str]:
    """The columns that have to be decoded or cropped."""
    if crop is None:
        return [name for name, column in schema.items() if column.encoded]
    if not isinstance(crop, Crop):
        raise UsageError(
            f"crop must come from feedline.vision, such as CenterCrop(224), and is {crop!r}."
        )
    names = [name for name, column in schema.items() if column.kind == "image"]
    names = names or [name for name, column in schema.items() if _looks_like_rgb(column)]
    if not names and "image" in schema and schema["image"].kind == "bytes":
        names = ["image"]
    if not names:
        found = listing(f"{name} is {column}" for name, column in schema.items())
        raise UsageError(
            f"A crop needs images, or uint8 arrays of (height, width, 3), but {found}. "
            "Leave out the crop."
        )
    return names


def _looks_like_rgb(column: Column) -> bool:
    return column.kind != "sparse" and column.dtype == np.uint8 and column.shape[2:] == (3,)


def decoded_schema(schema: Schema, crop: Crop | None) -> dict[str, Column]:
    images = image_columns(schema, crop)
    if crop is not None:
        warn_of_unmoved("The crop", schema, images)
    return Decode(crop, images).output_schema(schema)

"""The step from a stored sample to one with pixels: decode, crop, and move the boxes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import UsageError, listing
from feedline.core.rows import Sample
from feedline.core.schema import Column, Schema, array_column
from feedline.steps.step import InPlace, Step
from feedline.vision.boxes import boxes_of, moved, moved_schema, with_boxes
from feedline.vision.crops import Crop, height_and_width
from feedline.vision.decode import decode_cropped
from feedline.vision.pillow import plain_cropped
from feedline.vision.resample import Cropped
from feedline.vision.unmoved_columns import warn_of_unmoved


@dataclass(frozen=True)
class Decode(Step):
    """The Loader's first step. For data opened with `decode=False` it also serves as a transform.

    `bgr` is the channel order of what is decoded; arrays stay as they are. Without `upright`,
    EXIF turns nothing. `extras` adds `resize_scale`, and `resized_height` and `resized_width`
    of the whole image at that scale, rounded down.
    """

    crop: Crop | None = None
    columns: Sequence[str] = ("image",)
    bgr: bool = False
    upright: bool = True
    extras: bool = False

    @property
    def random_stream(self) -> str | None:
        return "crop" if self.crop is not None and self.crop.random else None

    def in_place(self) -> InPlace:
        return InPlace(self, self.columns)

    def output_schema(self, schema: Schema) -> dict[str, Column]:
        crop = self.crop
        out = dict(schema) if crop is None else moved_schema(schema)
        size = (None, None) if crop is None or crop.size is None else height_and_width(crop.size)
        for name in self.columns:
            kept = crop is None and schema[name].shape
            shape = schema[name].shape if kept else (*size, 3)
            out[name] = replace(
                schema[name], kind="image", dtype=np.dtype(np.uint8), shape=shape, encoded=False
            )
        if self.extras:
            out["resize_scale"] = array_column(np.float64)
            out["resized_height"] = out["resized_width"] = array_column(np.int64)
        return out

    def __call__(self, sample: Sample, rng: Any = None, places: Places = NOWHERE) -> Sample:
        boxes = boxes_of(sample) if self.crop is not None and "boxes" in sample else None
        out, owner = dict(sample), "image" if "image" in self.columns else self.columns[0]
        for name in self.columns:
            # The same draws for each column keep an image and its mask aligned.
            draws = rng if name == self.columns[-1] else copy.deepcopy(rng)
            out[name], region, size = self._cropped(sample[name], draws, boxes, places.get(name))
            if name != owner:
                continue
            if boxes is not None and region is not None:
                out = with_boxes(out, *moved(boxes, region, size))
            if self.extras:
                out["resize_scale"] = scale = region.size[1] / region.width if region else 1.0
                out["resized_height"], out["resized_width"] = (int(s * scale + 1e-6) for s in size)
        return out

    def _cropped(self, value: Any, rng: Any, boxes: Any, out: Any) -> Cropped:
        return decode_cropped(
            value, self.crop, rng, boxes, bgr=self.bgr, upright=self.upright, out=out
        )


@dataclass(frozen=True)
class PlainDecode(Decode):
    """The same through Pillow alone, upright and in RGB: the oracle, and the rivals' step."""

    draft: bool = False

    def _cropped(self, value: Any, rng: Any, boxes: Any, out: Any) -> Cropped:
        return plain_cropped(value, self.crop, rng, boxes, self.draft)


def image_columns(schema: Schema, crop: Crop | None) -> list[str]:
    """The columns that have to be decoded or cropped."""
    if crop is None:
        return [
            name for name, column in schema.items() if column.encoded and column.kind == "image"
        ]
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


def image_decoder(schema: Schema, crop: Crop | None) -> Decode:
    images = image_columns(schema, crop)
    if crop is not None:
        warn_of_unmoved("The crop", schema, images)
    return Decode(crop, images)

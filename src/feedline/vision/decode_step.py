"""The step from a stored sample to one with pixels: decode, crop, and move the boxes."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from feedline.vision.discarded import Watch
from feedline.vision.modes import MODES, mode_of
from feedline.vision.pillow import plain_cropped
from feedline.vision.regions import Cropped
from feedline.vision.unmoved_columns import warn_of_unmoved


@dataclass(frozen=True)
class Decode(Step):
    """The Loader's first step. For data opened with `decode=False` it also serves as a transform.

    `bgr` is the channel order of what is decoded; arrays stay as they are. Without `upright`,
    EXIF turns nothing. `extras` adds `resize_scale`, and `resized_height` and `resized_width`
    of the whole image at that scale, rounded down. A column that `modes` does not name is RGB.
    """

    crop: Crop | None = None
    columns: Sequence[str] = ("image",)
    bgr: bool = False
    upright: bool = True
    extras: bool = False
    modes: Mapping[str, str] = field(default_factory=dict, hash=False)
    watches: Mapping[str, Watch] = field(default_factory=dict, compare=False, repr=False)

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
            dtype, pixel = MODES[self.modes.get(name, "RGB")]
            shape = schema[name].shape if kept else (*size, *pixel)
            out[name] = replace(schema[name], kind="image", dtype=dtype, shape=shape, encoded=False)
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
            place = places.get(name)
            out[name], region, size = self._cropped(name, sample[name], draws, boxes, place)
            if name != owner:
                continue
            if boxes is not None and region is not None:
                out = with_boxes(out, *moved(boxes, region, size))
            if self.extras:
                out["resize_scale"] = scale = region.size[1] / region.width if region else 1.0
                out["resized_height"], out["resized_width"] = (int(s * scale + 1e-6) for s in size)
        return out

    def _cropped(self, name: str, value: Any, rng: Any, boxes: Any, out: Any) -> Cropped:
        watch = self.watches.get(name)
        return decode_cropped(
            value,
            self.crop,
            rng,
            boxes,
            bgr=self.bgr,
            upright=self.upright,
            out=out,
            mode=self.modes.get(name, "RGB"),
            watch=watch if watch and watch.untold else None,
        )


@dataclass(frozen=True)
class PlainDecode(Decode):
    """The same through Pillow alone, and upright: the oracle, and the rivals' step."""

    draft: bool = False

    def _cropped(self, name: str, value: Any, rng: Any, boxes: Any, out: Any) -> Cropped:
        mode = self.modes.get(name, "RGB")
        return plain_cropped(value, self.crop, rng, boxes, self.draft, mode)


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
    watches = {name: Watch(name) for name in images if not schema[name].mode_given}
    return Decode(crop, images, modes=modes_of(schema), watches=watches)


def modes_of(schema: Schema) -> dict[str, str]:
    return {name: mode_of(column) for name, column in schema.items() if column.kind == "image"}

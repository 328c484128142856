"""The step from a stored sample to one with pixels: decode, crop, and move the boxes."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import BadSampleError, UsageError, listing
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema
from feedline.steps.step import InPlace, Step
from feedline.vision.boxes import boxes_of, moved, moved_schema, with_boxes
from feedline.vision.crops import Crop, height_and_width
from feedline.vision.decode import choose_region, decode_cropped
from feedline.vision.discarded import Watch
from feedline.vision.image_column import declared_images, image_of, main_image, warn_of_unmoved
from feedline.vision.keypoints import has_keypoints, keypoints_schema, moved_keypoints
from feedline.vision.masks import cropped_mask, decode_mask, masks_in
from feedline.vision.modes import MODES, mode_of
from feedline.vision.pillow import opened, plain_cropped
from feedline.vision.regions import Cropped, Pixels
from feedline.vision.views import Views


@dataclass(frozen=True)
class Decode(Step):
    """The Loader's first step. For data opened with `decode=False` it also serves as a transform.

    A column that `modes` does not name is RGB. Boxes and, if asked, `keypoints` follow the
    main image, and each of the `masks` its own.
    """

    crop: Crop | None = None
    images: Sequence[str] = ("image",)
    modes: Mapping[str, str] = field(default_factory=dict, hash=False)
    watches: Mapping[str, Watch] = field(default_factory=dict, compare=False, repr=False)
    masks: Mapping[str, Column] = field(default_factory=dict, hash=False)
    keypoints: bool = False

    @property
    def columns(self) -> Sequence[str]:
        return [*self.images, *self.masks]

    @property
    def random_stream(self) -> str | None:
        return "crop" if self.crop is not None and self.crop.random else None

    def in_place(self) -> InPlace:
        return InPlace(self, self.columns)

    def output_schema(self, schema: Schema) -> dict[str, Column]:
        crop = self.crop
        out = dict(schema) if crop is None else moved_schema(schema)
        size = (None, None) if crop is None or crop.size is None else height_and_width(crop.size)
        if crop is not None and self.keypoints:
            out = keypoints_schema(out, drops_boxes=True)
        for name, column in self.masks.items():
            sides = column.shape if crop is None else size
            out[name] = replace(column, shape=sides, encoded=False, colors=())
        for name in self.images:
            kept = crop is None and schema[name].shape
            dtype, pixel = MODES[self.modes.get(name, "RGB")]
            shape = schema[name].shape if kept else (*size, *pixel)
            out[name] = replace(schema[name], kind="image", dtype=dtype, shape=shape, encoded=False)
        return out

    def __call__(self, sample: Sample, rng: Any = None, places: Places = NOWHERE) -> Sample:
        boxes = boxes_of(sample) if self.crop is not None and "boxes" in sample else None
        out = dict(sample)
        masks = {name: self._mask(name, sample[name]) for name in self.masks}
        made = {}
        for name in self.images:
            # The same draws for each column keep a pair of images aligned.
            draws = rng if name == self.images[-1] else copy.deepcopy(rng)
            made[name] = self._cropped(name, sample[name], draws, boxes, places.get(name))
            out[name] = made[name].pixels
        if made:
            _, region, size = made[main_image(self.images)]
        else:
            size = masks[self.columns[0]].shape[:2]
            region = choose_region(self.crop, size, boxes, rng) if self.crop else None
        for name, mask in masks.items():
            _, part, whole = made[image_of(name, self.images)] if made else (None, region, size)
            if mask.shape != whole:
                raise BadSampleError(
                    f"its mask {name!r} has {mask.shape[1]} x {mask.shape[0]} pixels, and its "
                    f"upright image has {whole[1]} x {whole[0]}. Save both in one size"
                )
            out[name] = cropped_mask(mask, part, self.masks[name].fill, places.get(name))
        if region is not None:
            kept = None
            if boxes is not None:
                boxes, kept = moved(boxes, region, size)
                out = with_boxes(out, boxes, kept)
            if self.keypoints:
                out["keypoints"] = moved_keypoints(sample, region, kept)
        return out

    def _mask(self, name: str, value: Any) -> Pixels:
        try:
            return decode_mask(value, self.masks[name], plain=isinstance(self, PlainDecode))
        except BadSampleError as error:
            raise BadSampleError(f"its mask {name!r}: {error.cause}") from None

    def _cropped(self, name: str, value: Any, rng: Any, boxes: Any, out: Any) -> Cropped:
        watch = self.watches.get(name)
        if watch and watch.looks and watch.untold and isinstance(value, bytes):
            with contextlib.suppress(BadSampleError), opened(value) as image:
                watch.suspect(image)
        mode, watch = self.modes.get(name, "RGB"), watch if watch and watch.untold else None
        return decode_cropped(value, self.crop, rng, boxes, out=out, mode=mode, watch=watch)


@dataclass(frozen=True)
class PlainDecode(Decode):
    """`Decode` through Pillow alone: the reference in tests, and the benchmark's rivals' step."""

    draft: bool = False

    @classmethod
    def of(cls, schema: Schema, crop: Crop | None, draft: bool) -> PlainDecode:
        return cls(**vars(single_decoder(schema, crop)), draft=draft)

    def _cropped(self, name: str, value: Any, rng: Any, boxes: Any, out: Any) -> Cropped:
        mode = self.modes.get(name, "RGB")
        return plain_cropped(value, self.crop, rng, boxes, self.draft, mode)


def image_columns(schema: Schema, crop: Crop | Mapping[str, Crop] | None) -> list[str]:
    """The images that have to be decoded or cropped."""
    if crop is None:
        return [name for name in declared_images(schema) if schema[name].encoded]
    if not isinstance(crop, Mapping):
        _require_crop(crop)
    if not (names := _images(schema)):
        found = listing(f"{name} is {column}" for name, column in schema.items())
        raise UsageError(
            f"A crop needs images, or uint8 arrays of (height, width, 3), but {found}. "
            "Name the images with media= in fl.open, or leave out the crop."
        )
    return names


def _require_crop(crop: object) -> None:
    if not isinstance(crop, Crop):
        raise UsageError(
            f"crop must come from feedline.vision, such as CenterCrop(224), and is {crop!r}."
        )


def _images(schema: Schema) -> list[str]:
    names = declared_images(schema)
    arrays = [name for name, own in schema.items() if name not in names and _looks_like_rgb(own)]
    annotated = masks_in(schema) or "boxes" in schema or has_keypoints(schema)
    if names and annotated and "image" in arrays:  # They lie on it, and must stay there.
        return ["image", *names]
    names = names or arrays
    return names or ["image"] * ("image" in schema and schema["image"].kind == "bytes")


def _looks_like_rgb(column: Column) -> bool:
    return column.kind != "sparse" and column.dtype == np.uint8 and column.shape[2:] == (3,)


def image_decoder(schema: Schema, crop: Crop | Mapping[str, Crop] | None) -> Decode | Views:
    if not isinstance(crop, Mapping):
        return single_decoder(schema, crop)
    sound = all(isinstance(n, str) and n and isinstance(own, Crop) for n, own in crop.items())
    if not crop or not sound:
        raise UsageError(
            'A dict of crops has a crop for each name, as in {"a": RandomResizedCrop(224), '
            f'"b": RandomResizedCrop(96)}}, and this is {crop!r}.'
        )
    return Views(schema, crop, single_decoder(schema, next(iter(crop.values()))))


def _beside_masks(schema: Schema, masks: Collection[str], crop: Crop | None) -> list[str]:
    """The images of data with masks. Arrays count too, since a mask must have their size."""
    if images := _images(schema):
        return images
    # Masks alone may be cropped, but not away from pixels that a crop cannot take.
    others = (own for name, own in schema.items() if name not in (*masks, "boxes", "keypoints"))
    return image_columns(schema, crop) if any(len(own.shape) > 1 for own in others) else []


def single_decoder(schema: Schema, crop: Crop | None) -> Decode:
    masks = masks_in(schema)
    images = _beside_masks(schema, masks, crop) if masks else image_columns(schema, crop)
    keypoints = has_keypoints(schema)
    if crop is not None:
        _require_crop(crop)
        warn_of_unmoved("The crop", schema, [*images, *masks, *["keypoints"] * keypoints])
    watches = {n: Watch(n, len(images) > 1) for n in images if not schema[n].mode_given}
    modes = {name: mode_of(schema[name]) for name in declared_images(schema)}
    return Decode(crop, images, modes=modes, watches=watches, masks=masks, keypoints=keypoints)

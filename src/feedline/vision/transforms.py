"""Built-in transforms. Each is an ordinary function of a sample that also states its output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.arguments import choice
from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import UsageError
from feedline.core.memory_pool import empty
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema
from feedline.steps.step import Fusion, InPlace, Step, Transform
from feedline.vision import fast_path
from feedline.vision.boxes import boxes_of, moved_schema
from feedline.vision.crops import share
from feedline.vision.image_column import ImageTransform, MaskedImageTransform, warn_of_unmoved
from feedline.vision.keypoints import (
    float_keypoints,
    has_keypoints,
    keypoint_pairs,
    keypoints_schema,
    mirrored_keypoints,
)
from feedline.vision.masks import mirrored_mask
from feedline.vision.opencv import opencv
from feedline.vision.regions import Pixels


def require_channels_last(
    transform: str, name: str, shape: tuple[int | None, ...], channels: int | None = None
) -> None:
    """`channels` is their count, if that is known."""
    if len(shape) != 3 or shape[2] in range(5):
        return
    if shape[0] in (1, 3, 4) or (channels and shape[0] == channels not in shape[1:]):
        raise UsageError(
            f"{transform} takes (height, width, channels), and column {name!r} has the shape "
            f"{shape}. Put it before whatever moves the channels first, as Normalize does."
        )


def _pixels_column(transform: str, schema: Schema, name: str) -> Column:
    if schema[name].kind == "video":
        return replace(schema[name], shape=schema[name].shape[1:])
    if len(schema[name].shape) not in (2, 3):
        raise UsageError(
            f"{transform} needs pixels of (height, width, channels), and column {name!r} is "
            f"{schema[name]}. Name another one with column=."
        )
    require_channels_last(transform, name, schema[name].shape)
    return schema[name]


def _packed(pixels: Pixels) -> Pixels:
    """A contiguous copy. NumPy is slow to make one of mirrored pixels."""
    if pixels.ndim == 4 and pixels.size:
        return _packed(pixels.reshape(-1, *pixels.shape[2:])).reshape(pixels.shape)
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size:
        return opencv().flip(pixels[:, ::-1], 1)  # type: ignore[no-any-return]
    return pixels.copy()


class Flip(MaskedImageTransform, Step):
    """Mirrors the image with its masks, boxes and keypoints, with probability `p`.

    The keypoints in `pairs`, such as the left and the right eye, also change places.
    """

    _takes_videos = True

    def __init__(
        self, p: float = 0.5, *, column: str = "image", pairs: Sequence[tuple[int, int]] = ()
    ) -> None:
        super().__init__("Flip", column)
        share("p", p)
        self.p = p
        self._pairs = keypoint_pairs(pairs)

    def output_schema(self, schema: Schema) -> Schema:
        name = self._find(schema)
        _pixels_column("Flip", schema, name)
        if self.p:
            warn_of_unmoved("Flip", schema, self._moved(name, schema))
        if self._has_keypoints(schema):
            schema = keypoints_schema(schema, drops_boxes=False)
        if self._has_boxes(schema):
            schema = {**schema, "boxes": moved_schema(schema)["boxes"]}
        return schema

    def _has_keypoints(self, columns: Schema | Sample) -> bool:
        return has_keypoints(columns) and self._is_annotated(columns)

    def _moved(self, image: str, columns: Schema | Sample) -> list[str]:
        return [image, *self._masks, *["keypoints"] * self._has_keypoints(columns)]

    def _view(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """Flips the sample, and leaves the mirrored pixels as a view."""
        name = self._find(sample)
        pixels = np.asarray(sample[name])
        require_channels_last("Flip", name, pixels.shape[-3:], self._channels.get(name))
        flips, size = rng.random() < self.p, pixels.shape[pixels.ndim == 4 :][:2]
        out = dict(sample)
        if flips:  # After the user's own transform, no schema has told of the columns.
            warn_of_unmoved("Flip", sample, self._moved(name, sample))
            for mask in self._masks:
                if mask in sample and mask != name:
                    out[mask] = mirrored_mask(mask, sample[mask], size)
            out[name] = np.flip(pixels, 2 if pixels.ndim == 4 else 1)
        if self._has_keypoints(sample):
            points = float_keypoints(sample["keypoints"])
            out["keypoints"] = mirrored_keypoints(points, size[1], self._pairs) if flips else points
        if self._has_boxes(sample):
            boxes = boxes_of(sample)
            if flips:
                boxes[:, 0] = size[1] - boxes[:, 0] - boxes[:, 2]
            out["boxes"] = boxes.astype(np.float32)
        return out

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        name, made = self._find(sample), self._view(sample, rng)
        if made[name] is not sample[name]:
            made[name] = _packed(made[name])
        return made


class Normalize(ImageTransform, Step):
    """float32 `(pixel / 255 - mean) / std`, as (channels, height, width) by default.

    Pixels that are not uint8 are not divided by 255.
    """

    _takes_videos = True

    def __init__(
        self,
        mean: float | Sequence[float],
        std: float | Sequence[float],
        channels_first: bool = True,
        *,
        column: str = "image",
    ) -> None:
        super().__init__("Normalize", column)
        try:
            pair = np.broadcast_arrays(
                np.array(mean, float, ndmin=1), np.array(std, float, ndmin=1)
            )
        except (ValueError, TypeError):
            pair = (np.zeros(1), np.zeros(1))
        self.mean, self.std = (np.array(values) for values in pair)
        if self.mean.ndim != 1 or not (self.std > 0).all():
            raise UsageError(
                "mean and std must each be a number or one number for each channel, and std "
                f"above 0. They are {mean!r} and {std!r}."
            )
        self.channels_first = channels_first
        levels = np.arange(256) / 255
        self._tables = ((levels - self.mean[:, None]) / self.std[:, None]).astype(np.float32)
        lines = np.column_stack([1 / 255 / self.std, -self.mean / self.std])
        self._lines = np.resize(lines, (3, 2)).astype(np.float32)

    def _check(self, name: str, shape: tuple[int | None, ...]) -> None:
        require_channels_last("Normalize", name, shape)
        channels = shape[2] if len(shape) == 3 else 1
        if channels is not None and len(self.mean) not in (1, channels):
            raise UsageError(
                f"Normalize has {len(self.mean)} means, and column {name!r} has the shape "
                f"{shape}. It takes pixels with the channels last, and one mean for each."
            )

    def output_schema(self, schema: Schema) -> Schema:
        name = self._find(schema)
        column = _pixels_column("Normalize", schema, name)
        self._check(name, column.shape)
        tall, wide, channels = (*column.shape, 1)[:3]
        shape = (channels, tall, wide) if self.channels_first else column.shape
        shape = (*schema[name].shape[:-3], *shape)  # A video's frames.
        kind: Any = "ragged" if None in shape else "array"
        made = replace(column, kind=kind, dtype=np.dtype(np.float32), shape=shape)
        return {**schema, name: made}

    def fuse(self, before: Transform, schema: Schema | None) -> Fusion | None:
        """It reads a flipped image backwards, so the flip need not copy it."""
        if type(before) is Flip and before.column == self.column:
            return Fusion(before._view, self)
        return None

    def in_place(self) -> InPlace:
        return InPlace(self._into, [self.column, *self._known.values()])

    def __call__(self, sample: Sample) -> Sample:
        return self._into(sample, NOWHERE)

    def _into(self, sample: Sample, places: Places) -> Sample:
        name = self._find(sample)
        given = np.asarray(sample[name])
        is_video, pixels = given.ndim == 4, np.atleast_3d(given)
        self._check(name, given.shape[1:] if is_video else given.shape)
        shape = pixels.transpose((0, 3, 1, 2) if is_video else (2, 0, 1)).shape
        out = places.get(name) if self.channels_first else None
        if out is None or out.shape != shape or out.dtype != np.float32:
            out = empty(shape, np.dtype(np.float32))
        if is_video:
            for frame, planes in zip(pixels, out, strict=True):
                self._write(frame, planes)
        else:
            self._write(pixels, out)
        if not self.channels_first:
            last = out.transpose((0, 2, 3, 1) if is_video else (1, 2, 0))
            out = np.ascontiguousarray(last.reshape(given.shape))
        return {**sample, name: out}

    def _write(self, pixels: Pixels, planes: Pixels) -> None:
        """Normalises (height, width, channels) into `planes`, which have the channels first."""
        if fast_path.normalize(pixels, self._lines, planes):
            return
        if pixels.dtype == np.uint8 and pixels.shape[2] <= 4 and pixels.size:
            cv2 = opencv()
            channels = cv2.split(_packed(pixels) if pixels.strides[1] < 0 else pixels)
            for number, plane in enumerate(channels):
                table, place = self._tables[number % len(self._tables)], planes[number]
                place[:] = cv2.LUT(plane, table, place if place.flags.c_contiguous else None)
        else:
            levels = pixels / 255 if pixels.dtype == np.uint8 else pixels
            planes[:] = ((levels - self.mean) / self.std).transpose(2, 0, 1)


_PRESETS: dict[str, tuple[Any, float, bool]] = {
    # Caffe's means, which are usually given in BGR order.
    "coco": ((122.7717 / 255, 115.9465 / 255, 102.9801 / 255), 1 / 255, True),
    "widerface": (0.5, 0.5, True),
    "tt100k": (0.5, 0.5, False),  # A mirrored sign may mean another thing.
}


def preset(name: str, train: bool = True) -> list[Any]:
    """The transforms that LFD uses for "coco", "widerface" or "tt100k", on RGB pixels."""
    mean, std, flips = _PRESETS[choice("preset", name, _PRESETS)]
    return [Flip(), Normalize(mean, std)] if flips and train else [Normalize(mean, std)]

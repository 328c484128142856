"""What the DataLoader does to each sample and each batch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.compat.lfd._checks import require
from feedline.compat.lfd._draws import current, drawing_from
from feedline.compat.lfd.augmentation.augmentation_pipeline import Pipeline
from feedline.compat.lfd.augmentation.new_augmentations import Normalizer
from feedline.compat.lfd.dataset.sample import (
    Sample,
    boxes_and_labels,
    reserved_keys,
    three_channels,
    with_boxes,
)
from feedline.compat.lfd.sampler.region_sampler import Fused
from feedline.core.errors import BadSampleError, warn
from feedline.core.memory_pool import empty
from feedline.core.schema import Schema
from feedline.vision.augmenting import augment

COLUMN = "sample"
ThreeParts: TypeAlias = tuple[NDArray[np.float32], list[tuple[Any, Any]], list[Any]]


@dataclass(frozen=True)
class Parcel:
    """The engine copies dicts and arrays, and hands this on as it is."""

    sample: Mapping[str, Any]
    annotation: Any = None
    normalizer: Normalizer | None = None
    """If set, the pixels are still to be normalised, which is done on their way into the batch."""


class _Albumented:
    def __init__(self, pipeline: Any) -> None:
        self._run = augment(pipeline)

    def __call__(self, sample: Mapping[str, Any]) -> Sample:
        for name in sample.keys() & {"mask", "masks", "keypoints"}:
            warn(
                "A Compose that is passed directly moves the image and its boxes, and leaves the "
                f"sample's {name!r} as it is. Call it in a function of yours, or rename the key."
            )
        boxes, labels = boxes_and_labels(sample)
        made = self._run({"image": sample["image"], "boxes": boxes, "labels": labels}, current())
        return with_boxes({**sample, "image": made["image"]}, made["boxes"], made["labels"])


def _checked(result: Any, name: str) -> Sample:
    if not isinstance(result, Mapping) or result.get("image") is None:
        raise TypeError(f"the {name} must return a sample with an image, not {repr(result)[:60]}")
    return Sample(result, image=three_channels(result["image"]))


class Steps:
    __name__ = "of the DataLoader"

    def __init__(self, region_sampler: Any, pipeline: Any) -> None:
        require(
            callable(region_sampler) and not isinstance(region_sampler, type),
            f"region_sampler must be such as IdleRegionSampler(), not {region_sampler!r}.",
        )
        require(
            pipeline is None or callable(pipeline),
            f"augmentation_pipeline must be a function or None, not a {type(pipeline).__name__}.",
        )
        # A subclass with a `__call__` of its own is the user's code, and gets the whole image.
        fused = type(region_sampler).__call__ is Fused.__call__
        self._first: Fused = region_sampler if fused else Fused()
        self._own = None if fused else region_sampler
        self._pipeline = _Albumented(pipeline) if hasattr(pipeline, "processors") else pipeline

    def output_schema(self, schema: Schema) -> Schema:
        return schema

    def __call__(self, row: Mapping[str, Parcel], rng: Any) -> dict[str, Parcel]:
        sample = row[COLUMN].sample
        try:
            with drawing_from(rng):
                return {COLUMN: self._made(sample)}
        except BadSampleError as error:
            file = error.file or sample.get("image_path")
            raise BadSampleError(error.cause, file and str(file), error.position) from None

    def _made(self, sample: Mapping[str, Any]) -> Parcel:
        # Padding waits for the batch, so that a flip cannot move it to the left.
        sample, normalizer = self._first._unpadded(sample), None
        if self._own is not None:
            sample = _checked(self._own(sample), "region sampler")
        if isinstance(self._pipeline, Pipeline) and sample["image"].dtype == np.uint8:
            sample, normalizer = self._pipeline.flipped(sample), self._pipeline.normalizer
        elif self._pipeline is not None:
            sample = _checked(self._pipeline(sample), "augmentation pipeline")
        boxes, labels = boxes_and_labels(sample)
        return Parcel(sample, (boxes.astype(np.float32), labels), normalizer)

    def collate(self, batch: Mapping[str, Any]) -> dict[str, ThreeParts]:
        parcels: list[Parcel] = list(batch[COLUMN])
        largest = np.max([parcel.sample["image"].shape[:2] for parcel in parcels], axis=0)
        sides = (largest + -largest % self._first._multiple).tolist()
        images = empty((len(parcels), 3, *sides), np.dtype(np.float32))
        for planes, parcel in zip(images, parcels, strict=True):
            _put(parcel.sample["image"], parcel.normalizer, planes)
        metas = [{k: v for k, v in p.sample.items() if k not in reserved_keys} for p in parcels]
        return {COLUMN: (images, [p.annotation for p in parcels], [m or None for m in metas])}


def _put(pixels: Any, normalizer: Normalizer | None, planes: Any) -> None:
    tall, wide = pixels.shape[:2]
    planes[:, :tall, wide:] = planes[:, tall:] = 0
    if normalizer is None:
        planes[:, :tall, :wide] = pixels.transpose(2, 0, 1)
    else:
        normalizer.write(pixels, planes[:, :tall, :wide])

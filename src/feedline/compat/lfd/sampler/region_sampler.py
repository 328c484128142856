"""LFD's region samplers: the crops of `feedline.vision`, with LFD's whole-numbered boxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.compat.lfd import _draws
from feedline.compat.lfd._checks import checking, require
from feedline.compat.lfd.dataset.sample import Sample, boxes_and_labels, stored_image, with_boxes
from feedline.core.arguments import integer
from feedline.formats.annotations.geometry import fitted
from feedline.vision.box_crops import RandomBoxCrop, RandomRangeCrop, ResizeShorter
from feedline.vision.crops import Crop, Region
from feedline.vision.decode import decode_cropped

_SLACK = 1e-6
"""Keeps a product such as 427 * (800 / 427) from being rounded to the next whole number."""


def crop_from_image(image: Any, crop_region: Sequence[int]) -> Any:
    """The pixels of (x, y, w, h), with zeros outside the image."""
    x, y, width, height = map(int, crop_region)
    out = np.zeros((height, width, *image.shape[2:]), image.dtype)
    part = image[max(0, y) : max(0, y + height), max(0, x) : max(0, x + width)]
    out[max(0, -y) :, max(0, -x) :][: part.shape[0], : part.shape[1]] = part
    return out


def _inside(boxes: Any, size: Sequence[int]) -> tuple[Any, Any]:
    """The boxes clipped to an image, and which of them are left."""
    starts, sides = boxes[:, :2], boxes[:, 2:]
    if ((starts >= 0) & (sides > 0) & (starts + sides <= size[::-1])).all():
        return boxes, slice(None)
    clipped, kept, _ = fitted(boxes, np.array([size]))
    return clipped[kept].astype(np.float64), kept


class _OnClipped(Crop):
    """Keeps a box outside the image from being the target."""

    def __init__(self, crop: Crop) -> None:
        self._crop, self.size, self.antialias = crop, crop.size, crop.antialias

    def choose(self, image_size: tuple[int, int], boxes: Any, rng: Any) -> Region:
        return self._crop.choose(image_size, _inside(boxes, image_size)[0], rng)


class BaseRegionSampler:
    """Subclass this and write `__call__`, from a sample with a decoded `image` to a sample."""

    def __call__(self, sample: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs __call__(sample).")


class Fused(BaseRegionSampler):
    """Decodes, crops and scales in one step. This class itself only decodes."""

    _crop: Crop | None = None
    _multiple = 1

    def __call__(self, sample: Mapping[str, Any]) -> Sample:
        out = self._unpadded(sample)
        if self._multiple > 1:
            tall, wide = (side + -side % self._multiple for side in out["image"].shape[:2])
            out["image"] = crop_from_image(out["image"], (0, 0, wide, tall))
        return out

    def _unpadded(self, sample: Mapping[str, Any]) -> Sample:
        boxes, labels = boxes_and_labels(sample)
        given = stored_image(sample)
        crop = self._crop and _OnClipped(self._crop)
        pixels, region, size = decode_cropped(
            given, crop, _draws.current(), boxes, bgr=True, upright=False
        )
        if not isinstance(given, bytes) and np.may_share_memory(pixels, given):
            pixels = pixels.copy()
        boxes, kept = _inside(boxes, size)
        region = region or Region(0, 0, size[1], size[0], size)
        scale = region.size[1] / region.width
        boxes, left = self._moved(boxes, region, scale)
        out = with_boxes(sample, boxes, labels[kept][left])
        out.update(self._notes(size, scale), image=np.ascontiguousarray(pixels))
        return out

    def _moved(self, boxes: Any, region: Region, scale: float) -> tuple[Any, Any]:
        return boxes, slice(None)

    def _notes(self, size: tuple[int, int], scale: float) -> dict[str, Any]:
        return {}


class _Whole(Fused):
    def _notes(self, size: tuple[int, int], scale: float) -> dict[str, Any]:
        tall, wide = (int(side * scale + _SLACK) for side in size)
        return {"resize_scale": scale, "resized_height": tall, "resized_width": wide}


class IdleRegionSampler(_Whole):
    """The image as it is."""


class TypicalCOCOTrainingRegionSampler(_Whole):
    """The whole image, scaled by its shorter side and padded to a multiple of `pad_divisor`."""

    def __init__(
        self,
        resize_shorter_range: Sequence[int] = (800,),
        resize_longer_limit: int = 1333,
        pad_divisor: int = 32,
    ) -> None:
        require(
            isinstance(resize_shorter_range, tuple | list) and resize_shorter_range,
            f"resize_shorter_range must be a tuple such as (800,), not {resize_shorter_range!r}.",
        )
        with checking(self):
            sides = [integer("resize_shorter_range", side, 1) for side in resize_shorter_range]
            limit = integer("resize_longer_limit", resize_longer_limit, 1)
            self._crop = ResizeShorter((min(sides), max(sides)), limit, antialias=False)
            self._multiple = integer("pad_divisor", pad_divisor, 1)

    def _moved(self, boxes: Any, region: Region, scale: float) -> tuple[Any, Any]:
        scaled = (boxes * scale + _SLACK).astype(np.int64)
        scaled[:, 2:] = np.maximum(scaled[:, 2:], 1)
        scaled[:, :2] = np.minimum(scaled[:, :2], np.subtract(region.size[::-1], scaled[:, 2:]))
        return scaled, slice(None)


class _Window(Fused):
    def _moved(self, boxes: Any, region: Region, scale: float) -> tuple[Any, Any]:
        corner = round(region.x * scale), round(region.y * scale)
        starts = np.floor(boxes[:, :2] * scale + _SLACK) - corner
        ends = np.minimum(starts + np.ceil(boxes[:, 2:] * scale - _SLACK), region.size[::-1])
        starts = np.maximum(starts, 0)
        kept = (ends - starts > 1).all(axis=1)
        return np.concatenate([starts, ends - starts], axis=1)[kept].astype(np.int64), kept


class RandomBBoxCropRegionSampler(_Window):
    """A square around a random box, of the image scaled by a random factor."""

    def __init__(
        self, crop_size: int, resize_range: Any = (0.5, 1.5), resize_prob: float = 1.0
    ) -> None:
        with checking(self):
            size = integer("crop_size", crop_size, 1)
            self._crop = RandomBoxCrop(size, resize_range, resize_prob, antialias=False)


class RandomBBoxCropWithRangeSelectionRegionSampler(_Window):
    """A square around a random box, which is scaled into one of `detection_ranges`."""

    def __init__(
        self,
        crop_size: int,
        detection_ranges: Any,
        range_mode: str = "longer",
        neg_resize_range: Any = (0.5, 3),
        range_selection_probs: Any = None,
        lock_threshold: float | None = None,
    ) -> None:
        with checking(self):
            self._crop = RandomRangeCrop(
                integer("crop_size", crop_size, 1),
                detection_ranges,
                range_mode,
                neg_resize_range,
                range_selection_probs,
                lock_threshold,
                antialias=False,
            )

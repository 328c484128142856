"""LFD's normalisations and pipelines."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from feedline.compat.lfd import _draws
from feedline.compat.lfd.augmentation.new_augmentations import Normalizer
from feedline.compat.lfd.dataset.sample import Sample, is_negative, three_channels
from feedline.vision.transforms import Flip


@dataclass(frozen=True)
class Pipeline:
    """Mirrors every second sample if it `flips`, and normalises."""

    normalizer: Normalizer
    flips: bool = False

    def flipped(self, sample: Mapping[str, Any]) -> Sample:
        out = Sample(sample, image=three_channels(sample["image"]))
        if self.flips:
            given = {"image": out["image"], "boxes": out.get("bboxes")}
            made = Flip()._view(given, _draws.current())
            out["image"] = made["image"]
            if not is_negative(out):
                out["bboxes"] = made["boxes"].tolist()
        return out

    def __call__(self, sample: Mapping[str, Any]) -> Sample:
        return Sample(self.normalizer(**self.flipped(sample)))


@dataclass(frozen=True)
class _Composed:
    """A pipeline that is called as a `Compose` is, with the sample's keys as arguments."""

    pipeline: Pipeline

    def __call__(self, /, *, force_apply: bool = False, **sample: Any) -> Sample:
        return self.pipeline(sample)


def __getattr__(name: str) -> Any:
    """The flip serves only in a `Compose`, and importing albumentations takes seconds."""
    if name != "random_horizon_flip":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("albumentations").HorizontalFlip(p=0.5)


bbox_param = {"format": "coco", "label_fields": ["bbox_labels"]}

caffe_imagenet_normalize = Normalizer((102.9801, 115.9465, 122.7717), 1, 1)
standard_normalize = Normalizer((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 255)
simple_normalize = Normalizer(0.5, 0.5, 255)

typical_coco_train_pipeline = Pipeline(caffe_imagenet_normalize, flips=True)
typical_coco_val_pipeline = Pipeline(caffe_imagenet_normalize)
simple_widerface_train_pipeline = Pipeline(simple_normalize, flips=True)
simple_widerface_val_pipeline = Pipeline(simple_normalize)
coco_train_pipeline_with_bboxes = _Composed(typical_coco_train_pipeline)
coco_train_pipeline_without_bboxes = coco_train_pipeline_with_bboxes
coco_val_pipeline_with_bboxes = _Composed(typical_coco_val_pipeline)
coco_val_pipeline_without_bboxes = coco_val_pipeline_with_bboxes
widerface_train_pipeline_with_bboxes = _Composed(simple_widerface_train_pipeline)
widerface_train_pipeline_without_bboxes = widerface_train_pipeline_with_bboxes
widerface_val_pipeline_with_bboxes = _Composed(simple_widerface_val_pipeline)
widerface_val_pipeline_without_bboxes = widerface_val_pipeline_with_bboxes
# TT100K's. A mirrored sign may mean another thing.
train_pipeline = val_pipeline = Pipeline(simple_normalize)

"""albumentations pipelines as transforms."""

from __future__ import annotations

import copy
import random
import sys
import threading
import warnings
from typing import Any

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.per_process_value import Lazy
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.steps.step import Step
from feedline.vision.boxes import boxes_of, per_box, with_boxes
from feedline.vision.image_column import ANNOTATIONS, MaskedImageTransform
from feedline.vision.opencv import opencv
from feedline.vision.transforms import require_channels_last


class Augmented(MaskedImageTransform, Step):
    """A pipeline keeps its generators and its latest draws in itself, so each thread has a copy."""

    __name__ = "augment"

    def __init__(self, plain: Any, boxed: Any, column: str) -> None:
        super().__init__("augment", column)
        self._pipelines = plain, boxed
        self._threads = Lazy(threading.local)

    def bound(self, schema: Schema) -> Augmented:
        """albumentations knows a mask only by the name "mask", unless it is told."""
        twin = super().bound(schema)
        if masks := twin._masks.keys() - {"mask"}:
            twin._pipelines, twin._threads = copy.deepcopy(self._pipelines), Lazy(threading.local)
            for each in twin._pipelines:
                each.add_targets(dict.fromkeys(masks, "mask"))
        return twin

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        name = self._find(sample)
        require_channels_last("augment", name, np.shape(sample[name]), self._channels.get(name))
        if name == "image":
            return self._run(sample, rng)
        # Beside a column `image`, the boxes and the mask lie on that one.
        beside = getattr(sample.get("image"), "ndim", 0) > 1
        apart = (name, *self._elsewhere, *ANNOTATIONS * beside)
        rest = {other: value for other, value in sample.items() if other not in apart}
        made = self._run(rest | {"image": sample[name]}, rng)
        made[name] = made.pop("image")
        return sample | made

    def _run(self, sample: Sample, rng: np.random.Generator) -> Sample:
        local = self._threads.get()
        if not hasattr(local, "pipelines"):
            opencv()
            local.pipelines = [copy.deepcopy(each) for each in self._pipelines]
        pipeline = local.pipelines["boxes" in sample]
        # `set_random_seed` would give all steps the same draws.
        pipeline.set_random_state(rng, random.Random(rng.random()))
        ours = {"bboxes", "labels", *per_box(sample)}
        given = {n: sample[n] for n in sample.keys() & pipeline.available_keys - ours}
        if "keypoints" in given and "keypoints" not in pipeline.processors:
            raise UsageError(
                "augment can move column 'keypoints' only if the pipeline states their format. "
                'Pass Compose([...], keypoint_params=KeypointParams("xy")), or rename the column.'
            )
        given["image"] = sample["image"]
        if "boxes" not in sample:
            made = pipeline(**given)
            return sample | {name: made[name] for name in given}
        made = pipeline(**given, bboxes=_corners(sample))
        found = np.array(made["bboxes"], np.float64).reshape(-1, 5)
        found[:, 2:4] -= found[:, :2]
        out = with_boxes(sample, found[:, :4], found[:, 4].astype(np.int64))
        return out | {name: made[name] for name in given}


def _corners(sample: Sample) -> Any:
    """Each box's corners and number. albumentations refuses a box that is empty or juts out."""
    boxes, size = boxes_of(sample), np.shape(sample["image"])[1::-1]
    starts, ends = np.maximum(boxes[:, :2], 0), np.minimum(boxes[:, :2] + boxes[:, 2:], size)
    return np.column_stack([starts, ends, np.arange(len(boxes))])[(ends - starts > 1e-3).all(1)]


def augment(pipeline: Any, *, column: str = "image") -> Augmented:
    """A transform that runs an albumentations pipeline on the image, with the Loader's seed.

    Boxes follow. Of the pipeline's `bbox_params` only the filters count, and it needs none.
    """
    library: Any = sys.modules.get("albumentations")
    steps = list(pipeline) if isinstance(pipeline, list | tuple) else [pipeline]
    if library is None or not all(hasattr(step, "set_random_state") for step in steps):
        raise UsageError(
            f"augment takes a Compose, a transform or a list of them from albumentations 1.4.21 "
            f"or later, not {repr(pipeline)[:80]}. Pass other functions as transform= directly."
        )
    whole = isinstance(pipeline, library.Compose)
    plain, boxed = (copy.deepcopy(pipeline if whole else library.Compose(steps)) for _ in range(2))
    if "bboxes" not in boxed.processors:
        points = boxed.processors.get("keypoints")
        with warnings.catch_warnings(action="ignore"):  # It warns where no step moves boxes.
            boxed = library.Compose(
                boxed.transforms,
                library.BboxParams("pascal_voc"),
                points and points.params,
                boxed.additional_targets,
                p=boxed.p,
                is_check_shapes=boxed.is_check_shapes,
            )
    for each in (plain, boxed):
        each.set_random_state(None, None)  # Each sample brings its own, so none goes to a worker.
        if "bboxes" in each.processors:
            # Each box carries its number, by which labels and all other columns follow.
            params = each.processors["bboxes"].params
            params.format, params.label_fields = "pascal_voc", None
    return Augmented(plain, boxed, column)

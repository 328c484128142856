"""LFD's sample: a dict with a few reserved keys."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline.compat.lfd import _files
from feedline.core.errors import BadSampleError, listing
from feedline.vision.boxes import Boxes, boxes_of

reserved_keys = ["image", "image_bytes", "image_path", "image_type", "bboxes", "bbox_labels"]


def _reporting(change: Any) -> Any:
    """A method of dict that tells `_on_edit` if it has changed anything."""

    def method(self: Sample, /, *arguments: Any, **entries: Any) -> Any:
        if self._on_edit is None:
            return change(self, *arguments, **entries)
        before = list(self.values())
        result = change(self, *arguments, **entries)
        if len(before) != len(self) or any(map(operator.is_not, before, self.values())):
            self._on_edit()
        return result

    return method


class Sample(dict[str, Any]):
    """One image: `image` (BGR pixels), `image_bytes` or `image_path`.

    `bboxes` holds [x, y, w, h] for each of `bbox_labels`, and a negative sample has neither.
    """

    _on_edit: Callable[[], object] | None = None

    __setitem__, __delitem__ = _reporting(dict.__setitem__), _reporting(dict.__delitem__)
    __ior__, update = _reporting(dict.__ior__), _reporting(dict.update)
    pop, popitem = _reporting(dict.pop), _reporting(dict.popitem)
    clear, setdefault = _reporting(dict.clear), _reporting(dict.setdefault)

    def __getstate__(self) -> dict[str, Any] | None:
        """Leave out `_on_edit`, so that editing a copy or an unpickled sample gives no warning."""
        return {name: value for name, value in vars(self).items() if name != "_on_edit"} or None


def own_copy(sample: Mapping[str, Any]) -> Sample:
    """A copy that shares only the pixels."""
    return Sample({k: v if k == "image" else copy.deepcopy(v) for k, v in sample.items()})


def is_negative(sample: Mapping[str, Any]) -> bool:
    return sample.get("bboxes") is None or not len(sample["bboxes"])


def boxes_and_labels(sample: Mapping[str, Any]) -> tuple[Boxes, Any]:
    """Checked arrays, which are empty for a negative sample."""
    labels = sample.get("bbox_labels")
    boxes = boxes_of({"boxes": sample.get("bboxes"), "labels": labels})
    found = np.array(() if labels is None else labels)
    if found.ndim != 1 or found.dtype.kind not in "biuf" or (found % 1 != 0).any():
        raise BadSampleError(f"its bbox_labels must be whole numbers, not {repr(labels)[:60]}")
    return boxes, found.astype(np.int64)


def with_boxes(sample: Mapping[str, Any], boxes: Any, labels: Any) -> Sample:
    """A shallow copy with these boxes as lists, or a negative sample if there are none."""
    out = Sample({k: v for k, v in sample.items() if k not in ("bboxes", "bbox_labels")})
    if len(boxes):
        values = np.asarray(boxes)
        # Programs cut images with these, so whole numbers stay integers.
        out["bboxes"] = (values if (values % 1).any() else values.astype(np.int64)).tolist()
        out["bbox_labels"] = np.asarray(labels).tolist()
    return out


def stored_image(sample: Mapping[str, Any]) -> Any:
    """The first that is present of the pixels, the bytes, and the file's bytes."""
    if sample.get("image") is not None:
        return three_channels(sample["image"])
    if sample.get("image_bytes") is not None:
        return bytes(sample["image_bytes"])
    if sample.get("image_path") is not None:
        return _files.image_bytes(sample["image_path"])
    raise BadSampleError(f"it has no image, image_bytes or image_path, only {listing(sample)}")


def three_channels(image: Any) -> Any:
    """Grey is repeated, and alpha is left out."""
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise BadSampleError(f"its image has the shape {pixels.shape}, not (height, width, 3)")
    pixels = np.atleast_3d(pixels)
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]

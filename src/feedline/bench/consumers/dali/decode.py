"""Decoding and cropping images in a DALI pipeline."""

from __future__ import annotations

from typing import Any

from feedline.bench.consumers.base import Work
from feedline.bench.consumers.native.image_kinds import centered, survey_images
from feedline.vision.crops import CenterCrop

_KINDS = {
    *("JPEG RGB", "JPEG L", "JPEG CMYK", "BMP RGB", "WEBP RGB", "TIFF RGB", "TIFF L"),
    *("PNG RGB", "PNG RGBA", "PNG L", "PNG LA", "PNG P", "PNG 1"),
}


def decoded(data: Any, work: Work) -> Any:
    from nvidia.dali import fn, math, types

    crop, device = work.crop, "mixed" if work.device == "gpu" else "cpu"
    survey = survey_images(work.data)
    survey.require(_KINDS, crop, turns=True)
    if crop is None:
        return fn.decoders.image(data, device=device)
    resizing: dict[str, Any] = {
        "size": [float(side) for side in crop.size],
        "antialias": crop.antialias,
    }
    if not isinstance(crop, CenterCrop):
        return fn.resize(fn.decoders.image(data, device=device), **resizing)
    size = fn.peek_image_shape(data, dtype=types.INT32)[:2]
    wanted = types.Constant(list(crop.size))
    scaled, start = centered(crop, size, fn.reductions.min(size), wanted)
    step = size / scaled
    low, high = start * step, (start + wanted) * step
    # Only the region is decoded, and one step more on each side, which the filter reaches into.
    first = fn.cast(math.max(math.floor(low - step), 0), dtype=types.INT32)
    last = math.min(fn.cast(math.ceil(high + step), dtype=types.INT32), size)
    image = fn.decoders.image_slice(data, start=first, end=last, axes=[0, 1], device=device)
    return fn.resize(image, roi_start=low - first, roi_end=high - first, **resizing)

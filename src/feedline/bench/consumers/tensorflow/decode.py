"""Decoding and cropping one image in a TensorFlow graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from feedline.bench.consumers.base import Work
from feedline.bench.consumers.native.pictures import centered, pictures_of
from feedline.vision.crops import CenterCrop, Crop

_JPEG = {"JPEG RGB", "JPEG L", "JPEG CMYK"}
_KINDS = {*_JPEG, "PNG RGB", "PNG RGBA", "PNG L", "PNG LA", "PNG P", "PNG 1", "BMP RGB"}
_RATIOS = (1, 2, 4, 8)


def decoder(work: Work) -> Callable[[Any], Any]:
    """From an image's bytes to its cropped pixels. Raises NotNative."""
    import tensorflow as tf

    pictures, crop = pictures_of(work.data), work.crop
    pictures.require(_KINDS, crop)
    if crop is not None and crop.antialias and pictures.kinds <= _JPEG:
        return functools.partial(_jpeg_region, crop)

    def whole(data: Any) -> Any:
        image = tf.io.decode_image(data, channels=3, expand_animations=False)
        if crop is None:
            return image
        scaled, start = _placement(crop, tf.shape(image)[:2])
        image = tf.image.resize(image, scaled, antialias=crop.antialias)
        return _levels(tf.slice(image, tf.pad(start, [[0, 1]]), [*crop.size, 3]))

    return whole


def _placement(crop: Crop, size: Any) -> tuple[Any, Any]:
    """The whole image's size after scaling, and where the crop starts in that."""
    import tensorflow as tf

    if not isinstance(crop, CenterCrop):
        return tf.constant(crop.size), tf.constant([0, 0])
    sides = [centered(crop, size[axis], tf.reduce_min(size), axis) for axis in (0, 1)]
    return tf.stack([side[0] for side in sides]), tf.stack([side[1] for side in sides])


def _jpeg_region(crop: Crop, data: Any) -> Any:
    """Decodes only the region, and a large image at a fraction of its size."""
    import tensorflow as tf

    def real(values: Any) -> Any:
        return tf.cast(values, tf.float32)

    size = tf.io.extract_jpeg_shape(data)[:2]
    scaled, start = _placement(crop, size)
    step = real(size) / real(scaled)
    choice = tf.reduce_sum(tf.cast(tf.reduce_min(step) >= real(_RATIOS[1:]), tf.int32))
    ratio = real(tf.gather(_RATIOS, choice))
    step /= ratio
    # One step more on each side, which the filter reaches into.
    first = tf.maximum(tf.floor(real(start - 1) * step), 0)
    last = tf.math.ceil(tf.minimum(real(start + 1 + crop.size) * step, real(size) / ratio))
    window = tf.cast(tf.concat([first, last - first], 0), tf.int32)
    decode = functools.partial(tf.io.decode_and_crop_jpeg, data, window, channels=3)
    image = tf.switch_case(choice, [functools.partial(decode, ratio=each) for each in _RATIOS])
    # This is what `tf.image.resize` antialiases with, and it takes a region with fractions.
    resized = tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=crop.size,
        scale=1 / step,
        translation=first / step - real(start),
        kernel_type="triangle",
    )
    return _levels(tf.reshape(resized, [*crop.size, 3]))


def _levels(pixels: Any) -> Any:
    import tensorflow as tf

    return tf.cast(pixels + 0.5, tf.uint8)

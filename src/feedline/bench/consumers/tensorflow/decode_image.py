"""Decoding and cropping one image in a TensorFlow graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from feedline.bench.consumers.base import Work
from feedline.bench.consumers.native_reader_info.image_kinds import centered, survey_images
from feedline.vision.crops import CenterCrop, Crop

_JPEG = {"JPEG RGB", "JPEG L", "JPEG CMYK"}
_KINDS = {*_JPEG, "PNG RGB", "PNG RGBA", "PNG L", "PNG LA", "PNG P", "PNG 1", "BMP RGB"}
_RATIOS = (1, 2, 4, 8)
_LEAST_SIDE = 224
"""A JPEG is not decoded smaller than this, because half a pixel would then move the crop."""
_MARGINS = (0.0, 1.0, 2.0, 3.0)


def decoder(work: Work) -> Callable[[Any], Any]:
    """A graph function from an image's bytes to its cropped pixels. Raises NotNative."""
    import tensorflow as tf

    survey, crop = survey_images(work.data), work.crop
    survey.require(_KINDS, crop)
    whole: Callable[[Any], Any] = functools.partial(
        tf.io.decode_image, channels=3, expand_animations=False
    )
    if crop is None:
        return whole
    if survey.kinds <= _JPEG:
        return functools.partial(_from_jpeg, crop)
    return lambda data: _from_pixels(crop, whole(data))


def _from_pixels(crop: Crop, image: Any) -> Any:
    import tensorflow as tf

    def cut(corner: Any, sides: Any) -> Any:
        return image[corner[0] : corner[0] + sides[0], corner[1] : corner[1] + sides[1]]

    size = tf.shape(image)[:2]
    return _cropped(crop, tf.cast(size, tf.float32), *_placement(crop, size), cut)


def _from_jpeg(crop: Crop, data: Any) -> Any:
    """Decodes only the region, and a large image at a fraction of its size."""
    import tensorflow as tf

    size = tf.io.extract_jpeg_shape(data)[:2]
    scaled, start = _placement(crop, size)
    spare = tf.reduce_min(size // tf.maximum(scaled, _LEAST_SIDE)) * int(crop.antialias)
    choice = tf.reduce_sum(tf.cast(spare >= _RATIOS[1:], tf.int32))

    def cut(corner: Any, sides: Any) -> Any:
        window = tf.concat([corner, sides], 0)
        decode = functools.partial(tf.io.decode_and_crop_jpeg, data, window, channels=3)
        return tf.switch_case(choice, [functools.partial(decode, ratio=r) for r in _RATIOS])

    reduced = tf.cast(size / tf.gather(_RATIOS, choice), tf.float32)
    return _cropped(crop, reduced, scaled, start, cut)


def _placement(crop: Crop, size: Any) -> tuple[Any, Any]:
    """The whole image's size after scaling, and where the crop starts in that."""
    import tensorflow as tf

    if not isinstance(crop, CenterCrop):
        return tf.constant(crop.size), tf.constant([0, 0])
    return centered(crop, size, tf.reduce_min(size), tf.constant(crop.size))


def _cropped(crop: Crop, size: Any, scaled: Any, start: Any, cut: Callable[..., Any]) -> Any:
    """Crop and scale an image, of which `cut(corner, sides)` gives a window in whole pixels."""
    import tensorflow as tf

    limit = tf.cast(scaled, tf.float32)
    step = size / limit
    # Each edge moves out by a few of the output's pixels, to where it best meets the image's.
    edges = tf.cast(tf.stack([start, start + crop.size]), tf.float32)
    outwards = tf.constant([[[-margin], [margin]] for margin in _MARGINS])
    choices = tf.clip_by_value(edges + outwards, 0, limit)
    best = tf.argmin(tf.abs(choices * step - tf.round(choices * step)), 0)
    edges = tf.reduce_sum(choices * tf.one_hot(best, len(_MARGINS), axis=0), 0)
    first, last = tf.unstack(tf.cast(tf.round(edges * step), tf.int32))
    low, high = tf.unstack(tf.cast(edges, tf.int32))
    resize = functools.partial(tf.image.resize, cut(first, last - first), high - low)
    # Averaging areas antialiases in a third of the time that `antialias=True` takes.
    shrinks = tf.reduce_max(step) > 1 if crop.antialias else tf.constant(False)
    pixels = tf.cond(shrinks, functools.partial(resize, method="area"), resize)
    pixels = tf.slice(pixels, tf.pad(start - low, [[0, 1]]), [*crop.size, 3])
    return tf.cast(pixels + 0.5, tf.uint8)

"""tf.data, with TensorFlow's own readers where it has them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from feedline.bench.consumers.base import Work
from feedline.bench.consumers.native_reader_info.columns import NotNative
from feedline.bench.consumers.tensorflow import runtime
from feedline.bench.consumers.tensorflow.from_format_library import from_library
from feedline.bench.consumers.tensorflow.from_images import from_images
from feedline.bench.consumers.tensorflow.from_tfrecord import from_records

_NATIVE = {"images": from_images, "tfrecord_single": from_records, "tfrecord_multi": from_records}


def _feed(work: Work) -> runtime.Feed:
    if work.data.format not in _NATIVE:
        return from_library(work)
    try:
        feed = _NATIVE[work.data.format](work)
    except NotNative as reason:
        feed = from_library(work)
        return replace(feed, reader=f"{feed.reader} ({reason})")
    return replace(feed, reader=f"{feed.reader} (ignores the return type)")


class TensorFlow(runtime.TensorFlowConsumer):
    """A tf.data pipeline. With `workers=None`, AUTOTUNE chooses the parallelism."""

    imports = ("tensorflow", "keras")
    extra = "tensorflow"
    return_types = ("python", "pytorch", "tensorflow")
    reads_urls = True

    def __init__(self, work: Work) -> None:
        import tensorflow as tf

        super().__init__(work)
        with tf.device("/CPU:0"):
            self._feed = _feed(work)
            batches = self._feed.dataset
            self._dataset = batches if work.workers == 0 else batches.prefetch(tf.data.AUTOTUNE)
        self.reader, self.shuffle = self._feed.reader, self._feed.shuffle
        # Strings cannot go to a GPU, and `prefetch_to_device` takes a whole batch or nothing.
        has_strings = any(spec.dtype == tf.string for spec in batches.element_spec.values())
        self._copies = work.device == "gpu" and has_strings
        if work.device == "gpu" and not has_strings:
            ahead = tf.data.experimental.prefetch_to_device(runtime.GPU, 2)
            self._dataset = self._dataset.apply(ahead)
        self._iterator: Any = None

    @classmethod
    def prepare(cls, work: Work) -> None:
        super().prepare(work)
        if work.data.format in _NATIVE:
            with contextlib.suppress(NotNative):  # This caches the survey of the files.
                _NATIVE[work.data.format](work)

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [None, cores, 0, 2 * cores]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        # Only dropping an iterator ends its threads, so no one else gets hold of it.
        self._iterator = None
        self._feed.begin(number)
        self._iterator = iter(self._dataset)
        while (batch := next(self._iterator, None)) is not None:
            yield runtime.to_gpu(batch) if self._copies else batch

    def close(self) -> None:
        self._iterator = None
        self._feed.close()

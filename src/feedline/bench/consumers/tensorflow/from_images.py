"""A folder of images through TensorFlow's own operations."""

from __future__ import annotations

from typing import Any

from feedline.bench.consumers.base import SHAPES, Work
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.bench.consumers.native_reader_info.columns import fields_of
from feedline.bench.consumers.native_reader_info.files import sample_files
from feedline.bench.consumers.native_reader_info.image_kinds import survey_images
from feedline.bench.consumers.tensorflow.decode_image import decoder
from feedline.bench.consumers.tensorflow.runtime import Feed, batched, parallel_calls, traced


def from_images(work: Work) -> Feed:
    import tensorflow as tf

    fields_of(work)
    decode, plain, schema = decoder(work), PlainReader(work), work.schema
    paths = tf.constant(sample_files(work.data)["image"])
    labels = tf.constant(survey_images(work.data).labels, tf.int64)
    order = tf.Variable(tf.zeros(len(work.data), tf.int64))

    def read(step: Any) -> dict[str, Any]:
        index, sample = tf.gather(order, step), {}
        if "image" in schema:
            data = tf.io.read_file(tf.gather(paths, index))
            sample["image"] = decode(data) if schema["image"].kind == "image" else data
            if schema["image"].form == "ragged":
                sample["image" + SHAPES] = tf.shape(sample["image"], tf.int64)
        if "label" in schema:
            sample["label"] = tf.gather(labels, index)
        return sample

    def begin(epoch: int) -> None:
        with tf.device("/CPU:0"):
            order.assign(plain.order(epoch))

    samples = tf.data.Dataset.range(len(work.data)).map(traced(read), parallel_calls(work))
    return Feed(batched(samples, work), "tf.io.read_file, tf.image", plain.shuffle, begin)

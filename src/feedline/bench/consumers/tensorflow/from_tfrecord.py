"""TFRecord files through TFRecordDataset, parsed a batch at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.bench.consumers.base import SHAPES, CannotRun, Work
from feedline.bench.consumers.native_reader_info.columns import Field, fields_of
from feedline.bench.consumers.native_reader_info.files import (
    Shards,
    fills_its_files,
    shards_of,
    shuffle_buffer,
)
from feedline.bench.consumers.tensorflow.decode_image import decoder
from feedline.bench.consumers.tensorflow.runtime import Feed, batched, parallel_calls, traced
from feedline.core.schema import Column
from feedline.formats.tfrecord.example import BYTES_LIST, FLOAT_LIST

_USUAL_BUFFER = 10_000


def _records(work: Work, groups: list[Shards]) -> Any:
    """A dataset of serialised records, or of tuples with one from each group of files."""
    import tensorflow as tf

    def read(shards: Shards) -> Any:
        paths, readers = shards.paths, None
        if len(groups) == 1 and len(paths) > 1:  # Several groups must stay in step.
            paths = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), work.seed)
            readers = parallel_calls(work)
        compression = "GZIP" if shards.zipped else None
        return tf.data.TFRecordDataset(paths, compression, num_parallel_reads=readers)

    if len(groups) == 1:
        return read(groups[0])
    return tf.data.Dataset.zip(tuple(map(read, groups)))


def _feature(column: Column, kind: str) -> Any:
    import tensorflow as tf

    if kind == BYTES_LIST:
        return tf.io.FixedLenFeature([], tf.string)
    number = tf.float32 if kind == FLOAT_LIST else tf.int64
    if column.form == "ragged":
        return tf.io.RaggedFeature(number, row_splits_dtype=tf.int64)
    absent = np.full(column.dims, np.nan, np.float32) if kind == FLOAT_LIST else None
    return tf.io.FixedLenFeature(column.dims, number, absent)


def _numbers(octets: Any, dtype: np.dtype[Any], shape: list[Any]) -> Any:
    """Bytes as numbers. `decode_raw` lacks some dtypes, and a bitcast copies nothing."""
    import tensorflow as tf

    if dtype.itemsize > 1:
        return tf.bitcast(tf.reshape(octets, [*shape, dtype.itemsize]), dtype)
    return tf.cast(tf.reshape(octets, shape), dtype)


def _dense(data: Any, dtype: np.dtype[Any], dims: tuple[int, ...]) -> Any:
    import tensorflow as tf

    return _numbers(tf.io.decode_raw(data, tf.uint8), dtype, [tf.size(data), *dims])


def _padded(field: Field, values: Any) -> dict[str, Any]:
    """Pad a batch in which only the first axis varies, so that it can be padded while flat."""
    import tensorflow as tf

    column, row = field.column, field.row_size or 1
    if isinstance(values, tf.RaggedTensor):
        lengths = values.row_lengths() // row
        shape = [tf.size(lengths, tf.int64), tf.reduce_max(lengths), *column.dims[1:]]
        padded = tf.reshape(values.to_tensor(), shape)
    else:
        sizes = tf.strings.length(values)
        lengths, most = sizes // (row * column.dtype.itemsize), tf.reduce_max(sizes)
        # `decode_raw` refuses a fixed length of 0.
        octets = tf.io.decode_raw(values, tf.uint8, fixed_length=tf.maximum(most, 1))[:, :most]
        shape = [tf.size(lengths), tf.reduce_max(lengths), *column.dims[1:]]
        padded = _numbers(octets, column.dtype, shape)
    others = tf.constant(column.dims, tf.int64)
    first = tf.one_hot(0, len(column.dims), dtype=tf.int64)
    shapes = tf.cast(lengths, tf.int64)[:, None] * first + others
    return {field.name: padded, field.name + SHAPES: shapes}


def _of_batch(field: Field, parsed: Mapping[str, Any], singly: bool) -> dict[str, Any]:
    """A column of a parsed batch. With `singly`, `_of_sample` shapes a ragged one later."""
    import tensorflow as tf

    column, values = field.column, parsed[field.values]
    if column.form == "dense" and values.dtype == tf.string:
        return {field.name: _dense(values, column.dtype, column.dims)}
    if column.form == "ragged" and not singly:
        return _padded(field, values)
    if column.form != "ragged" or field.shapes is None:
        return {field.name: values}
    shapes = _dense(parsed[field.shapes], np.dtype(np.int64), (len(column.shape),))
    return {field.name: values, field.name + SHAPES: shapes}


def _of_sample(field: Field, sample: Mapping[str, Any]) -> Any:
    import tensorflow as tf

    column, values = field.column, sample[field.name]
    shape = [-1, *column.dims[1:]]
    if field.shapes is not None:
        shape = tf.unstack(sample[field.name + SHAPES])
    if values.dtype != tf.string:
        return tf.reshape(values, shape)
    return _numbers(tf.io.decode_raw(values, tf.uint8), column.dtype, shape)


def from_records(work: Work) -> Feed:
    import tensorflow as tf

    fields, groups, decode = fields_of(work), shards_of(work.data), decoder(work)
    if not fills_its_files(work.data):
        # Reading them in Python instead would make tf.data look slower than it is.
        raise CannotRun(
            "TFRecordDataset reads whole files, and the subset is a part of them. "
            "See its cell for tfrecord_single, or raise --samples"
        )
    singly = any(f.column.encoded or f.row_size is None for f in fields)

    def parse(*records: Any) -> dict[str, Any]:
        batch: dict[str, Any] = {}
        for shards, own in zip(groups, records, strict=True):
            wanted = {
                name: _feature(field.column, shards.lists[name])
                for field in fields
                for name in (field.values, field.shapes)
                if name is not None and name in shards.lists
            }
            batch |= tf.io.parse_example(own, wanted)
        return {n: v for field in fields for n, v in _of_batch(field, batch, singly).items()}

    def finish(sample: Mapping[str, Any]) -> dict[str, Any]:
        out = dict(sample)
        for field in fields:
            if field.column.encoded:
                out[field.name] = decode(sample[field.name])
            elif field.column.form == "ragged":
                out[field.name] = _of_sample(field, sample)
            if work.schema[field.name].form == "ragged":
                out[field.name + SHAPES] = tf.shape(out[field.name], tf.int64)
        return out

    buffer, calls = shuffle_buffer(work.data, _USUAL_BUFFER), parallel_calls(work)
    records = _records(work, groups).shuffle(buffer, work.seed).batch(work.batch_size)
    batches = records.map(traced(parse), calls)
    if singly:
        batches = batched(batches.unbatch().map(traced(finish), calls), work)
    images = ", tf.image" * any(field.column.encoded for field in fields)
    return Feed(batches, f"TFRecordDataset{images}", f"a buffer of {buffer:,} records")

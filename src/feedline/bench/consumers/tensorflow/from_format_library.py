"""tf.data over the format's own library, with one Python call for each batch or block."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.bench.consumers.base import SHAPES, CannotRun, Work, thread_count
from feedline.bench.consumers.collate import densify
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.bench.consumers.python import Pool
from feedline.bench.consumers.tensorflow.runtime import Feed, as_array, parallel_calls, traced


def _spec(name: str, dtype: np.dtype[Any], shape: Any) -> Any:
    import tensorflow as tf

    if dtype.kind not in "biufcO":
        raise CannotRun(f"tf.data cannot hold column {name!r}, which is {dtype}")
    return tf.TensorSpec([None, *shape], tf.string if dtype.hasobject else dtype)


def _signature(work: Work, plain: PlainReader) -> dict[str, Any]:
    specs = {}
    for name, column in work.schema.items():
        if column.kind == "nested" or (column.nullable and column.form == "object"):
            raise CannotRun(f"tf.data cannot hold column {name!r}, which is {column}")
        specs[name] = _spec(name, column.dtype, column.shape)
        if column.form == "ragged":
            specs[name + SHAPES] = _spec(name, np.dtype(np.int64), [len(column.shape)])
    if work.transform is None:
        return specs
    # Only running the transform shows what it makes.
    arrays = {name: as_array(values) for name, values in plain.batch([0], 0).items()}
    return {name: _spec(name, a.dtype, [None] * (a.ndim - 1)) for name, a in arrays.items()}


def from_library(work: Work) -> Feed:
    import tensorflow as tf

    plain = PlainReader(work)
    specs = _signature(work, plain)
    ragged = any(column.form == "ragged" for column in work.schema.values())
    # The traced functions outlive an epoch, so they look up the current one here.
    epoch, parts = 0, list[Any]()

    def begin(number: int) -> None:
        nonlocal epoch, parts
        epoch, parts = number, plain.parts(number)

    def arrays(batch: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(as_array(batch[name]) for name in specs)

    def named(*values: Any) -> dict[str, Any]:
        for value, spec in zip(values, specs.values(), strict=True):
            value.set_shape(spec.shape)
        return dict(zip(specs, values, strict=True))

    if not plain.by_sample and (ragged or not plain.by_column):
        # tf.data cannot cut batches from blocks that are padded unalike.
        pool = Pool(thread_count(work))

        def generate() -> Iterator[tuple[Any, ...]]:
            blocks = pool.map(functools.partial(plain.read, epoch=epoch), parts)
            return map(arrays, plain.batches(blocks))

        signature = tuple(specs.values())
        batches = tf.data.Dataset.from_generator(traced(generate), output_signature=signature)
        reader = f"{plain.reader} through from_generator"
        return Feed(batches.map(traced(named)), reader, plain.shuffle, begin, pool.close)

    def read_part(step: Any) -> tuple[Any, ...]:
        part = plain.read(parts[step], epoch)
        return arrays(part if plain.by_sample else plain.typed(densify(part.columns)))

    def read(step: Any) -> dict[str, Any]:
        return named(*tf.numpy_function(read_part, [step], [s.dtype for s in specs.values()]))

    loaded = tf.data.Dataset.range(plain.part_count).map(traced(read), parallel_calls(work))
    batches = loaded if plain.by_sample else loaded.rebatch(work.batch_size)
    return Feed(batches, f"{plain.reader} through numpy_function", plain.shuffle, begin)

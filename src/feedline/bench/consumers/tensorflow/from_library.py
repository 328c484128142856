"""tf.data over the format's own library, with one Python call for each batch or block."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.bench.consumers.base import SHAPES, CannotRun, Work
from feedline.bench.consumers.collate import densify
from feedline.bench.consumers.library_reader import PlainReader
from feedline.bench.consumers.python import Pool
from feedline.bench.consumers.tensorflow.reader_output import Feed, parallel_calls
from feedline.bench.consumers.tensorflow.runtime import as_array, traced
from feedline.core.worker_count import available_cores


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


class _Epoch:
    """The current epoch's order, for the traced functions, which outlive an epoch."""

    def __init__(self, plain: PlainReader, names: list[str]) -> None:
        self._plain, self._names = plain, names
        self._number = 0
        self._parts: list[Any] = []

    def begin(self, number: int) -> None:
        self._number, self._parts = number, self._plain.parts(number)

    def _arrays(self, batch: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(as_array(batch[name]) for name in self._names)

    def part(self, step: Any) -> tuple[Any, ...]:
        plain = self._plain
        part = plain.read(self._parts[step], self._number)
        return self._arrays(part if plain.by_sample else plain.typed(densify(part.columns)))

    def batches(self, pool: Pool) -> Iterator[tuple[Any, ...]]:
        blocks = pool.map(functools.partial(self._plain.read, epoch=self._number), self._parts)
        return map(self._arrays, self._plain.batches(blocks))


def from_library(work: Work) -> Feed:
    import tensorflow as tf

    plain = PlainReader(work)
    specs = _signature(work, plain)
    epoch = _Epoch(plain, list(specs))
    ragged = any(column.form == "ragged" for column in work.schema.values())

    def named(*values: Any) -> dict[str, Any]:
        for value, spec in zip(values, specs.values(), strict=True):
            value.set_shape(spec.shape)
        return dict(zip(specs, values, strict=True))

    if not plain.by_sample and (ragged or not plain.by_column):
        # tf.data cannot cut batches from blocks that are padded unalike.
        pool = Pool(available_cores() if work.workers is None else work.workers)
        batches = tf.data.Dataset.from_generator(
            traced(lambda: epoch.batches(pool)), output_signature=tuple(specs.values())
        )
        reader = f"{plain.reader} through from_generator"
        return Feed(batches.map(traced(named)), reader, plain.shuffle, epoch.begin, pool.close)

    def read(step: Any) -> dict[str, Any]:
        return named(*tf.numpy_function(epoch.part, [step], [s.dtype for s in specs.values()]))

    parts = tf.data.Dataset.range(plain.part_count).map(traced(read), parallel_calls(work))
    batches = parts if plain.by_sample else parts.rebatch(work.batch_size)
    return Feed(batches, f"{plain.reader} through numpy_function", plain.shuffle, epoch.begin)

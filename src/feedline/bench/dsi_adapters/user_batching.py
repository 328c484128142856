"""The framework consumers on a user's own converter, with the batching that the file defines:
its collate function, its TensorFlow signature and padding, and its DALI pipelines."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.bench.consumers.base import SHAPES, CannotRun, Consumer, TorchConsumer, Work
from feedline.bench.consumers.collate import stack
from feedline.bench.consumers.dali.to_tensorflow import as_tensor
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.bench.consumers.pytorch import PyTorch
from feedline.bench.consumers.tensorflow import runtime
from feedline.bench.consumers.tensorflow.tf_data import TensorFlow
from feedline.bench.dsi_adapters.dataset_source import FileSource, by_column, conformed, source_of
from feedline.bench.measure.verify import Mismatch
from feedline.core.errors import listing
from feedline.core.schema import Schema

Batch = Mapping[str, Any]


def _source(work: Work) -> FileSource:
    source, _ = source_of(work)
    if source is None:
        raise CannotRun("the data set's own batching does not fill missing values")
    return source


def _defined(work: Work, function: str) -> Any:
    """What one of the data set's optional functions returns. A transform changes the samples."""
    source = _source(work)
    with source.origin.running(function):
        found = getattr(source.reader, function, lambda: None)()
    return None if work.transform or work.timed_with_transform else found


def _ragged(schema: Schema) -> list[str]:
    return [name for name, column in schema.items() if column.form == "ragged"]


class _OwnBatches(Consumer):
    plain = False

    def _epoch_to_verify(self) -> Iterator[Batch]:
        """The user's code may pad with any value, and may change a dtype if no number changes."""
        schema = self.work.schema
        for batch in self.epoch(0):
            if not batch.keys() >= schema.keys():
                raise CannotRun(
                    f"its batches cannot be verified, without a part for each of {listing(schema)}"
                )
            out = {n: conformed(n, column, batch[n]) for n, column in schema.items()}
            for name in _ragged(schema):
                shapes = np.asarray(batch[name + SHAPES].cpu()).tolist()
                samples = [
                    {name: padded[tuple(map(slice, shape))]}
                    for padded, shape in zip(out[name], shapes, strict=True)
                ]
                out |= stack(samples, schema)
            yield out


def _collate(function: Callable[..., Any], schema: Schema, samples: Sequence[Any]) -> Batch:
    import torch

    shapes = {
        name + SHAPES: torch.tensor([np.shape(by_column(each, schema)[name]) for each in samples])
        for name in _ragged(schema)
    }
    batch = function(samples)
    # Lengths or masks may follow the columns.
    batch = batch[: len(schema)] if isinstance(batch, list | tuple) else batch
    return by_column(batch, schema, axis=1) | shapes


class OwnPyTorch(_OwnBatches, PyTorch):
    """A `DataLoader` over the user's data set, with its collate function if it has one."""

    def __init__(self, work: Work) -> None:
        from torch.utils.data import Subset

        super().__init__(work)
        self._own_collate = _defined(work, "get_collate_fn")
        if self._own_collate is not None:
            self.reader += ", get_collate_fn"
            samples = Subset(_source(work).reader, source_of(work)[1])
            collate = functools.partial(_collate, self._own_collate, work.schema)
            self._make_loader(samples, batch_sampler=self._keys, collate_fn=collate)

    def _batch_keys(self, epoch: int) -> list[Any]:
        if self._own_collate is None:
            return super()._batch_keys(epoch)
        return self._plain.batch_orders(epoch)


class OwnTensorFlow(_OwnBatches, TensorFlow):
    """tf.data over the user's data set, by its signature if that has a part for each column."""

    _batches: Any = None

    def __init__(self, work: Work) -> None:
        import tensorflow as tf

        super().__init__(work)
        schema, plain = work.schema, PlainReader(work)
        given = _defined(work, "get_tf_output_signature")
        alone = isinstance(given, tf.TensorSpec)
        if (specs := _parts([given] if alone else given, schema)) is None:
            return
        padding = _defined(work, "get_tf_pad_types")
        padding = _parts([padding] if alone and padding is not None else padding, schema)
        for name in _ragged(schema):
            specs[name + SHAPES] = tf.TensorSpec([len(schema[name].shape)], tf.int64)
            if padding is not None:
                padding[name + SHAPES] = [None]

        def read(index: Any) -> list[Any]:
            sample = plain.sample(int(index), 0)
            sample |= {name + SHAPES: list(sample[name].shape) for name in _ragged(schema)}
            return [tf.convert_to_tensor(_plain(sample[n]), s.dtype) for n, s in specs.items()]

        def load(index: Any) -> Batch:
            values = tf.py_function(read, [index], [spec.dtype for spec in specs.values()])
            pairs = zip(specs.items(), values, strict=True)
            return {name: tf.ensure_shape(value, spec.shape) for (name, spec), value in pairs}

        with tf.device("/CPU:0"):
            data = tf.data.Dataset.range(len(work.data)).shuffle(len(work.data), work.seed)
            data = data.map(runtime.traced(load), runtime.parallel_calls(work))
            size = work.batch_size
            data = data.batch(size) if padding is None else data.padded_batch(size, padding)
            self._batches = data.prefetch(tf.data.AUTOTUNE)
        self.reader, self.shuffle = f"{plain.reader}, get_tf_output_signature", "full"

    def epoch(self, number: int) -> Iterator[Batch]:
        if self._batches is None:
            return super().epoch(number)
        batches = iter(self._batches)
        return map(runtime.to_gpu, batches) if self.work.device == "gpu" else batches


def _parts(given: Any, schema: Schema) -> dict[str, Any] | None:
    """A signature or its padded shapes by column, if there is one part for each."""
    if isinstance(given, Mapping):
        return dict(given) if given.keys() == schema.keys() else None
    return dict(zip(schema, given, strict=True)) if given and len(given) == len(schema) else None


def _plain(value: Any) -> Any:
    """TensorFlow casts NumPy's arrays to a signature's dtype, and no tensors."""
    return value.numpy() if hasattr(value, "numpy") else value


class _OwnDali(_OwnBatches):
    """Each epoch has a new pipeline, since a reader runs on into the next epoch's samples."""

    extra = "dali"
    shuffle = "the pipeline's own"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._entry, self._arguments = _prepared(_source(work))
        self.reader = "get_available_pipelines"

    @classmethod
    def prepare(cls, work: Work) -> None:
        super().prepare(work)
        source = _source(work)
        _prepared(source)
        if len(work.data) < len(source):
            raise CannotRun("the data set's DALI pipeline reads all samples, and no subset")
        if work.transform or work.timed_with_transform:
            raise CannotRun("the data set's DALI pipeline runs no transform")
        if odd := [name for name, column in work.schema.items() if column.form != "dense"]:
            raise CannotRun(f"a DALI pipeline's text or padding cannot be verified: {listing(odd)}")

    def _pipeline(self) -> Any:
        work = self.work
        return self._entry["pipeline"](
            *self._arguments,
            work.device,
            batch_size=work.batch_size,
            num_threads=max(1, work.workers or 0),
            device_id=0 if work.device == "gpu" else None,
        )

    def _named(self, outputs: Sequence[Any]) -> Batch:
        schema, labels = self.work.schema, self._labels()
        if len(outputs) != len(schema):
            raise Mismatch(f"the pipeline has {len(outputs)} outputs for {listing(schema)}")
        batch = dict(zip(labels if set(labels) == set(schema) else schema, outputs, strict=True))
        # DALI's readers give a number as an array of one.
        return {
            n: v[:, 0] if v.shape[1:] == (1,) and not schema[n].shape else v
            for n, v in batch.items()
        }

    def _labels(self) -> list[str]:
        return list(self._entry.get("labels") or _source(self.work).original.key)


@functools.cache
def _prepared(source: FileSource) -> tuple[Mapping[str, Any], Sequence[Any]]:
    """The conversion's entry in `get_available_pipelines`, and its pipeline's arguments."""
    assert source.reading is not None
    name = source.reading.converter
    with source.origin.running("get_available_pipelines") as module:
        function = getattr(module, "get_available_pipelines", dict)
        pipelines = function(
            *[source.original.key] if inspect.signature(function).parameters else []
        )
    if name not in pipelines:
        raise CannotRun("get_available_pipelines has no pipeline for this converter")
    with source.origin.running(f"preparing the pipeline {name!r}"):
        entry = pipelines[name]
        return entry, entry["preparation"](source.original, source.reading.folder)


class OwnDaliPyTorch(_OwnDali, TorchConsumer):
    imports = ("torch", "nvidia.dali", "nvidia.dali.plugin.pytorch")

    def epoch(self, number: int) -> Iterator[Batch]:
        from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

        self._cuda_device(self.work)
        labels = self._labels()
        for (batch,) in DALIGenericIterator(
            self._pipeline(),
            labels,
            reader_name=f"reader{labels[0]}",
            last_batch_policy=LastBatchPolicy.PARTIAL,
        ):
            yield self._named([batch[label] for label in labels])


class OwnDaliTensorFlow(_OwnDali, runtime.TensorFlowConsumer):
    imports = ("tensorflow", "nvidia.dali")

    def epoch(self, number: int) -> Iterator[Batch]:
        pipeline, size = self._pipeline(), self.work.batch_size
        for left in range(len(self.work.data), 0, -size):
            tensors = [as_tensor(output) for output in pipeline.run()]
            yield self._named([t[:left] for t in tensors] if left < size else tensors)

"""Batches as TensorFlow tensors, and a loader as a `tf.data.Dataset`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from feedline.core.batch import Batch
from feedline.core.errors import UsageError, explain, unknown
from feedline.core.ragged import Ragged
from feedline.core.schema import Schema
from feedline.core.sparse import Sparse
from feedline.frameworks.convert import Converter, aligned


class ToTensorFlow(Converter):
    def __init__(self, device: str | None) -> None:
        self.device = device
        self.heavy = device is not None
        self.on_device = device is not None and not device.startswith("CPU")

    def tensor(self, array: NDArray[Any]) -> Any:
        # TensorFlow aborts the process on memory that is not aligned.
        if array.dtype.kind in "iuf" and aligned(array) is not None:
            tensor = tf.experimental.dlpack.from_dlpack(array.__dlpack__())
        else:
            with tf.device("CPU:0"):
                tensor = tf.convert_to_tensor(array)
        if self.device is None:
            return tensor
        with tf.device(self.device):
            return tf.identity(tensor)

    def sparse(self, values: Sparse) -> Any:
        places = np.ascontiguousarray(values.coordinates().T)
        tensor = tf.SparseTensor(
            self.tensor(places), self.tensor(values.values.values), values.shape
        )
        return tf.sparse.reorder(tensor)


def make(device: Any) -> ToTensorFlow:
    if device is not None:
        try:
            spec = tf.DeviceSpec.from_string(str(device).upper().replace("DEVICE", "device"))
        except ValueError as error:
            raise UsageError(f"TensorFlow knows no device {device!r}: {explain(error)}.") from None
        # TensorFlow would quietly use the CPU instead.
        present = [found.name.split(":", 1)[1] for found in tf.config.list_logical_devices()]
        device = f"{spec.device_type or str(device).upper()}:{spec.device_index or 0}"
        if device not in present:
            raise unknown("device", device, present)
    return ToTensorFlow(device)


Selection = str | Sequence[str] | None


def as_dataset(
    epoch: Callable[[], Iterable[Batch]],
    example: Batch,
    schema: Schema,
    steps: int | None,
    x: Selection,
    y: Selection,
    weighted: bool,
) -> Any:
    """Ragged columns are padded with zeros, because Keras takes no others."""
    converter = ToTensorFlow(None)

    def column(batch: Batch, name: str) -> Any:
        if name not in batch:
            raise unknown("column", name, batch)
        values = batch[name].padded() if isinstance(batch[name], Ragged) else batch[name]
        try:
            tensor = converter.stage(Batch({name: values}))[name]
            return tensor if isinstance(tensor, tf.SparseTensor) else tf.convert_to_tensor(tensor)
        except (TypeError, ValueError) as error:
            if isinstance(error, UsageError):
                raise
            raise UsageError(
                f"tf.data cannot hold column {name!r}. Name others with x=."
            ) from error

    def spec(batch: Batch, name: str) -> Any:
        tensor = column(batch, name)
        shape = [None, *tensor.shape[1:]]
        known = schema[name].shape if name in schema else ()
        # A batch transform may have padded a column that the schema calls ragged.
        if isinstance(batch[name], Ragged) or None in known:
            shape = [None, *known] if len(known) == len(shape) - 1 else [None] * len(shape)
        kind = tf.SparseTensorSpec if isinstance(tensor, tf.SparseTensor) else tf.TensorSpec
        return kind(shape, tensor.dtype)

    def arrange(batch: Batch, each: Callable[[Batch, str], Any], weights: Any) -> Any:
        def pick(names: str | Sequence[str]) -> Any:
            return (
                each(batch, names) if isinstance(names, str) else {n: each(batch, n) for n in names}
            )

        targets = [y] if isinstance(y, str) else y or ()
        inputs = pick([name for name in batch if name not in targets] if x is None else x)
        if y is None:
            return inputs
        return (inputs, pick(y), weights) if weighted else (inputs, pick(y))

    def generate() -> Iterator[Any]:
        for batch in epoch():
            yield arrange(batch, column, (batch.indices >= 0).astype(np.float32))

    dataset = tf.data.Dataset.from_generator(
        generate, output_signature=arrange(example, spec, tf.TensorSpec([None], tf.float32))
    )
    return (
        dataset if steps is None else dataset.apply(tf.data.experimental.assert_cardinality(steps))
    )

"""Tensors and readers for TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.compat.mlio.integ.numpy import as_numpy
from feedline.compat.mlio.reader import DataReader
from feedline.compat.mlio.tensors import CooTensor, Tensor
from feedline.core.errors import unknown

__all__ = ["make_tf_dataset", "to_tf"]


def to_tf(tensor: Tensor) -> Any:
    import tensorflow as tf

    if not isinstance(tensor, CooTensor):
        return tf.convert_to_tensor(as_numpy(tensor))
    places = np.stack([np.asarray(tensor.indices(axis)) for axis in range(len(tensor.shape))], 1)
    # Most of TensorFlow's operations take the order of the entries for granted.
    return tf.sparse.reorder(tf.SparseTensor(places, np.asarray(tensor.data), tensor.shape))


def make_tf_dataset(data_reader: DataReader, features: Sequence[str], dtypes: Sequence[Any]) -> Any:
    """Dicts of these features. Like the reader, it starts again only after `reset`."""
    import tensorflow as tf

    schema = data_reader.read_schema()
    known = {each.name: each for each in schema.attributes} if schema else {}
    specs = {}
    for name, dtype in zip(features, dtypes, strict=True):
        if schema and name not in known:
            raise unknown("feature", name, known)
        kind = tf.SparseTensorSpec if schema and known[name].sparse else tf.TensorSpec
        specs[name] = kind((None, *known[name].shape[1:]) if schema else None, dtype)

    def batches() -> Iterator[dict[str, Any]]:
        for example in data_reader:
            yield {name: tf.cast(to_tf(example[name]), spec.dtype) for name, spec in specs.items()}

    return tf.data.Dataset.from_generator(batches, output_signature=specs)

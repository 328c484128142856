"""What TensorFlow's consumers and readers share: starting it, tensors, and tf.data's options."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.bench.consumers.base import CannotRun, Consumer, Work
from feedline.bench.consumers.format_library_reader import is_numeric

GPU = "/GPU:0"


class TensorFlowConsumer(Consumer):
    """A consumer that delivers TensorFlow's tensors."""

    devices = ("cpu", "gpu")

    @classmethod
    def prepare(cls, work: Work) -> None:
        """Run TensorFlow's slow first operations, as the model does in a training job."""
        import tensorflow as tf

        if work.device == "gpu":
            if not (gpus := tf.config.list_physical_devices("GPU")):
                raise CannotRun("TensorFlow finds no GPU")
            for gpu in gpus:
                # Else it takes all memory, and DALI gets none. This fails once TensorFlow runs.
                with contextlib.suppress(RuntimeError, ValueError):
                    tf.config.experimental.set_memory_growth(gpu, True)
            to_gpu({"": tf.zeros(1)})
        list(tf.data.Dataset.range(1).map(traced(tf.identity)))
        super().prepare(work)

    def synchronize(self) -> None:
        if self.work.device == "gpu":
            import tensorflow as tf

            tf.test.experimental.sync_devices()


def traced(function: Callable[..., Any]) -> Any:
    """Wrap a function for tf.data without AutoGraph, which is slow and has nothing to rewrite."""
    import tensorflow as tf

    return tf.autograph.experimental.do_not_convert(lambda *given: function(*given))


def as_array(values: Any) -> Any:
    """A column of a batch, of any return type, for TensorFlow to convert."""
    if not isinstance(values, list):
        return np.asarray(values)
    # NumPy's own strings would lose their trailing zeros.
    return np.fromiter(values, object, len(values))


def tensors(batch: Mapping[str, Any]) -> dict[str, Any]:
    """A batch as CPU tensors. A column that no tensor can hold stays as it is."""
    import tensorflow as tf

    def tensor(values: Any) -> Any:
        if tf.is_tensor(values):
            return values
        array = as_array(values)
        fits = is_numeric(array) or all(isinstance(value, str | bytes) for value in array)
        return tf.convert_to_tensor(array) if fits else values

    with tf.device("/CPU:0"):
        return {name: tensor(values) for name, values in batch.items()}


def to_gpu(batch: Mapping[str, Any]) -> dict[str, Any]:
    import tensorflow as tf

    with tf.device(GPU):
        return {
            name: tf.identity(v) if tf.is_tensor(v) and v.dtype != tf.string else v
            for name, v in batch.items()
        }


@dataclass(frozen=True)
class Feed:
    """A tf.data dataset, traced once, and its hooks. `begin(epoch)` comes before each pass."""

    dataset: Any
    reader: str
    shuffle: str
    begin: Callable[[int], None] = lambda epoch: None
    close: Callable[[], None] = lambda: None


def parallel_calls(work: Work) -> int | None:
    import tensorflow as tf

    calls: int = tf.data.AUTOTUNE if work.workers is None else work.workers
    return calls or None


def batched(samples: Any, work: Work) -> Any:
    if any(column.form == "ragged" for column in work.schema.values()):
        return samples.padded_batch(work.batch_size)
    return samples.batch(work.batch_size)

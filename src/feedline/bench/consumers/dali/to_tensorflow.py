"""DALI's batches as TensorFlow tensors."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.bench.consumers.base import SHAPES, Work
from feedline.bench.consumers.dali.pipeline import Dali
from feedline.bench.consumers.tensorflow import runtime

_ALIGNMENT = 64


def as_tensor(batch: Any) -> Any:
    import tensorflow as tf
    from nvidia.dali.backend import TensorCPU

    tensor = batch.as_tensor()
    if isinstance(tensor, TensorCPU):
        array = np.asarray(tensor)
        # TensorFlow aborts the process on memory that is not aligned.
        if not array.size or array.dtype == bool or array.ctypes.data % _ALIGNMENT:
            with tf.device("/CPU:0"):
                return tf.convert_to_tensor(array.copy())
    return tf.experimental.dlpack.from_dlpack(tensor.__dlpack__())


class DaliTensorFlow(runtime.TensorFlowConsumer, Dali):
    imports = ("tensorflow", "nvidia.dali")

    def __init__(self, work: Work) -> None:
        plugin = importlib.util.find_spec("nvidia.dali_tf_plugin") is not None
        # The plug-in wants all outputs on one device.
        super().__init__(work, strings_on_device=plugin)
        self.reader += ", the TensorFlow plug-in" if plugin else ", DLPack"
        self._iterator = self._through_plugin() if plugin else None

    def _through_plugin(self) -> Any:
        import tensorflow as tf
        from nvidia.dali.plugin.tf import DALIDataset

        dtypes = {}
        for name, column in self.work.schema.items():
            dtypes[name] = tf.uint8 if column.form == "object" else tf.as_dtype(column.dtype)
            dtypes[name + SHAPES] = tf.int64
        on_gpu = self.work.device == "gpu"
        with tf.device(runtime.GPU if on_gpu else "/CPU:0"):
            dataset = DALIDataset(
                self._pipeline,
                output_dtypes=tuple(dtypes[name] for name in self._names),
                batch_size=self.work.batch_size,
                num_threads=self._threads,
                device_id=0 if on_gpu else None,
            )
            return iter(dataset)

    def _next(self) -> Mapping[str, Any]:
        if self._iterator is not None:
            return dict(zip(self._names, next(self._iterator), strict=True))
        return dict(zip(self._names, map(as_tensor, self._pipeline.run()), strict=True))

"""Keras's PyDataset, once called Sequence, over the format's own library."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from feedline.bench.consumers.python import Python
from feedline.bench.consumers.tensorflow import runtime


class TensorFlowSequence(runtime.TensorFlowConsumer, Python):
    """Iterating a PyDataset ignores its workers, so this uses a thread pool, as `fit` does."""

    imports = ("tensorflow", "keras")
    extra = "tensorflow"

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        from keras.utils import PyDataset

        plain, parts = self._plain, self._plain.parts(number)

        class Items(PyDataset):  # type: ignore[misc]
            """Batches, or blocks where batches would read a block many times."""

            def __len__(self) -> int:
                return len(parts)

            def __getitem__(self, index: int) -> Any:
                item = plain.read(parts[index], number)
                return runtime.tensors(item) if plain.by_sample else item

        dataset = Items(workers=self.work.workers or 0)
        batches = self._pool.map(dataset.__getitem__, range(len(dataset)))
        if not plain.by_sample:
            batches = map(runtime.tensors, plain.batches(batches))
        return map(runtime.to_gpu, batches) if self.work.device == "gpu" else batches

"""Keras's PyDataset, once called Sequence, over the format's own library."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from feedline.bench.consumers.base import Consumer, Work
from feedline.bench.consumers.library_reader import PlainReader
from feedline.bench.consumers.python import Pool
from feedline.bench.consumers.tensorflow import runtime


def _dataset(plain: PlainReader, epoch: int, workers: int) -> Any:
    """Its items are batches, or blocks where a batch would read a block again and again."""
    from keras.utils import PyDataset

    parts = plain.parts(epoch)

    class Items(PyDataset):  # type: ignore[misc]
        def __len__(self) -> int:
            return len(parts)

        def __getitem__(self, index: int) -> Any:
            item = plain.read(parts[index], epoch)
            return runtime.tensors(item) if plain.by_sample else item

    return Items(workers=workers)


class TensorFlowSequence(Consumer):
    imports = ("tensorflow", "keras")
    extra = "tensorflow"
    return_types = ("python", "pytorch", "tensorflow")
    devices = ("cpu", "gpu")
    reads_urls = True

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        if work.device == "gpu":
            runtime.require_gpu()
        self._plain = PlainReader(work)
        # Iterating a PyDataset ignores its workers. Only `fit` gives it a pool like this one.
        self._pool = Pool(work.workers)
        self.reader, self.shuffle = self._plain.reader, self._plain.shuffle

    @classmethod
    def prepare(cls, work: Work) -> None:
        runtime.start(work.device)

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [cores, 0, 2 * cores]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        dataset = _dataset(self._plain, number, self.work.workers or 0)
        batches = self._pool.map(dataset.__getitem__, range(len(dataset)))
        if not self._plain.by_sample:
            batches = map(runtime.tensors, self._plain.batches(batches))
        return map(runtime.to_gpu, batches) if self.work.device == "gpu" else batches

    def synchronize(self) -> None:
        runtime.synchronize(self.work.device)

    def close(self) -> None:
        self._pool.close()

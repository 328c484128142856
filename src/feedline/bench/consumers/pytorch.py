"""torch's DataLoader, with persistent worker processes, over the format's own library."""

from __future__ import annotations

import functools
import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import cloudpickle

from feedline.bench.consumers.base import TorchConsumer, Work
from feedline.bench.consumers.collate import stack
from feedline.bench.consumers.format_library_reader import PlainReader, is_numeric, torch_tensor
from feedline.bench.preloaded_modules import COMMON_IMPORTS
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.stores.remote.settings import LIBRARIES


def _tensors(batch: Any) -> dict[str, Any]:
    return {
        name: torch_tensor(value) if is_numeric(value) else value for name, value in batch.items()
    }


def _collate(schema: Schema, samples: Sequence[Sample]) -> dict[str, Any]:
    from torch.utils.data import default_collate

    # torch's own collation stacks large samples straight into shared memory.
    large = [n for n, c in schema.items() if c.nbytes >= 4096 and c.dtype.kind in "biuf"]
    rest = stack([{n: v for n, v in s.items() if n not in large} for s in samples], schema)
    return _tensors(rest) | {n: default_collate([_tensors(s)[n] for s in samples]) for n in large}


def _remade(make: Callable[..., Any], arguments: bytes) -> Any:
    return make(*cloudpickle.loads(arguments))


class _Samples:
    def __init__(self, plain: PlainReader) -> None:
        self._plain = plain

    def __reduce__(self) -> Any:  # A transform may be a lambda.
        return _remade, (_Samples, cloudpickle.dumps([self._plain]))

    def __getitem__(self, key: tuple[int, int]) -> Sample:
        return self._plain.sample(*key)


def _block_batches(plain: PlainReader, workers: int) -> Any:
    from torch.utils.data import IterableDataset, get_worker_info

    class Batches(IterableDataset[Any]):
        """Each worker takes its share of the blocks. It counts epochs in its own copy."""

        epoch = -1

        def __reduce__(self) -> Any:
            return _remade, (_block_batches, cloudpickle.dumps([plain, workers]))

        def __iter__(self) -> Iterator[Any]:
            self.epoch += 1
            worker = get_worker_info()
            blocks = plain.order(self.epoch)[worker.id if worker else 0 :: max(1, workers)]
            return plain.batches(plain.block(block, self.epoch) for block in blocks)

    return Batches()


class PyTorch(TorchConsumer):
    imports = ("torch",)
    extra = "torch"
    return_types = ("python", "pytorch")
    reads_urls = True
    plain = True

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._device = self._cuda_device(work)
        self._plain = plain = PlainReader(work)
        self.reader, self.shuffle = plain.reader, plain.shuffle
        self._keys: list[Any] = []
        """The batch sampler. It is refilled for each epoch, while the workers stay."""
        if plain.by_sample:
            collate = functools.partial(_collate, {} if work.transform else plain.schema)
            self._make_loader(_Samples(plain), batch_sampler=self._keys, collate_fn=collate)
        else:
            batches = _block_batches(plain, work.workers or 0)
            self._make_loader(batches, batch_size=None, collate_fn=_tensors)

    def _make_loader(self, dataset: Any, **options: Any) -> None:
        from torch.utils.data import DataLoader

        workers, pin = self.work.workers or 0, self._device is not None
        if workers:
            # Clients of object stores hang, or return wrong bytes, after a fork.
            start = "forkserver" if self.work.remote else "fork"
            options |= {"persistent_workers": True, "multiprocessing_context": start}
        self._loader = DataLoader(dataset, num_workers=workers, pin_memory=pin, **options)

    @classmethod
    def prepare(cls, work: Work) -> None:
        # Asking for more workers than cores is part of tuning.
        warnings.filterwarnings("ignore", "This DataLoader will create")
        if work.remote and work.workers:
            # The server does the workers' imports now, outside the clock, and reads nothing.
            context = multiprocessing.get_context("forkserver")
            loaded = [name for name in (*COMMON_IMPORTS, *LIBRARIES) if name in sys.modules]
            context.set_forkserver_preload(["torch", __name__, *loaded])
            first = context.Process(target=int)
            first.start()
            first.join()

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [cores, 0, 2 * cores]

    def _batch_keys(self, epoch: int) -> list[Any]:
        return [[(index, epoch) for index in batch] for batch in self._plain.batch_orders(epoch)]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        if self._plain.by_sample:
            self._keys[:] = self._batch_keys(number)
        for batch in self._loader:
            yield batch if self._device is None else _to_device(batch, self._device)

    def close(self) -> None:
        del self._loader


def _to_device(batch: Mapping[str, Any], device: Any) -> dict[str, Any]:
    return {n: v.to(device, non_blocking=True) if hasattr(v, "to") else v for n, v in batch.items()}

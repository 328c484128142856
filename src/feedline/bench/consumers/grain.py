"""Grain, over the format's own library."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from feedline.bench.consumers.base import Consumer, Work, thread_count
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.core.rows_by_column import Rows

_MOST_EPOCHS = 1 << 24
_SHARED_BYTES = 256 << 10
"""Smaller arrays go through the workers' pipe, which costs less than shared memory for each."""


class _Parts:
    """Grain's source: each epoch's batches or blocks, one epoch after the other."""

    def __init__(self, plain: PlainReader) -> None:
        self._plain = plain
        self._known: tuple[int, list[Any]] = (-1, [])

    def __len__(self) -> int:
        return self._plain.part_count * _MOST_EPOCHS

    def __getitem__(self, index: int) -> Any:
        epoch, step = divmod(index, self._plain.part_count)
        known = self._known
        if known[0] != epoch:
            known = self._known = epoch, self._plain.parts(epoch)
        part = self._plain.read(known[1][step], epoch)
        # Grain finds the arrays for shared memory in dicts and tuples only.
        return (part.columns, part.size) if isinstance(part, Rows) else part


class Grain(Consumer):
    """Grain's loader. `workers` counts processes. With None, one thread for each core reads."""

    imports = ("grain",)
    extra = "peers"
    reads_urls = True
    plain = True

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._plain = PlainReader(work)
        way = "threads" if work.workers is None else "processes" if work.workers else "one thread"
        self.reader, self.shuffle = f"{self._plain.reader} in {way}", self._plain.shuffle
        self._iterator: Any = None
        self._position = -1

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [None, cores, 0]

    def _start(self, first: int) -> Any:
        import grain

        parts, workers = grain.MapDataset.source(_Parts(self._plain)), self.work.workers
        if not workers:
            threads = thread_count(self.work)
            own = parts[first : first + self._plain.part_count]
            return iter(own.to_iter_dataset(grain.ReadOptions(threads, 2 * threads)))
        # Processes take seconds to start, so they stay and run on into the next epoch.
        endless = parts[first:].to_iter_dataset(grain.ReadOptions(0, 0))
        options = grain.experimental.DatasetOptions(min_shm_size=_SHARED_BYTES)
        endless = grain.experimental.WithOptionsIterDataset(endless, options)
        return iter(endless.mp_prefetch(grain.MultiprocessingOptions(workers, 2)))

    def _parts(self, number: int) -> Iterator[Any]:
        count = self._plain.part_count
        if not self.work.workers or self._position != number * count:
            self.close()
            self._iterator, self._position = self._start(number * count), number * count
        for part in itertools.islice(self._iterator, count):
            self._position += 1
            yield Rows(*part) if self._plain.by_column else part

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        parts = self._parts(number)
        return parts if self._plain.by_sample else self._plain.batches(parts)

    def close(self) -> None:
        if self._iterator is not None:
            self._iterator.close()
        self._iterator, self._position = None, -1

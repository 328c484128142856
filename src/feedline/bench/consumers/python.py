"""No framework: a thread pool over the format's own library."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from feedline.bench.consumers.base import Consumer, Work
from feedline.bench.consumers.format_library_reader import PlainReader


class Pool:
    """An ordered `map` on threads with bounded look-ahead, or without workers a plain one."""

    def __init__(self, workers: int | None) -> None:
        self._ahead = 2 * (workers or 0)
        self._threads = ThreadPoolExecutor(workers) if workers else None

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        if self._threads is None:
            yield from map(function, items)
            return
        pending: collections.deque[Future[Any]] = collections.deque()
        for item in items:
            pending.append(self._threads.submit(function, item))
            if len(pending) > self._ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)


class Python(Consumer):
    return_types = ("python", "pytorch", "tensorflow")
    reads_urls = True
    plain = True

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._plain = PlainReader(work)
        self._pool = Pool(work.workers)
        self.reader, self.shuffle = self._plain.reader, self._plain.shuffle

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [cores, 0, 2 * cores]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        plain = self._plain
        parts = self._pool.map(functools.partial(plain.read, epoch=number), plain.parts(number))
        return map(plain.typed, parts if plain.by_sample else plain.batches(parts))

    def close(self) -> None:
        self._pool.close()

"""What a row of the comparison is."""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from feedline.core.worker_count import available_cores

CORES = available_cores()
Batches = Iterable[Mapping[str, Any]]
"""Each loop over these is an epoch. An iterator serves one, and is made anew for the next."""


@dataclass(frozen=True)
class Epochs:
    """For a contender that keeps something from one epoch to the next."""

    epoch: Callable[[], Iterable[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.epoch())


@dataclass(frozen=True)
class Peer:
    """`batches(path, setting)` is tried with each of `settings`, and the best one counts."""

    name: str
    batches: Callable[[Any, Any], Batches]
    settings: Sequence[Any]
    imports: Sequence[str] = ()


@dataclass(frozen=True)
class Row:
    """`loader(place, workers=)` is Feedline's side. `ceiling` only reads and decodes the data."""

    name: str
    work: str
    data: Callable[[], Path]
    loader: Callable[..., Batches]
    peers: Sequence[Peer]
    check: Callable[[Batches, Batches], int]
    """Raises unless our batches hold what a peer's do, and counts the samples."""
    must_reach: float
    goal: float
    ceiling: Callable[[Any], object] | None = None
    ceiling_counts: bool = False
    """Whether the ceiling uses libraries alone, so that 90% of it is as good as the goal."""
    imports: Sequence[str] = ()
    fixed: Row | None = field(default=None, repr=False)
    """The same row without random draws, whose outputs are compared in its place."""
    serve: Callable[[Path], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    """From the data to the place where it is read: the path itself, or a `Remote`."""
    cold: bool = False
    """Whether it also has rounds with a cold cache."""
    measure: str = "seconds"
    """The field of `Timing` that the ratio is of."""

    def placed(self) -> contextlib.AbstractContextManager[Any]:
        return self.serve(self.data())


def _loader(opening: Mapping[str, Any], place: Any, **options: Any) -> Batches:
    import feedline as fl

    if not isinstance(place, Path):
        place, opening = place.url, {**opening, "storage_options": place.options}
    return fl.Loader(fl.open(place, **opening), **options)


def feedline(batch_size: int, opening: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """A row's `loader`, from the arguments of `fl.Loader` and of `fl.open`."""
    return partial(_loader, opening or {}, batch_size=batch_size, **options)


def random_batches(count: int, size: int) -> list[Any]:
    order = np.random.default_rng().permutation(count)
    return [order[start : start + size] for start in range(0, count, size)]


def in_order(function: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    """`map` on so many threads, a little ahead of its taker. With 0, in the taker's thread."""
    if not threads:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Any] = deque()
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > threads + 1:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def on_all_cores(function: Callable[[Any], object], items: Sequence[Any]) -> None:
    """Each thread takes a share of the items, with no hand-over between them."""

    def work(first: int) -> None:
        for item in items[first::CORES]:
            function(item)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(work, range(CORES)))


def read_only(path: Path) -> None:
    """The file's bytes in order. Each thread reads into one buffer, which stays in its cache."""
    buffers, step = threading.local(), 256 << 10

    def read(offset: int) -> None:
        if not hasattr(buffers, "own"):
            buffers.own = bytearray(step)
        os.preadv(file.fileno(), [buffers.own], offset)

    with path.open("rb") as file:
        on_all_cores(read, range(0, path.stat().st_size, step))


def torch_loader(dataset: Any, batch_size: int, workers: int, **options: Any) -> Any:
    """Shuffled by default, with workers that last."""
    from torch.utils.data import DataLoader

    if workers:
        options |= {"multiprocessing_context": "fork", "persistent_workers": True}
    return DataLoader(dataset, batch_size, num_workers=workers, **{"shuffle": True} | options)

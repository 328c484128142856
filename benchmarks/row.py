"""What a row of the comparison is."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import feedline as fl
from feedline.core.workers import available_cores

CORES = available_cores()
Batches = Iterable[Mapping[str, Any]]


@dataclass(frozen=True)
class Peer:
    """`batches(path, setting)` is tried with each of `settings`, and the best one counts."""

    name: str
    batches: Callable[[Any, Any], Batches]
    settings: Sequence[Any]
    imports: Sequence[str] = ()


@dataclass(frozen=True)
class Row:
    """`loader` holds the arguments of `fl.Loader`. `ceiling` only reads and decodes the data."""

    number: int
    work: str
    data: Callable[[], Path]
    loader: Mapping[str, Any]
    peers: Sequence[Peer]
    ceiling: Callable[[Any], object]
    must_reach: float
    goal: float
    open_options: Mapping[str, Any] = field(default_factory=dict)
    imports: Sequence[str] = ()
    """What Feedline would import on first use. No import is timed, ours or a peer's."""
    check: Callable[[Batches, Batches], int] | None = None
    """Compares our batches with a peer's, where digests cannot, and counts the samples."""
    serve: Callable[[Path], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    """From the data to the place where it is read: the path itself, or a `Remote`."""
    cold: Callable[[], Path] | None = None
    """The data for rounds with a cold cache, if the row has them."""
    usual: Peer | None = None
    """The peer as most people write it, where that is far slower. No target is judged by it."""

    def placed(self) -> contextlib.AbstractContextManager[Any]:
        return self.serve(self.data())

    def open(self, place: Any) -> fl.Dataset:
        if isinstance(place, Path):
            return fl.open(place, **self.open_options)
        return fl.open(place.url, storage_options=place.options, **self.open_options)

    def ours(self, place: Any, workers: int | None = None) -> Batches:
        return fl.Loader(self.open(place), workers=workers, **self.loader)


def on_all_cores(function: Callable[[Any], object], items: Sequence[Any]) -> None:
    """Each thread takes a share of the items, with no hand-over between them."""
    from concurrent.futures import ThreadPoolExecutor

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


def torch_loader(dataset: Any, batch_size: int, workers: int, shuffle: bool, **options: Any) -> Any:
    from torch.utils.data import DataLoader

    context = "fork" if workers else None
    return DataLoader(
        dataset,
        batch_size,
        shuffle,
        num_workers=workers,
        multiprocessing_context=context,
        **options,
    )


TORCH_WORKERS = (0, CORES, 2 * CORES)

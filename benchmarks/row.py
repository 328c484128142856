"""What a row of the comparison is."""

from __future__ import annotations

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
    batches: Callable[[Path, Any], Batches]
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
    ceiling: Callable[[Path], object]
    must_reach: float
    goal: float
    open_options: Mapping[str, Any] = field(default_factory=dict)
    imports: Sequence[str] = ()
    """What Feedline would import on first use. No import is timed, ours or a peer's."""
    check: Callable[[Batches, Batches], int] | None = None
    """Compares our batches with a peer's, where digests cannot, and counts the samples."""

    def ours(self, path: Path, workers: int | None = None) -> Batches:
        return fl.Loader(fl.open(path, **self.open_options), workers=workers, **self.loader)


def on_all_cores(function: Callable[[Any], object], items: Sequence[Any]) -> None:
    """Each thread takes a share of the items, with no hand-over between them."""
    from concurrent.futures import ThreadPoolExecutor

    def work(first: int) -> None:
        for item in items[first::CORES]:
            function(item)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(work, range(CORES)))


def torch_loader(dataset: Any, batch_size: int, workers: int, shuffle: bool) -> Any:
    from torch.utils.data import DataLoader

    context = "fork" if workers else None
    return DataLoader(
        dataset, batch_size, shuffle, num_workers=workers, multiprocessing_context=context
    )


TORCH_WORKERS = (0, CORES, 2 * CORES)

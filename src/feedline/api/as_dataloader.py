"""The parts of torch's DataLoader that trainers reach for."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from feedline.core.errors import UsageError


class NotADatasetError(UsageError, TypeError):
    """A Loader was indexed."""


class AsDataLoader(ABC):
    """What Lightning, Accelerate and transformers look for. It is not meant for users."""

    data: Any
    prefetch_factor = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def set_epoch(self, epoch: int) -> None: ...

    def _trainer_sets_epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    @abstractmethod
    def _loop(self, skip: int = 0) -> Iterator[Any]:
        """The next loop, from its step `skip` on."""

    @property
    def sampler(self) -> Steps:
        return Steps(self)

    batch_sampler = sampler

    @property
    def dataset(self) -> Batches:
        return Batches(self)

    @staticmethod
    def collate_fn(batch: Any) -> Any:
        return batch


class Steps:
    """A Loader's `sampler` and `batch_sampler`. It stands for each step by the step's number."""

    def __init__(self, loader: AsDataLoader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        """Lightning calls this, and gives a loader no state when it resumes at an epoch's end."""
        self._loader._trainer_sets_epoch(epoch)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        return ([step] for step in itertools.count())


class Batches:
    """A Loader's `dataset`: a DataLoader that asks it for `Steps` gets the Loader's batches.

    That is how Accelerate's `skip_first_batches` works, and the skipped batches are never read.
    """

    def __init__(self, loader: AsDataLoader) -> None:
        self._loader, self._data = loader, loader.data
        self._loop: Iterator[Any] = iter(())
        self._next: int | None = None

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, position: int) -> Any:
        return self._data[position]

    def __getitems__(self, steps: Sequence[int]) -> Any:
        if len(steps) != 1:
            raise UsageError("loader.dataset serves trainers. For a DataLoader, use loader.data.")
        if steps[0] != self._next:
            self._loop = self._loader._loop(skip=steps[0])
        self._next = steps[0] + 1
        return next(self._loop)  # At the loop's end, StopIteration ends the DataLoader's too.

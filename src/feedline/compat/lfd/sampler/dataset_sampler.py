"""LFD's dataset samplers, on those of `feedline.vision`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.compat.lfd._checks import checking, require
from feedline.compat.lfd._draws import seed_of
from feedline.compat.lfd.dataset.dataset import outlines
from feedline.compat.lfd.dataset.sample import is_negative
from feedline.core.arguments import integer
from feedline.core.ragged import Indices
from feedline.vision.crops import share
from feedline.vision.samplers import AspectSampler, NegativeSampler, RandomSampler


class BaseDatasetSampler:
    """Subclass this. Each iteration yields one epoch, as a list of indexes for each batch."""

    def __iter__(self) -> Iterator[list[int]]:
        raise NotImplementedError(f"{type(self).__name__} needs __iter__().")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} needs __len__().")

    def get_batch_size(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} needs get_batch_size().")


class Seeded(BaseDatasetSampler):
    _order: Callable[[int, int, int], list[Indices]]
    """From the batch size, seed and epoch to each batch's places in `get_indexes()`."""

    def __init__(self, dataset: Any, batch_size: int, seed: int | None) -> None:
        require(
            hasattr(dataset, "get_indexes"),
            f"dataset must be a Dataset, not a {type(dataset).__name__}.",
        )
        self._indexes = np.array(dataset.get_indexes())
        with checking(self):
            self._batch_size = integer("batch_size", batch_size, 1)
            self._seed, self._has_seed = seed_of(seed), seed is not None
        require(
            batch_size <= len(self._indexes),
            f"batch_size is {batch_size}, and the data set has only {len(self._indexes)} samples.",
        )
        self._epoch = 0

    def _inherit(self, seed: int) -> None:
        """Take the DataLoader's seed, unless this sampler was given its own."""
        self._seed = self._seed if self._has_seed else seed

    @functools.cached_property
    def _length(self) -> int:
        return len(self._order(self._batch_size, 0, 0))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[list[int]]:
        self._epoch += 1
        batches = self._order(self._batch_size, self._seed, self._epoch - 1)
        return (self._indexes[batch].tolist() for batch in batches)

    def get_batch_size(self) -> int:
        return self._batch_size


class RandomDatasetSampler(Seeded):
    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = True,
        ignore_last: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(dataset, batch_size, seed)
        self._order = functools.partial(RandomSampler(shuffle, ignore_last), self._indexes)


class COCORandomDatasetSampler(Seeded):
    """Batches of only tall images or only others, by `original_height` and `original_width`."""

    def __init__(
        self, dataset: Any, batch_size: int = 1, shuffle: bool = True, seed: int | None = None
    ) -> None:
        super().__init__(dataset, batch_size, seed)
        sides = [(s.get("original_width"), s.get("original_height")) for s in outlines(dataset)]
        require(
            not any(None in pair for pair in sides),
            "COCORandomDatasetSampler needs original_height and original_width in every sample.",
        )
        tall = np.less(*np.transpose(np.array(sides)))
        self._order = functools.partial(AspectSampler(shuffle)._batches, tall)


class RandomWithNegDatasetSampler(Seeded):
    """Each positive sample once. Every batch ends with `neg_ratio` of its size in negatives."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        neg_ratio: float = 0.1,
        shuffle: bool = True,
        ignore_last: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(dataset, batch_size, seed)
        negative = np.fromiter(map(is_negative, outlines(dataset)), bool)
        require(not negative.all(), "No sample has a box. Use RandomDatasetSampler.")
        with checking(self):
            share("neg_ratio", neg_ratio)
        sampler = NegativeSampler(neg_ratio, shuffle, ignore_last)
        self._order = functools.partial(sampler._batches, negative)

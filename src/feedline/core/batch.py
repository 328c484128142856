"""Several samples, by column."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.arrow_strings import Texts
from feedline.core.ragged import Indices
from feedline.core.rows import Rows

_LEAST_TEXTS = 256
"""So many become Python objects in one call, however small the batches are."""


class Batch(dict[str, Any]):
    """A dict of columns. It belongs to whoever receives it and is never overwritten.

    The constructor is dict's own, because frameworks rebuild mappings by calling their type.
    A batch that was rebuilt so knows its size, but has -1 for every index.
    """

    _indices: Indices | None = None
    padding: int = 0
    """How many trailing samples are filler: zeros or empty, with index -1."""

    @property
    def indices(self) -> Indices:
        """Each sample's position in the data set."""
        return np.full(self.size, -1, np.int64) if self._indices is None else self._indices

    @property
    def size(self) -> int:
        """The number of samples, filler included."""
        if self._indices is not None:
            return len(self._indices)
        return len(next(iter(self.values()), ()))

    def copy(self) -> Batch:
        return with_columns(self, self)


def make_batch(columns: Any, indices: Indices, padding: int = 0) -> Batch:
    batch = Batch(columns)
    batch._indices = indices
    if padding:
        batch.padding = padding
    return batch


def with_columns(batch: Batch, columns: Mapping[str, Any]) -> Batch:
    """Other columns for the same samples."""
    return make_batch(columns, batch.indices, batch.padding)


@dataclass(frozen=True)
class BatchViews:
    """`steps` batches as views of the columns. They do not overlap, so each is its taker's alone.

    Each is made when it is asked for. That holds the GIL in any thread, and this way a batch's
    objects reuse the memory of the one before, and the garbage collector is not woken.
    """

    columns: dict[str, Any]
    indices: Indices
    steps: int

    def __iter__(self) -> Iterator[Batch]:
        if self.steps == 1:
            yield make_batch(Rows(self.columns, len(self.indices)).finished().columns, self.indices)
            return
        size = len(self.indices) // self.steps
        pieces = [_views(values, size) for values in self.columns.values()]
        pairs = map(zip, itertools.repeat(list(self.columns)), zip(*pieces, strict=True))
        for indices in self.indices.reshape(self.steps, size):
            batch = Batch(next(pairs, ()))
            batch._indices = indices
            yield batch


def _views(values: Any, size: int) -> Iterable[Any]:
    if type(values) is np.ndarray:  # Iterating an array makes views twice as fast as slicing it.
        return values.reshape(len(values) // size, size, *values.shape[1:])
    if not isinstance(values, Texts):
        return (values[start : start + size] for start in range(0, len(values), size))
    if values.words.shared:
        return map(values.words.objects.take, values.codes.reshape(-1, size))
    step = size * -(-_LEAST_TEXTS // size)
    runs = (np.asarray(values[start : start + step]) for start in range(0, len(values), step))
    return itertools.chain.from_iterable(run.reshape(-1, size) for run in runs)

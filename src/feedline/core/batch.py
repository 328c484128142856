"""Several samples, by column."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.ragged import Indices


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
class Split:
    """`steps` batches as views of the columns. They do not overlap, so each is its taker's alone.

    Each is made when it is asked for. That holds the GIL in any thread, and this way a batch's
    objects reuse the memory of the one before, and the garbage collector is not woken.
    """

    columns: Mapping[str, Any]
    indices: Indices
    steps: int

    def __iter__(self) -> Iterator[Batch]:
        if self.steps == 1:
            yield make_batch(self.columns, self.indices)
            return
        count = len(self.indices)
        size = count // self.steps
        pieces = [
            # Iterating an array makes views twice as fast as slicing it.
            values.reshape(self.steps, size, *values.shape[1:])
            if type(values) is np.ndarray
            else [values[start : start + size] for start in range(0, count, size)]
            for values in self.columns.values()
        ]
        pairs = map(zip, itertools.repeat(list(self.columns)), zip(*pieces, strict=True))
        for indices in self.indices.reshape(self.steps, size):
            batch = Batch(next(pairs, ()))
            batch._indices = indices
            yield batch

"""Several samples, by column."""

from __future__ import annotations

from collections.abc import Mapping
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

"""Samples of one shape that are mostly zeros."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.ragged import Indices, Ragged


class Sparse:
    """For each sample, `keys` (row-major offsets into `sample_shape`) and their `values`."""

    def __init__(self, keys: Ragged, values: Ragged, sample_shape: tuple[int, ...]) -> None:
        if not np.array_equal(keys.shapes, values.shapes):
            raise ValueError("a sparse sample needs one value for each key")
        self.keys = keys
        self.values = values
        self.sample_shape = sample_shape

    @classmethod
    def from_scipy(cls, matrix: Any) -> Sparse:
        """One sample for each row. A one-dimensional array is one sample."""
        rows = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
        counts = np.diff(rows.indptr)[:, None]
        keys = Ragged(rows.indices.astype(np.int64), counts)
        return cls(keys, Ragged(rows.data, counts), (int(rows.shape[1]),))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.sample_shape)

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Any) -> Sparse:
        """The chosen samples. One position gives a Sparse of one sample."""
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return Sparse(self.keys[rows], self.values[rows], self.sample_shape)

    def coordinates(self) -> Indices:
        """The place of every value: one row for each axis of `shape`."""
        samples = np.repeat(np.arange(len(self)), self.keys.shapes[:, 0])
        return np.stack([samples, *np.unravel_index(self.keys.values, self.sample_shape)])

    def to_dense(self) -> NDArray[Any]:
        out = np.zeros(self.shape, self.dtype)
        np.add.at(out, tuple(self.coordinates()), self.values.values)
        return out

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` with one flattened sample in each row."""
        import scipy.sparse

        parts = (self.values.values, self.keys.values, self.keys.offsets)
        return scipy.sparse.csr_array(parts, shape=(len(self), math.prod(self.sample_shape)))

    def __repr__(self) -> str:
        return f"Sparse({self.shape}, {self.dtype}, {len(self.values.values)} values)"

"""Sparse tensors and SciPy's matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.compat.mlio.tensors import CooTensor
from feedline.core.errors import UsageError

__all__ = ["to_coo_matrix", "to_tensor"]


def to_coo_matrix(tensor: CooTensor) -> Any:
    """A tensor of one axis becomes one row."""
    from scipy.sparse import coo_matrix

    if not isinstance(tensor, CooTensor) or len(tensor.shape) not in (1, 2):
        raise UsageError(f"{tensor!r} is no sparse tensor of one or two axes.")
    columns = np.asarray(tensor.indices(-1))
    rows = np.asarray(tensor.indices(0)) if len(tensor.shape) == 2 else np.zeros_like(columns)
    return coo_matrix(
        (np.asarray(tensor.data), (rows, columns)), (1, *tensor.shape)[-2:], copy=True
    )


def to_tensor(mtx: Any) -> CooTensor:
    entries = mtx.tocoo()
    return CooTensor(entries.shape, entries.data, entries.coords)

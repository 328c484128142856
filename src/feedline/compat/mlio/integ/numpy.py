"""Dense tensors and NumPy arrays. `as_` shares memory, and `to_` copies."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.compat.mlio.tensors import DenseTensor, Tensor, data_type_of
from feedline.core.errors import UsageError

__all__ = ["as_numpy", "as_tensor", "to_numpy", "to_tensor"]


def as_numpy(tensor: Tensor) -> NDArray[Any]:
    if not isinstance(tensor, DenseTensor):
        raise UsageError(f"{tensor!r} is no dense tensor. For a sparse one, use to_coo_matrix.")
    return np.asarray(tensor)


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return as_numpy(tensor).copy()


def as_tensor(arr: NDArray[Any]) -> DenseTensor:
    data_type_of(arr.dtype)
    if any(step < 0 or step % arr.itemsize for step in arr.strides):
        raise UsageError("A tensor cannot have this array's strides. Use to_tensor.")
    return arr.view(DenseTensor)


def to_tensor(arr: NDArray[Any]) -> DenseTensor:
    return DenseTensor(np.shape(arr), arr)

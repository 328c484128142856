"""Dense tensors as torch's."""

from __future__ import annotations

from typing import Any

from feedline.compat.mlio.integ.dlpack import as_dlpack
from feedline.compat.mlio.tensors import Tensor

__all__ = ["as_torch"]


def as_torch(tensor: Tensor) -> Any:
    """It shares the tensor's memory."""
    from torch.utils.dlpack import from_dlpack

    return from_dlpack(as_dlpack(tensor))

"""Dense tensors as DLPack capsules."""

from __future__ import annotations

from typing import Any

from feedline.compat.mlio.integ.numpy import as_numpy
from feedline.compat.mlio.tensors import Tensor
from feedline.core.errors import UsageError

__all__ = ["as_dlpack"]


def as_dlpack(tensor: Tensor, version: int = 0x10) -> Any:
    """The capsule is the unversioned one, which has the same layout for every `version`."""
    try:
        return as_numpy(tensor).__dlpack__()
    except BufferError as error:
        raise UsageError(f"{tensor!r} cannot be shared: {error}") from None

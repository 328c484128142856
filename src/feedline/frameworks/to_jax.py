"""Batches as JAX arrays."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from feedline.core.batch import Batch
from feedline.core.errors import UsageError, explain
from feedline.core.sparse import Sparse
from feedline.frameworks.convert import Converter


class ToJax(Converter):
    heavy = True

    def __init__(self, device: Any) -> None:
        self.device = device

    def tensor(self, array: NDArray[Any]) -> Any:
        narrow = jax.dtypes.canonicalize_dtype(array.dtype)
        if narrow != array.dtype and array.dtype.kind in "iu" and array.size:
            limits = np.iinfo(narrow)
            if array.min() < limits.min or array.max() > limits.max:
                raise OverflowError(f"JAX would cut its values to {narrow}. Set JAX_ENABLE_X64=1")
        return jax.device_put(array, self.device, may_alias=True)

    def sparse(self, values: Sparse) -> Any:
        from jax.experimental.sparse import BCOO

        parts = self.tensor(values.values.values), self.tensor(values.coordinates().T)
        return BCOO(parts, shape=values.shape)


@functools.cache
def _register_batch() -> None:
    # Like a dict: sorted by name. Indices are left out, or `jit` would compile for every batch.
    jax.tree_util.register_pytree_with_keys(
        Batch,
        lambda batch: (
            [(jax.tree_util.DictKey(n), batch[n]) for n in sorted(batch)],
            tuple(sorted(batch)),
        ),
        lambda names, values: Batch(zip(names, values, strict=True)),
    )


def make(device: Any) -> ToJax:
    _register_batch()
    if isinstance(device, str):
        platform, _, number = device.partition(":")
        try:
            device = jax.local_devices(backend=platform)[int(number or 0)]
        except (RuntimeError, ValueError, IndexError) as error:
            raise UsageError(f"JAX cannot use the device {device!r}: {explain(error)}.") from None
    return ToJax(device)

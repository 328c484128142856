"""Batches as JAX arrays."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from feedline.core.batch import Batch, Origin, origin_of, rebuilt
from feedline.core.errors import UsageError, explain
from feedline.core.sparse import Sparse
from feedline.frameworks.convert import Converter


class ToJax(Converter):
    heavy = True

    def __init__(self, device: Any) -> None:
        self.device = device

    def begin(self) -> None:
        # Not before, since asking starts JAX's back ends, and `jax.distributed` must come first.
        devices = getattr(self.device, "device_set", None) or [
            self.device or jax.local_devices()[0]
        ]
        self.on_device = any(device.platform != "cpu" for device in devices)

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


class _Names(tuple[str, ...]):
    """A tree's static part. It compares by the names alone, so that `jit` compiles once."""

    rows: Origin | None = None


def _flatten(batch: Batch) -> tuple[list[Any], _Names]:
    names = _Names(sorted(batch))  # Like a dict.
    names.rows = origin_of(batch)
    return [(jax.tree_util.DictKey(name), batch[name]) for name in names], names


def _unflatten(names: _Names, values: Iterable[Any]) -> Batch:
    # What is traced once must not keep the indices of the batch that it was traced for.
    values = list(values)
    traced = any(isinstance(value, jax.core.Tracer) for value in values)
    return rebuilt(zip(names, values, strict=True), None if traced else names.rows)


@functools.cache
def _register_batch() -> None:
    jax.tree_util.register_pytree_with_keys(Batch, _flatten, _unflatten)


def make(device: Any) -> ToJax:
    _register_batch()
    if isinstance(device, str):
        platform, _, number = device.partition(":")
        try:
            device = jax.local_devices(backend=platform)[int(number or 0)]
        except (RuntimeError, ValueError, IndexError) as error:
            raise UsageError(f"JAX cannot use the device {device!r}: {explain(error)}.") from None
    return ToJax(device)

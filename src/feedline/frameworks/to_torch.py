"""Batches as torch tensors, which share the arrays' memory on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.core.batch import Batch, Origin, origin_of, rebuilt
from feedline.core.errors import UsageError, explain
from feedline.core.sparse import Sparse
from feedline.frameworks.convert import Converter


def from_numpy(array: NDArray[Any]) -> torch.Tensor:
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    return torch.from_numpy(array)


class ToTorch(Converter):
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.on_device = device.type != "cpu"

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return from_numpy(array).to(self.device) if self.on_device else from_numpy(array)

    def sparse(self, values: Sparse) -> torch.Tensor:
        places, numbers = self.tensor(values.coordinates()), self.tensor(values.values.values)
        return torch.sparse_coo_tensor(places, numbers, values.shape, check_invariants=False)

    def stage(self, batch: Batch) -> Any:
        staged = super().stage(batch)
        for name, values in staged.items() if self.on_device else ():
            if isinstance(values, torch.Tensor):  # A batch transform made it.
                staged[name] = values.to(self.device)
        return staged


class _Names(list[str]):
    """A tree's context. It compares by the names alone, so that any two batches are alike."""

    rows: Origin | None = None


def _flatten(batch: Batch) -> tuple[list[Any], _Names]:
    names = _Names(batch)
    names.rows = None if torch.compiler.is_compiling() else origin_of(batch)
    return list(batch.values()), names


def _unflatten(values: Iterable[Any], names: list[str]) -> Batch:
    # What is compiled once must not keep the indices of the batch that it was compiled for.
    rows = None if torch.compiler.is_compiling() else getattr(names, "rows", None)
    return rebuilt(zip(names, values, strict=True), rows)


@functools.cache
def _register_batch() -> None:
    from torch.utils import _pytree

    _pytree.register_pytree_node(
        Batch,
        _flatten,
        _unflatten,
        serialized_type_name="feedline.Batch",
        flatten_with_keys_fn=lambda batch: (
            [(_pytree.MappingKey(k), v) for k, v in batch.items()],
            _flatten(batch)[1],
        ),
    )


def make(device: Any) -> ToTorch:
    _register_batch()
    try:
        target = torch.device("cpu" if device is None else device)
        # Using CUDA now would give every rank a context on the first device.
        if target.type != "cuda" or (target.index or 0) >= torch.cuda.device_count():
            torch.from_numpy(np.zeros(1, np.float32)).to(target)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise UsageError(f"torch cannot use the device {device!r}: {explain(error)}.") from None
    return ToTorch(target)


def gathered(rows: torch.Tensor, group: Any) -> torch.Tensor:
    """Each rank's rows, one rank after the other. Their numbers may differ."""
    if not torch.distributed.is_initialized():
        raise UsageError("Gathering needs torch.distributed. Call init_process_group first.")
    ranks = range(torch.distributed.get_world_size(group))
    counts = [rows.new_zeros((), dtype=torch.int64) for _ in ranks]
    torch.distributed.all_gather(counts, torch.tensor(len(rows), device=rows.device), group)
    even = rows.new_zeros(int(max(counts)), *rows.shape[1:])
    even[: len(rows)] = rows.detach()
    parts = [torch.empty_like(even) for _ in ranks]
    torch.distributed.all_gather(parts, even, group)
    return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

"""Batches as torch tensors, which share the arrays' memory on the CPU."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.core.batch import Batch
from feedline.core.errors import UsageError, explain
from feedline.core.ragged import Ragged
from feedline.core.sparse import Sparse
from feedline.frameworks.convert import Converter


def _from_numpy(array: NDArray[Any]) -> torch.Tensor:
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    return torch.from_numpy(array)


class ToTorch(Converter):
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.heavy = device.type != "cpu"

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return _from_numpy(array).to(self.device) if self.heavy else _from_numpy(array)

    def sparse(self, values: Sparse) -> torch.Tensor:
        places, numbers = self.tensor(values.coordinates()), self.tensor(values.values.values)
        return torch.sparse_coo_tensor(places, numbers, values.shape, check_invariants=False)

    def stage(self, batch: Batch) -> Any:
        staged = super().stage(batch)
        for name, values in staged.items() if self.heavy else ():
            if isinstance(values, torch.Tensor):  # A batch transform made it.
                staged[name] = values.to(self.device)
        return staged


class ToCuda(ToTorch):
    """Workers pin each batch and copy it on a stream of their own, while the step runs."""

    def __init__(self, device: torch.device) -> None:
        # Worker threads do not inherit the caller's current device.
        index = torch.cuda.current_device() if device.index is None else device.index
        super().__init__(torch.device("cuda", index))
        self._stream: Any = torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        with torch.cuda.device(self.device):
            return _from_numpy(array).pin_memory().to(self.device, non_blocking=True)

    def stage(self, batch: Batch) -> Any:
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            return super().stage(batch), self._stream.record_event()

    def deliver(self, staged: Any) -> Batch:
        batch: Batch = staged[0]
        stream = torch.cuda.current_stream(self.device)
        stream.wait_event(staged[1])
        for values in batch.values():
            tensor = values.values if isinstance(values, Ragged) else values
            if isinstance(tensor, torch.Tensor):
                # Else the allocator may give this memory to the next copy while the step reads it.
                for part in (
                    (tensor._indices(), tensor._values()) if tensor.is_sparse else (tensor,)
                ):
                    part.record_stream(stream)
        return batch


@functools.cache
def _register_batch() -> None:
    from torch.utils import _pytree

    _pytree.register_pytree_node(
        Batch,
        lambda batch: (list(batch.values()), list(batch)),
        lambda values, names: Batch(zip(names, values, strict=True)),
        serialized_type_name="feedline.Batch",
        flatten_with_keys_fn=lambda batch: (
            [(_pytree.MappingKey(k), v) for k, v in batch.items()],
            list(batch),
        ),
    )


def make(device: Any) -> ToTorch:
    _register_batch()
    try:
        target = torch.device("cpu" if device is None else device)
        torch.from_numpy(np.zeros(1, np.float32)).to(target)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise UsageError(f"torch cannot use the device {device!r}: {explain(error)}.") from None
    return ToCuda(target) if target.type == "cuda" else ToTorch(target)

"""Copying batches to a CUDA device while the training step runs."""

from __future__ import annotations

import collections
import threading
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.core.batch import Batch
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Ragged
from feedline.frameworks.to_torch import ToTorch, from_numpy

_BUFFERS, _BUFFER_BYTES = 4, 16 << 20


class PinnedRing:
    """A few pinned buffers, through which arrays of any size pass a piece at a time.

    NumPy fills them, since each thread that copies with torch starts a team of threads.
    """

    def __init__(self) -> None:
        self._buffers = collections.deque(
            (torch.empty(_BUFFER_BYTES, dtype=torch.uint8, pin_memory=True), torch.cuda.Event())  # type: ignore[no-untyped-call]
            for _ in range(_BUFFERS)
        )
        self._filled = 0

    def copy(self, array: NDArray[Any], out: torch.Tensor) -> None:
        """Into a contiguous tensor, on the current stream."""
        source = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        target = out.view(-1).view(torch.uint8)
        while len(source):
            if self._filled == _BUFFER_BYTES:
                self._buffers.rotate(-1)
                self._buffers[0][1].synchronize()
                self._filled = 0
            buffer, emptied = self._buffers[0]
            piece = buffer[self._filled : self._filled + len(source)]
            np.copyto(piece.numpy(), source[: len(piece)])
            target[: len(piece)].copy_(piece, non_blocking=True)
            emptied.record()
            source, target = source[len(piece) :], target[len(piece) :]
            self._filled += len(piece)


class _Link:
    """What one process needs to reach the device."""

    def __init__(self, device: torch.device) -> None:
        # torch hands out a few streams in turn. With a priority, ours is never a graph's.
        self.stream: Any = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]
        self.ring = PinnedRing()
        self.turn = threading.Lock()


class ToCuda(ToTorch):
    """Copies on a stream of its own, which the consumer's stream then waits for."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._named = device
        self._link = Lazy(self._connect)

    def _connect(self) -> _Link:
        # Only now, since a trainer chooses each rank's device after the Loader is built.
        index = torch.cuda.current_device() if self._named.index is None else self._named.index
        self.device = torch.device("cuda", index)
        return _Link(self.device)

    def begin(self) -> None:
        if self._named.index is None and self.device.index != torch.cuda.current_device():
            self._link.drop()
        self._link.get()

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        link = self._link.get()
        if torch.cuda.current_stream(self.device) != link.stream:
            return super().tensor(array)  # For `Ragged`. The ring's events follow one stream.
        dtype = from_numpy(np.empty(0, array.dtype)).dtype
        out = torch.empty(array.shape, dtype=dtype, device=self.device)
        with link.turn:  # `peek` copies too.
            link.ring.copy(array, out)
        return out

    def stage(self, batch: Batch) -> Any:
        stream = self._link.get().stream
        with torch.cuda.device(self.device), torch.cuda.stream(stream):
            return super().stage(batch), stream.record_event()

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

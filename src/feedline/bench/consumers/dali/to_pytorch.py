"""DALI's batches as torch tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from feedline.bench.consumers.base import CannotRun, TorchConsumer, Work
from feedline.bench.consumers.dali.pipeline import Dali
from feedline.bench.consumers.dali.readers import READER


class DaliPyTorch(Dali, TorchConsumer):
    imports = ("torch", "nvidia.dali", "nvidia.dali.plugin.pytorch")

    def __init__(self, work: Work) -> None:
        from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

        self._cuda_device(work)
        for name, column in work.schema.items():
            if column.dtype.kind == "u" and column.dtype.itemsize > 1:
                raise CannotRun(f"DALIGenericIterator has no {column.dtype}, for column {name!r}")
        super().__init__(work)
        self.reader += ", DALIGenericIterator"
        self._iterator = DALIGenericIterator(
            self._pipeline,
            self._names,
            reader_name=READER,
            auto_reset=True,
            last_batch_policy=LastBatchPolicy.PARTIAL,
            prepare_first_batch=False,
        )

    def _next(self) -> Mapping[str, Any]:
        # The iterator raises StopIteration once between two epochs.
        batches = next(self._iterator, None) or next(self._iterator)
        return dict(batches[0])

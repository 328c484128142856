"""What all frameworks share: which columns become tensors, and which stay."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.batch import Batch, with_columns
from feedline.core.errors import UsageError, explain
from feedline.core.memory_pool import ALIGNMENT
from feedline.core.ragged import Ragged
from feedline.core.sparse import Sparse
from feedline.loader.framework_handover import Handover


class Converter(Handover):
    @abstractmethod
    def tensor(self, array: NDArray[Any]) -> Any: ...

    @abstractmethod
    def sparse(self, values: Sparse) -> Any: ...

    def stage(self, batch: Batch) -> Any:
        return with_columns(batch, {name: self._column(name, v) for name, v in batch.items()})

    def _column(self, name: str, values: Any) -> Any:
        if isinstance(values, np.ma.MaskedArray):
            raise UsageError(
                f"Column {name!r} can have missing values, which tensors cannot. "
                f"Open the data with fill={{{name!r}: 0}}, or leave the column out."
            )
        if not isinstance(values, np.ndarray | Ragged | Sparse) or values.dtype.kind not in "biufc":
            return values
        try:
            if isinstance(values, np.ndarray):
                return self.tensor(values)
            return (
                values._converted(self.tensor)
                if isinstance(values, Ragged)
                else self.sparse(values)
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise UsageError(
                f"Column {name!r} cannot become a tensor: {explain(error)}."
            ) from error


def aligned(array: NDArray[Any]) -> NDArray[Any] | None:
    """The array if TensorFlow and JAX can take over its memory."""
    usable = array.flags.c_contiguous and array.flags.writeable and array.size
    return array if usable and not array.ctypes.data % ALIGNMENT else None

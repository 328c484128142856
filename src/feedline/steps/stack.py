"""`feedline.Stack`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core import arguments
from feedline.core.collate import lossless
from feedline.core.errors import UsageError, unknown
from feedline.core.memory_pool import empty
from feedline.steps.step import Step

_TILE_BYTES = 512 << 10
"""So much of the matrix stays in the cache while each column passes over it."""


class Stack(Step):
    """A batch transform that replaces `columns` by one matrix, with a row for each sample.

    A column with several values for each sample takes as many places. What is missing becomes NaN.
    """

    loader_argument = "batch_transform"

    def __init__(self, name: str, columns: Sequence[str], dtype: Any = "float32") -> None:
        if isinstance(columns, set | frozenset):
            raise UsageError(
                "Stack's columns are a set, whose order differs from process to process. "
                "Pass a list, such as sorted(columns)."
            )
        self.name, self.columns = name, arguments.names("columns", columns)
        if not isinstance(name, str) or not self.columns:
            raise UsageError('Stack takes a name and at least one column: Stack("x", ["a", "b"]).')
        try:
            self.dtype = np.dtype(dtype)
        except TypeError:
            self.dtype = np.dtype(object)
        if self.dtype.kind not in "biuf":
            raise UsageError(
                f'Stack\'s dtype must be one of numbers, such as "float32", not {dtype!r}.'
            )

    def is_row_wise(self) -> bool:
        return True

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        rest = {name: values for name, values in batch.items() if name not in self.columns}
        if self.name in rest:
            raise UsageError(f"There is a column {self.name!r} already. Give Stack another name.")
        parts = [self._numbers(name, batch) for name in self.columns]
        out = empty((len(parts[0]), sum(part.shape[1] for part in parts)), self.dtype)
        step = max(1, _TILE_BYTES // max(1, out.strides[0]))
        for first in range(0, len(out), step):
            rows, at = slice(first, first + step), 0
            for part in parts:
                out[rows, at : (at := at + part.shape[1])] = part[rows]
        return rest | {self.name: out}

    def _numbers(self, name: str, batch: Mapping[str, Any]) -> Any:
        """The column with two axes, in a dtype that `self.dtype` can take."""
        if name not in batch:
            raise unknown("column", name, batch, "Stack")
        given = batch[name]
        if not isinstance(given, np.ndarray) or given.dtype.kind not in "biuf" or not given.ndim:
            raise UsageError(
                f"Stack takes numbers of one shape, and column {name!r} holds other values. Leave "
                f"it out, turn it into numbers first, or for text pass categories=[{name!r}]"
            )
        values: Any = np.asarray(given)
        if np.ma.is_masked(given):
            if self.dtype.kind != "f":
                raise UsageError(
                    f"Column {name!r} has missing values, which {self.dtype} cannot hold. "
                    f"Open the data with fill={{{name!r}: -1}}"
                )
            values = values.astype(self.dtype, order="C")
            values.reshape(-1)[np.flatnonzero(np.ma.getmaskarray(given))] = np.nan
        if self.dtype.kind != "f" and not np.can_cast(values.dtype, self.dtype):
            values = lossless(values, self.dtype)
        if values is None or (self.dtype == np.float16 and _overflows_half(given)):
            raise UsageError(
                f"Column {name!r} has values that {self.dtype} cannot hold. Pass another dtype"
            )
        return values.reshape(len(values), math.prod(values.shape[1:]))


def _overflows_half(values: Any) -> bool:
    present = np.ma.filled(values, 0)
    with np.errstate(over="ignore"):
        return bool((np.isinf(present.astype(np.float16)) & np.isfinite(present)).any())

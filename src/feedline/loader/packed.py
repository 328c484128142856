"""Shuffling many narrow columns as whole rows.

Column by column, every value costs a random access. As rows, a sample costs one, and a batch is
then a run of rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.kernels import Kernel
from feedline.core.memory import ALIGNMENT, empty
from feedline.core.ragged import Indices, edges
from feedline.core.rows import Rows
from feedline.core.schema import Schema
from feedline.core.source import Source
from feedline.order.windows import Window

LEAST_VALUES = 30_000_000
"""Loading the kernel takes about 0.25 s, and it saves about 4 ns a value in each epoch."""
_LEAST_COLUMNS = 4
_MOST_ROW_BYTES = 4096
_BYTE = np.dtype(np.uint8)
_KERNEL = Kernel("feedline.loader.kernel")


def suits(source: Source) -> bool:
    columns = source.schema.values()
    return (
        len(columns) >= _LEAST_COLUMNS
        and all(column.nbytes and not column.nullable for column in columns)
        and sum(column.nbytes for column in columns) <= _MOST_ROW_BYTES
        and len(source) * len(columns) >= LEAST_VALUES
        and _KERNEL.get() is not None
    )


class PackedTank:
    """A shuffled window. Each row is a sample's index and values, and stands at its turn."""

    def __init__(self, schema: Schema, window: Window) -> None:
        self.window = window
        self.size = window.size
        self._schema = schema
        self._widths = np.array([8, *(column.nbytes for column in schema.values())])
        self._places = edges(self._widths)
        self._rows = empty((window.size, int(self._places[-1])), _BYTE)
        self._bad: dict[int, BadSampleError] = {}

    def _table(self, addresses: Any) -> Indices:
        return np.column_stack([addresses, self._widths, self._places[:-1]])

    def put(self, offset: int, rows: Rows) -> None:
        assert self.window.turns is not None
        turns = self.window.turns.between(offset, offset + rows.size)
        arrays = [self.window.members[offset : offset + rows.size]]
        for name, column in self._schema.items():
            # The kernel checks nothing, and a plug-in's source may not keep to its schema.
            values = np.ascontiguousarray(rows.columns[name], column.dtype)
            arrays.append(values.reshape(rows.size, *column.dims))
        kernel = _KERNEL.get()
        scratch = np.empty((kernel.TILE, self._rows.shape[1]), _BYTE)
        addresses = [array.__array_interface__["data"][0] for array in arrays]
        kernel.scatter(self._table(addresses), turns, self._rows, scratch)
        self._bad.update((int(turns[row]), error) for row, error in rows.bad.items())

    def drain(self) -> PackedTank:
        return self

    def take(self, span: slice) -> tuple[Indices, Rows]:
        rows = self._rows[span]
        count = len(rows)
        starts = edges(-(-count * self._widths // ALIGNMENT) * ALIGNMENT)
        memory = empty([starts[-1]], _BYTE)
        _KERNEL.get().gather(self._table(starts[:-1] + memory.ctypes.data), rows)
        columns = {
            name: np.ndarray((count, *column.dims), column.dtype, memory, start)
            for (name, column), start in zip(
                self._schema.items(), starts[1:].tolist(), strict=False
            )
        }
        bad = {t - span.start: e for t, e in self._bad.items() if span.start <= t < span.stop}
        return np.ndarray(count, np.int64, memory), Rows(columns, count, bad)

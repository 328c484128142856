"""Shuffling many narrow columns as whole rows.

Column by column, every value costs a random access. As rows, a sample costs one, and a batch is
then a run of rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.memory_pool import ALIGNMENT, LEAST_ALIGNED, empty, spaced
from feedline.core.ragged import Indices, edges
from feedline.core.schema import Column
from feedline.jit.loading import GATHER, Kernel
from feedline.order.shuffle_windows import Window

LEAST_VALUES = 30_000_000
"""Loading the kernel takes about 0.25 s, and it saves about 4 ns a value in each epoch."""
_LEAST_COLUMNS = 5
_MOST_ROW_BYTES = 4096
_MOST_PADDING = 0.15
"""Rows of whole cache lines are written twice as fast, which is worth this share of memory."""
_BYTE = np.dtype(np.uint8)
_KERNEL = Kernel("feedline.loader.kernel")


def suits(columns: Sequence[Column], samples: int) -> bool:
    return (
        len(columns) >= _LEAST_COLUMNS
        and sum(column.nbytes for column in columns) <= _MOST_ROW_BYTES
        and samples * len(columns) >= LEAST_VALUES
        and _KERNEL.get() is not None
        and GATHER.get() is not None  # For the turns.
    )


def _moves(widths: Sequence[int], vector_bytes: int) -> Indices:
    """The kernel's `moves` for columns in which equal widths stand together."""
    moves, first = [], 0
    for width, equal in itertools.groupby(widths):
        count, lanes = len(list(equal)), vector_bytes // width
        step = lanes if width in (4, 8) and count >= lanes else 1
        # The last vector overlaps the one before, where the columns do not come out even.
        moves += [(first + min(n, count - step), step) for n in range(0, count, step)]
        first += count
    return np.array(moves, np.int64)


class ByRow:
    """A shuffled window's columns of fixed size. Each sample is a row, and stands at its turn."""

    def __init__(self, columns: Sequence[Column], window: Window) -> None:
        assert window.turns is not None
        self._kernel = _KERNEL.get()
        self._turns = window.turns
        self._columns = columns
        self._widths = np.array([column.nbytes for column in columns])
        self._stored = np.argsort(-self._widths, kind="stable")
        widths = self._widths[self._stored]
        places = edges(widths)
        self._table = np.column_stack([widths, places[:-1]])
        self._moves = _moves(widths.tolist(), self._kernel.VECTOR_BYTES)
        size = int(places[-1])
        padding = -size % ALIGNMENT
        self._rows = empty((window.size, size + padding * (padding <= _MOST_PADDING * size)), _BYTE)

    def put(self, offset: int, given: Sequence[Any]) -> None:
        # The kernel checks nothing, and a plug-in's source may not keep to its schema.
        count = len(given[0])
        arrays = [
            np.ascontiguousarray(a, c.dtype) for a, c in zip(given, self._columns, strict=True)
        ]
        if [array.nbytes for array in arrays] != (self._widths * count).tolist():
            raise ValueError("the source gave other columns than its schema and blocks say")
        turns = self._turns.between(offset, offset + count)
        addresses = np.array([array.ctypes.data for array in arrays])[self._stored]
        scratch = empty((2 * self._kernel.TILE, self._rows.shape[1]), _BYTE)
        self._kernel.scatter(addresses, self._table, self._moves, turns, self._rows, scratch)

    def take(self, span: slice) -> list[Any]:
        rows = self._rows[span]
        count = len(rows)
        starts = spaced(count * self._widths)
        memory = empty([max(LEAST_ALIGNED, starts[-1])], _BYTE)
        addresses = starts[self._stored] + memory.ctypes.data
        self._kernel.gather(addresses, self._table, self._moves, rows)
        arrays = [
            np.ndarray((count, *column.dims), column.dtype, memory, start)
            for column, start in zip(self._columns, starts.tolist(), strict=False)
        ]
        # The indices are copied, or whoever keeps them would keep all columns.
        return [arrays[0].copy(), *arrays[1:]]

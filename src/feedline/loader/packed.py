"""Shuffling many narrow columns as whole rows.

Column by column, every value costs a random access. As rows, a sample costs one, and a batch is
then a run of rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.kernels import Kernel
from feedline.core.memory import ALIGNMENT, LEAST_ALIGNED, empty, spaced
from feedline.core.ragged import Indices, edges
from feedline.core.rows import Rows
from feedline.core.schema import Schema
from feedline.core.source import Source
from feedline.order.windows import Window

LEAST_VALUES = 30_000_000
"""Loading the kernel takes about 0.25 s, and it saves about 4 ns a value in each epoch."""
_LEAST_COLUMNS = 4
_MOST_ROW_BYTES = 4096
_MOST_PADDING = 0.15
"""Rows of whole cache lines are written twice as fast, which is worth this share of memory."""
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


class PackedTank:
    """A shuffled window. Each row is a sample's index and values, and stands at its turn."""

    def __init__(self, schema: Schema, window: Window) -> None:
        assert window.turns is not None
        self.window = window
        self.size = window.size
        self._kernel = _KERNEL.get()
        self._turns, self._network = window.turns, window.turns.network()
        self._schema = schema
        # The index comes first here, and in a row wherever its width belongs.
        self._widths = np.array([8, *(column.nbytes for column in schema.values())])
        self._stored = np.argsort(-self._widths, kind="stable")
        widths = self._widths[self._stored]
        places = edges(widths)
        self._table = np.column_stack([widths, places[:-1]])
        self._moves = _moves(widths.tolist(), self._kernel.VECTOR_BYTES)
        size = int(places[-1])
        padding = -size % ALIGNMENT
        self._rows = empty((window.size, size + padding * (padding <= _MOST_PADDING * size)), _BYTE)
        self._bad: dict[int, BadSampleError] = {}

    def _turns_of(self, offset: int, count: int) -> Indices:
        if self._network is None:
            return self._turns.between(offset, offset + count)
        turns = empty([count], np.dtype(np.int64))
        self._kernel.permute(*self._network, self.size, offset, turns)
        return turns

    def put(self, offset: int, members: Indices, rows: Rows) -> None:
        # The kernel checks nothing, and a plug-in's source may not keep to its schema.
        arrays = [np.ascontiguousarray(members, np.int64)]
        arrays += [np.ascontiguousarray(rows.columns[n], c.dtype) for n, c in self._schema.items()]
        if [array.nbytes for array in arrays] != (self._widths * len(members)).tolist():
            raise ValueError("the source gave other columns than its schema and blocks say")
        turns = self._turns_of(offset, len(members))
        addresses = np.array([array.ctypes.data for array in arrays])[self._stored]
        scratch = empty((2 * self._kernel.TILE, self._rows.shape[1]), _BYTE)
        self._kernel.scatter(addresses, self._table, self._moves, turns, self._rows, scratch)
        self._bad.update((int(turns[row]), error) for row, error in rows.bad.items())

    def drain(self) -> PackedTank:
        return self

    def take(self, span: slice) -> tuple[Indices, Rows]:
        rows = self._rows[span]
        count = len(rows)
        starts = spaced(count * self._widths)
        memory = empty([max(LEAST_ALIGNED, starts[-1])], _BYTE)
        addresses = starts[self._stored] + memory.ctypes.data
        self._kernel.gather(addresses, self._table, self._moves, rows)
        columns = {
            name: np.ndarray((count, *column.dims), column.dtype, memory, start)
            for (name, column), start in zip(
                self._schema.items(), starts[1:].tolist(), strict=False
            )
        }
        bad = {t - span.start: e for t, e in self._bad.items() if span.start <= t < span.stop}
        # A copy, or whoever keeps the indices would keep all columns.
        return np.ndarray(count, np.int64, memory).copy(), Rows(columns, count, bad)

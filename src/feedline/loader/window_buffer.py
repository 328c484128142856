"""Holding a window's samples, from the reads that bring them to the jobs that take them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.column_ops import take
from feedline.core.errors import BadSampleError
from feedline.core.memory_pool import empty, spaced
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows
from feedline.core.schema import Column, array_column
from feedline.core.source import Source
from feedline.loader import row_shuffle
from feedline.loader.cut_into_jobs import LoadedWindow
from feedline.order.shuffle_windows import Window

_NUMBER = array_column(np.int64)
_LEAST_COPIED = 1 << 18
"""With fewer samples a column stays in the cache, and taking from anywhere in it is quick."""


class ByColumn:
    """A window's columns of fixed size, each as one array.

    In a shuffle, each read goes in roughly sorted by turn. Batches then take their rows from a
    few places that move forward together, which is several times faster than from anywhere.
    """

    def __init__(self, columns: Sequence[Column], window: Window) -> None:
        self._turns, count = window.turns, window.held
        self._shift = max(0, window.size.bit_length() - 8)
        # One allocation, because the kernel backs a large one with huge pages.
        limits = spaced([count * column.nbytes for column in columns])
        memory = empty([limits[-1]], np.dtype(np.uint8))
        self._arrays = [
            np.ndarray((count, *column.dims), column.dtype, memory, start)
            for column, start in zip(columns, limits.tolist(), strict=False)
        ]
        self._order = window.order if window.turns is None else np.empty(count, np.int64)

    def put(self, offset: int, given: Sequence[Any]) -> None:
        span = slice(offset, offset + len(given[0]))
        if self._turns is None or self._order is None:
            for array, values in zip(self._arrays, given, strict=True):
                array[span] = values
            return
        turns = self._turns.between(span.start, span.stop)
        # A stable sort of single bytes is one quick pass.
        moved = np.argsort((turns >> self._shift).astype(np.uint8), kind="stable")
        for array, values in zip(self._arrays, given, strict=True):
            values.take(moved, axis=0, out=array[span], mode="clip")
        self._order[turns[moved]] = np.arange(span.start, span.stop)

    def take(self, span: slice) -> list[Any]:
        picked = span if self._order is None else self._order[span]
        arrays = [take(array, picked) for array in self._arrays]
        return [arrays[0].copy(), *arrays[1:]]


class WindowBuffer:
    """The readers copy in what has a fixed size: indices, values and masks.

    Text, lists and objects stay in the order of the reads. Only each sample's place among them is
    shuffled, so that text moves as codes.
    """

    def __init__(self, source: Source, window: Window) -> None:
        self.window, self.size = window, window.size
        self._schema = schema = source.schema
        self._fixed = [name for name, column in schema.items() if column.nbytes]
        self._masked = [name for name in self._fixed if schema[name].nullable]
        self._others = [name for name, column in schema.items() if not column.nbytes]
        columns = [_NUMBER, *map(schema.__getitem__, self._fixed)]
        columns += [array_column(bool, schema[name].shape) for name in self._masked]
        columns += [_NUMBER] * bool(self._others)
        by_row = window.turns is not None and row_shuffle.suits(columns, len(source))
        self._store = (row_shuffle.ByRow if by_row else ByColumn)(columns, window)
        self._pieces: dict[int, Rows] = {}
        self._bad: dict[int, BadSampleError] = {}

    def put(self, offset: int, members: Indices, rows: Rows) -> None:
        arrays = [members, *(np.asarray(rows.columns[name]) for name in self._fixed)]
        arrays += [np.ma.getmaskarray(rows.columns[name]) for name in self._masked]
        if self._others:
            arrays.append(np.arange(offset, offset + rows.size))
        self._store.put(offset, arrays)
        self._pieces[offset] = Rows({name: rows.columns[name] for name in self._others}, rows.size)
        self._bad.update((int(members[row]), error) for row, error in rows.bad.items())

    def drain(self) -> WindowBuffer:
        self._rest = Rows.join([self._pieces.pop(offset) for offset in sorted(self._pieces)])
        return self

    def take(self, span: slice) -> tuple[Indices, Rows]:
        indices, *arrays = self._store.take(span)
        found = dict(zip(self._fixed, arrays, strict=False))
        for name, mask in zip(self._masked, arrays[len(self._fixed) :], strict=False):
            found[name] = np.ma.MaskedArray(found[name], mask)
        if self._others:
            found |= self._rest.take(arrays[-1]).columns
        bad = {}
        if self._bad:
            bad = {row: self._bad[n] for row, n in enumerate(indices.tolist()) if n in self._bad}
        return indices, Rows({name: found[name] for name in self._schema}, len(indices), bad)


class OneRead:
    """The buffer for a window of one read that is small or unshuffled. Its rows stay in place."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._loaded: list[LoadedWindow] = []

    def put(self, offset: int, members: Indices, rows: Rows) -> None:
        order, turns = self.window.order, self.window.turns
        if turns is not None:
            order = np.empty(rows.size, np.int64)
            order[turns.between(0, rows.size)] = np.arange(rows.size)
        self._loaded.append(LoadedWindow(members, self.window.size, order, rows))

    def drain(self) -> LoadedWindow:
        return self._loaded.pop()


def buffer_for(source: Source, window: Window) -> WindowBuffer | OneRead:
    large = window.turns is not None and window.size >= _LEAST_COPIED
    return WindowBuffer(source, window) if large or len(window.reads) > 1 else OneRead(window)

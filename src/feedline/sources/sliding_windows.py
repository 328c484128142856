"""Runs of neighbouring samples as single samples: `data.windows`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.collate import collate
from feedline.core.column_ops import objects
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.ragged import Indices, edges, ranges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import NESTED, Column
from feedline.core.source import Source, Times, read
from feedline.sources.derived import Derived, digest, located
from feedline.sources.in_memory import in_memory_if_small

_LEAST_BLOCK_BYTES = 8 << 20
"""Overlapping windows are cut into blocks of this size, or of the inner blocks' size."""


@runtime_checkable
class HasRuns(Protocol):
    """A source of single, tiny samples, whose indices would weigh more than their values."""

    def fetch_runs(self, starts: Indices, length: int) -> Any:
        """`fetch` for the `length` samples from each start on, which lie in one file."""

    def read_plain_run(self, start: int, length: int) -> Rows: ...


class SlidingWindows(Derived):
    """A window starts every `stride` samples from the start of a file, if it ends in that file."""

    def __init__(self, inner: Source, length: int, stride: int) -> None:
        # Without overlap each block is read about once anyway.
        self.inner = inner = in_memory_if_small(inner) if stride < length else inner
        super().__init__(inner)
        self._length, self._stride = length, stride
        self._runs: HasRuns | None = inner if isinstance(inner, HasRuns) else None
        self.schema = {n: _with_axis(n, column, length) for n, column in inner.schema.items()}
        self.sample_bytes = inner.sample_bytes * length
        self._file_starts = inner.first_of_each_file()
        sizes = np.diff(self._file_starts, append=len(inner))
        self.longest_file = int(sizes.max(initial=0))
        self._first_windows = edges(np.maximum(0, (sizes - length) // stride + 1))
        self.blocks = Blocks(int(self._first_windows[-1]))
        if not inner.blocks.single:
            firsts = self._count_before(inner.blocks.starts(np.arange(inner.blocks.count)))
            counts = np.diff(firsts, append=len(self))
            size = max(_LEAST_BLOCK_BYTES, inner.blocks.largest * inner.sample_bytes)
            self.blocks = Blocks.of_sizes(counts[counts > 0]).cut(size // (self.sample_bytes or 1))

    def _count_before(self, indices: Indices) -> Indices:
        """How many windows start before each of these inner samples."""
        files = np.searchsorted(self._file_starts, indices, "right") - 1
        begun = -((self._file_starts[files] - indices) // self._stride)
        return np.minimum(self._first_windows[files] + begun, self._first_windows[files + 1])

    def _starts(self, windows: Indices) -> Indices:
        files = np.searchsorted(self._first_windows, windows, "right") - 1
        return self._file_starts[files] + (windows - self._first_windows[files]) * self._stride

    def _members(self, starts: Indices) -> Indices:
        """The inner samples, window after window."""
        return (starts[:, None] + np.arange(self._length)).reshape(-1)

    def _grouped(self, rows: Rows, starts: Indices) -> Rows:
        bad: dict[int, BadSampleError] = {}
        for row in sorted(rows.bad):
            if (window := row // self._length) not in bad:
                index = int(starts[window]) + row % self._length
                bad[window] = located(rows.bad[row], self.inner, index)
        count, columns = rows.size // self._length, {}
        for name, values in rows.finished().detached().columns.items():
            grouped: Any = values.reshape(count, self._length, *values.shape[1:])
            columns[name] = objects(grouped.tolist()) if values.dtype == object else grouped
        return Rows(columns, count, bad)

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        starts = self._starts(self.blocks.members(blocks))
        if self._runs is not None:
            with times.fetching():
                fetched = self._runs.fetch_runs(starts, self._length)
            return self._grouped(self.inner.decode(fetched), starts)
        members = self._members(starts)
        if self.inner.blocks.single and self._stride < self._length:
            distinct, again = np.unique(members, return_inverse=True)
            rows = read(self.inner, self.inner.blocks.read_of(distinct), times).take(again)
        else:
            rows = read(self.inner, self.inner.blocks.read_of(members), times)
        return self._grouped(rows, starts)

    def read_plain(self, index: int) -> Sample:
        starts = self._starts(np.array([index]))
        if self._runs is not None:
            rows = self._runs.read_plain_run(int(starts[0]), self._length)
        else:
            samples = map(self.inner.read_plain, self._members(starts).tolist())
            rows = collate(self.inner.schema, samples, self._length)
        window = self._grouped(rows, starts)
        for error in window.bad.values():
            raise error
        return window.sample(0)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.inner.locate(int(self._starts(np.array([index]))[0]))

    def fingerprint(self) -> str:
        shape = f"{self._length} {self._stride} {digest(self._file_starts)}"
        return f"{self.inner.fingerprint()} windows {shape}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        starts = self.blocks.starts(blocks)
        firsts = self.inner.blocks.holding(self._starts(starts))
        if self._runs is not None:
            return self.inner.paths(firsts)
        ends = self._starts(starts + self.blocks.sizes(blocks) - 1) + self._length - 1
        stops = self.inner.blocks.holding(ends) + 1
        # Where windows overlap, each counts only the blocks that the one before does not reach.
        order = np.argsort(firsts, kind="stable")
        firsts, stops = firsts[order], np.maximum.accumulate(stops[order])
        firsts[1:] = np.maximum(firsts[1:], stops[:-1])
        return self.inner.paths(ranges(firsts, stops - firsts))

    def first_of_each_file(self) -> Indices:
        return np.unique(self._first_windows)[:-1]


def _with_axis(name: str, column: Column, length: int) -> Column:
    if column.form == "dense":
        return replace(column, kind="array", shape=(length, *column.shape))
    if column.form == "object" and not column.encoded:
        return NESTED
    raise UsageError(
        f"windows() takes columns of one shape, and text, but column {name!r} is {column}. "
        "Leave it out with columns=."
    )

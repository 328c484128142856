"""The first stage of a pass: reading ahead, by index or as a stream, and cutting that into jobs."""

from __future__ import annotations

import contextlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.core.block_layout import Read
from feedline.core.rows_by_column import Rows
from feedline.core.source import StreamingSource, Times, decode, read
from feedline.loader.cut_into_jobs import Job, LoadedWindow, ReadyWindow, cut, cut_stream
from feedline.loader.persistent_workers import Engine
from feedline.loader.window_buffer import OneRead, WindowBuffer, buffer_for
from feedline.order.plan import Epoch, IndexedRows, Plan, StreamPlan
from feedline.order.shuffle_windows import Window, read_together

ParallelMap = Callable[..., Iterator[Any]]
"""Takes a function, its items, the workers, how many items to run ahead, and an item's weight."""


class Reader(ABC):
    gathers = False
    """Whether batches take their rows from all over a window."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._turn: Any = threading.Lock() if engine.reads_in_turn else contextlib.nullcontext()

    @abstractmethod
    def jobs(self, parallel_map: ParallelMap, times: Times) -> Iterator[Job]: ...

    def read(self, request: Read, times: Times) -> Rows:
        with self._turn:
            return read(self._engine.view.source, request, times)

    def leaves_work(self) -> bool:
        """Whether the jobs have enough reading or gathering left to be worth threads."""
        return False

    def close(self) -> None:
        pass


class _WindowRead(NamedTuple):
    """One read, and where in its window's buffer it goes."""

    buffer: WindowBuffer | OneRead
    request: Read
    offset: int


class IndexedReader(Reader):
    """Fills the next window with blocks while the current one is delivered.

    Single samples need no window: each job reads its own.
    """

    def __init__(self, engine: Engine, plan: Plan, epoch: Epoch, first_step: int) -> None:
        super().__init__(engine)
        self._source, self._plan = engine.view.source, plan
        self._capacity, self._first_step = epoch.capacity, first_step
        self.gathers = epoch.shuffle or engine.view.reordered or plan.draws is not None

    def jobs(self, parallel_map: ParallelMap, times: Times) -> Iterator[Job]:
        windows = self._windows(parallel_map, times)
        return cut(self._plan.runs, windows, self._first_step, self._engine.grouping)

    def leaves_work(self) -> bool:
        engine = self._engine
        brief = engine.grouping.is_brief(sum(run.steps * run.samples for run in self._plan.runs))
        if brief and not self._source.hints.user_code and not engine.processes:
            return False
        return self.gathers or self._source.blocks.single

    def _windows(self, parallel_map: ParallelMap, times: Times) -> Iterator[ReadyWindow]:
        engine, windows, blocks = self._engine, self._plan.windows, self._source.blocks
        if blocks.single:
            alone = self._source.hints.remote or engine.processes_read
            if alone or not (blocks.together and self.gathers):
                return (LoadedWindow(w.singles, w.size) for w in windows if w.singles is not None)
            most = min(blocks.together, self._capacity)
            windows = read_together(windows, blocks, most, engine.read_samples)
        ahead = 2
        if self.gathers:
            each = max(engine.read_samples, blocks.samples // max(1, blocks.count))
            ahead = max(1, self._capacity // each - engine.readers.count)
        reads = self._reads(windows)
        done = parallel_map(self._fill, reads, engine.readers, ahead, lambda own: own.request.size)
        return self._filled(done, times)

    def _reads(self, windows: Iterable[Window]) -> Iterator[_WindowRead]:
        for window in windows:
            buffer, offset = buffer_for(self._source, window), 0
            for request in window.reads:
                yield _WindowRead(buffer, request, offset)
                offset += request.size

    def _fill(self, own: _WindowRead) -> tuple[_WindowRead, Times]:
        times = Times()
        rows = self.read(own.request, times)
        own.buffer.put(own.offset, self._source.blocks.given_by(own.request), rows)
        return own, times

    @staticmethod
    def _filled(done: Iterator[tuple[_WindowRead, Times]], times: Times) -> Iterator[ReadyWindow]:
        for own, spent in done:
            times.add(spent)
            if own.offset + own.request.size == own.buffer.window.held:
                yield own.buffer.drain()


class StreamReader(Reader):
    """Takes the source's pieces one after the other, and decodes them side by side."""

    def __init__(self, engine: Engine, plan: StreamPlan) -> None:
        super().__init__(engine)
        assert isinstance(engine.view.base, StreamingSource)
        self._source, self._plan = engine.view.base, plan
        self._pieces: Any = None

    def jobs(self, parallel_map: ParallelMap, times: Times) -> Iterator[Job]:
        self._pieces = self._source.pieces(self._plan.preview)
        done = parallel_map(self._decode, self._timed(), self._engine.readers, 2, lambda _: 1)
        arranged = self._plan.arrange(self._numbered(done, times))
        return cut_stream(arranged, self._plan.segment, self._engine.grouping)

    def _timed(self) -> Iterator[tuple[Any, Times]]:
        started = time.perf_counter()
        for piece in self._pieces:
            yield piece, Times(fetch=time.perf_counter() - started)
            started = time.perf_counter()

    def _decode(self, fetched: tuple[Any, Times]) -> tuple[Rows, Times]:
        return decode(self._source, *fetched), fetched[1]

    @staticmethod
    def _numbered(done: Iterator[tuple[Rows, Times]], times: Times) -> Iterator[IndexedRows]:
        first = 0
        for rows, spent in done:
            times.add(spent)
            if rows.size:
                yield IndexedRows(np.arange(first, first := first + rows.size), rows)

    def close(self) -> None:
        if self._pieces is not None:
            with contextlib.suppress(ValueError):  # A thread is stuck in a read.
                self._pieces.close()

"""Bringing windows of blocks into memory, the next one while the current one is delivered."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.blocks import Read
from feedline.core.rows import Rows
from feedline.core.source import Source, Times, decode, read
from feedline.loader.jobs import ReadyWindow
from feedline.loader.window_buffer import OneRead, WindowBuffer, buffer_for
from feedline.order.shuffle_windows import Window
from feedline.order.streaming import IndexedRows


@dataclass(frozen=True)
class WindowRead:
    """One read, and where in its buffer it goes."""

    source: Source
    buffer: WindowBuffer | OneRead
    request: Read
    offset: int

    def __call__(self) -> tuple[WindowRead, Times]:
        times = Times()
        rows = read(self.source, self.request, times)
        self.buffer.put(self.offset, self.source.blocks.given_by(self.request), rows)
        return self, times


def fills(source: Source, windows: Iterable[Window]) -> Iterator[WindowRead]:
    for window in windows:
        buffer, offset = buffer_for(source, window), 0
        for request in window.reads:
            yield WindowRead(source, buffer, request, offset)
            offset += request.size


def filled(done: Iterator[tuple[WindowRead, Times]], times: Times) -> Iterator[ReadyWindow]:
    """Each window, once all of its fills are done."""
    for fill, spent in done:
        times.add(spent)
        if fill.offset + fill.request.size == fill.buffer.window.held:
            yield fill.buffer.drain()


def timed(pieces: Iterator[Any]) -> Iterator[tuple[Any, Times]]:
    started = time.perf_counter()
    for piece in pieces:
        yield piece, Times(fetch=time.perf_counter() - started)
        started = time.perf_counter()


def decode_piece(source: Source, fetched: tuple[Any, Times]) -> tuple[Rows, Times]:
    piece, times = fetched
    return decode(source, piece, times), times


def numbered(done: Iterator[tuple[Rows, Times]], times: Times) -> Iterator[IndexedRows]:
    first = 0
    for rows, spent in done:
        times.add(spent)
        if rows.size:
            yield IndexedRows(np.arange(first, first := first + rows.size), rows)

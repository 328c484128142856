"""Bringing windows of blocks into memory, the next one while the current one is delivered."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from feedline.core.blocks import Read
from feedline.core.memory import empty, spaced
from feedline.core.ragged import Indices
from feedline.core.rows import Rows
from feedline.core.schema import Schema
from feedline.core.source import Source, Times, decode, read
from feedline.loader import packed
from feedline.loader.jobs import Loaded, Ready
from feedline.order.flow import Stretch
from feedline.order.windows import Window


class Tank:
    """Collects a window's reads. Dense columns are copied in as they come, by the readers.

    In a shuffle, each read goes in roughly sorted by turn. Batches then take their rows from a
    few places that move forward together, which is several times faster than from anywhere.
    """

    def __init__(self, schema: Schema, window: Window) -> None:
        self.window = window
        self._schema = schema
        self._pieces: dict[int, Rows] = {}
        count = window.held
        dense = [n for n, c in schema.items() if c.nbytes and not c.nullable]
        # One allocation, because the kernel backs a large one with huge pages.
        limits = spaced([count * schema[name].nbytes for name in dense])
        memory = empty([limits[-1]], np.dtype(np.uint8))
        self._dense = {
            name: np.ndarray((count, *schema[name].dims), schema[name].dtype, memory, start)
            for name, start in zip(dense, limits.tolist(), strict=False)
        }
        self._members = np.empty(count, np.int64)
        self._order = window.order if window.turns is None else np.empty(count, np.int64)

    def put(self, offset: int, members: Indices, rows: Rows) -> None:
        span, window = slice(offset, offset + rows.size), self.window
        loose = Rows(
            {n: v for n, v in rows.columns.items() if n not in self._dense}, rows.size, rows.bad
        )
        if window.turns is None or self._order is None:
            for name, values in self._dense.items():
                values[span] = rows.columns[name]
        else:
            turns = window.turns.between(span.start, span.stop)
            if self._dense:
                # A stable sort of single bytes is one quick pass.
                buckets = turns >> max(0, window.size.bit_length() - 8)
                moved = np.argsort(buckets.astype(np.uint8), kind="stable")
                turns, members, loose = turns[moved], members[moved], loose.take(moved)
                for name, values in self._dense.items():
                    rows.columns[name].take(moved, axis=0, out=values[span], mode="clip")
            self._order[turns] = np.arange(span.start, span.stop)
        self._members[span], self._pieces[offset] = members, loose

    def drain(self) -> Loaded:
        rest = Rows.join([self._pieces.pop(offset) for offset in sorted(self._pieces)])
        found, self._dense = self._dense | rest.columns, {}
        rows = Rows({name: found[name] for name in self._schema}, rest.size, rest.bad)
        return Loaded(self._members, self.window.size, self._order, rows)


class OneRead:
    """The tank for a window of one read, whose rows stay where they are."""

    def __init__(self, schema: Schema, window: Window) -> None:
        self.window = window
        self._loaded: list[Loaded] = []

    def put(self, offset: int, members: Indices, rows: Rows) -> None:
        order, turns = self.window.order, self.window.turns
        if turns is not None:
            order = np.empty(rows.size, np.int64)
            order[turns.between(0, rows.size)] = np.arange(rows.size)
        self._loaded.append(Loaded(members, self.window.size, order, rows))

    def drain(self) -> Loaded:
        return self._loaded.pop()


AnyTank: TypeAlias = Tank | OneRead | packed.PackedTank


@dataclass(frozen=True)
class Fill:
    """One read, and where in its tank it goes."""

    source: Source
    tank: AnyTank
    request: Read
    offset: int

    def __call__(self) -> tuple[Fill, Times]:
        times = Times()
        rows = read(self.source, self.request, times)
        self.tank.put(self.offset, self.source.blocks.given_by(self.request), rows)
        return self, times


def fills(source: Source, windows: Iterable[Window]) -> Iterator[Fill]:
    for window in windows:
        kind: type[AnyTank] = OneRead if len(window.reads) == 1 else Tank
        if window.turns is not None and packed.suits(source):
            kind = packed.PackedTank
        tank, offset = kind(source.schema, window), 0
        for request in window.reads:
            yield Fill(source, tank, request, offset)
            offset += request.size


def filled(done: Iterator[tuple[Fill, Times]], times: Times) -> Iterator[Ready]:
    """Each window, once all of its fills are done."""
    for fill, spent in done:
        times.add(spent)
        if fill.offset + fill.request.size == fill.tank.window.held:
            yield fill.tank.drain()


def timed(pieces: Iterator[Any]) -> Iterator[tuple[Any, Times]]:
    started = time.perf_counter()
    for piece in pieces:
        yield piece, Times(fetch=time.perf_counter() - started)
        started = time.perf_counter()


def decode_piece(source: Source, fetched: tuple[Any, Times]) -> tuple[Rows, Times]:
    piece, times = fetched
    return decode(source, piece, times), times


def numbered(done: Iterator[tuple[Rows, Times]], times: Times) -> Iterator[Stretch]:
    first = 0
    for rows, spent in done:
        times.add(spent)
        if rows.size:
            yield Stretch(np.arange(first, first := first + rows.size), rows)

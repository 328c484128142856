"""Bringing windows of blocks into memory, the next one while the current one is delivered."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from feedline.core import columns
from feedline.core.blocks import Read
from feedline.core.rows import Rows
from feedline.core.schema import Schema
from feedline.core.source import Source, Times, read
from feedline.loader.jobs import Loaded
from feedline.order.windows import Window


class Tank:
    """Collects a window's reads. Dense columns are copied in as they come, by the readers."""

    def __init__(self, schema: Schema, window: Window) -> None:
        self.window = window
        self._schema = schema
        self._pieces: dict[int, Rows] = {}
        self._dense: dict[str, Any] = {
            name: columns.empty((len(window.members), *column.dims), column.dtype)
            for name, column in schema.items()
            if column.form == "dense" and not column.nullable and len(window.reads) > 1
        }

    def put(self, offset: int, rows: Rows) -> None:
        for name, values in self._dense.items():
            values[offset : offset + rows.size] = rows.columns[name]
        loose = {name: values for name, values in rows.columns.items() if name not in self._dense}
        self._pieces[offset] = Rows(loose, rows.size, rows.bad)

    def drain(self) -> Rows:
        rest = Rows.join([self._pieces.pop(offset) for offset in sorted(self._pieces)])
        found, self._dense = self._dense | rest.columns, {}
        return Rows({name: found[name] for name in self._schema}, rest.size, rest.bad)


@dataclass(frozen=True)
class Fill:
    """One read, and where in its tank it goes."""

    source: Source
    tank: Tank
    request: Read
    offset: int

    def __call__(self) -> tuple[Fill, Times]:
        times = Times()
        self.tank.put(self.offset, read(self.source, self.request, times))
        return self, times


def fills(source: Source, windows: Iterable[Window]) -> Iterator[Fill]:
    for window in windows:
        tank, offset = Tank(source.schema, window), 0
        for request in window.reads:
            yield Fill(source, tank, request, offset)
            offset += request.size


def filled(done: Iterator[tuple[Fill, Times]], times: Times) -> Iterator[Loaded]:
    """Each window, once all of its fills are done."""
    order = None
    for fill, spent in done:
        times.add(spent)
        window = fill.tank.window
        if not fill.offset:  # While the other reads are under way.
            order = window.order() if window.order else None
        if fill.offset + fill.request.size == len(window.members):
            yield Loaded(window.members, window.size, order, fill.tank.drain())

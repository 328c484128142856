"""A reader's data stores as one source for the engine."""

from __future__ import annotations

import bisect
import contextlib
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.compat.mlio.stores import DataStore
from feedline.core.rows_by_column import Rows
from feedline.core.schema import Column, Schema, array_column
from feedline.core.source import Hints, StreamingSource
from feedline.order.plan import IndexedRows
from feedline.stores.streams import OneWay, Stream

SIZE = "\0size"
"""The last column: each instance's stored bytes."""


@dataclass(frozen=True)
class Part(Rows):
    """Instances from the store with this number. A `failure` follows them, and ends the pass."""

    store: int = 0
    failure: Exception | None = None


class Instances(StreamingSource):
    """Like a pipe, it is only read from start to end. `learn` comes before the first pass."""

    sample_bytes = 1024
    value: Column
    """The one column, unless `features` is overridden."""

    def __init__(self, dataset: Sequence[DataStore], transform: Any = None) -> None:
        """`transform` has an `output_schema`, and runs only on the instances that are delivered."""
        self.dataset, self.transform = dataset, transform
        self.hints = Hints(remote=any(store._remote for store in dataset))
        self._previewed: dict[int, OneWay] = {}
        self._firsts: list[int] = []
        self._stores: list[int] = []

    def features(self) -> Schema | None:
        """The columns, or None if there are no instances. It reads only previews."""
        with contextlib.closing(self.pieces(preview=True)) as pieces:
            return {"value": self.value} if next(pieces, None) else None

    @abstractmethod
    def cut(self, store: int, preview: bool) -> Generator[Any, None, None]:
        """Read one store, in pieces that `part` decodes."""

    @abstractmethod
    def part(self, store: int, piece: Any) -> Part:
        """Decode a piece into the columns of `features`, followed by SIZE."""

    def learn(self) -> bool:
        if (features := self.features()) is not None:
            self.schema = {**features, SIZE: array_column(np.int64)}
            self.sample_bytes = sum(column.nbytes or 256 for column in self.schema.values())
        return features is not None

    def stream(self, store: int, preview: bool) -> Stream:
        stream = self._previewed.pop(store, None) or self.dataset[store]._stream()
        if preview and isinstance(stream, OneWay):
            self._previewed[store] = stream
        return stream

    def pieces(self, preview: bool = False) -> Generator[tuple[int, Any], None, None]:
        for store in range(len(self.dataset)):
            with contextlib.closing(self.cut(store, preview)) as pieces:
                for piece in pieces:
                    yield store, piece

    def decode(self, fetched: Any) -> Rows:
        part = self.part(*fetched)
        if part.failure is not None and not part.size:
            raise part.failure
        return part

    def followed(self, stretches: Iterator[IndexedRows]) -> Iterator[IndexedRows]:
        """Pass the rows on, note where each store starts for `locate`, and raise any failure."""
        self._firsts, self._stores = [], []
        for stretch in stretches:
            part = stretch.rows
            assert isinstance(part, Part)
            if self._stores[-1:] != [part.store]:
                self._stores.append(part.store)
                self._firsts.append(int(stretch.indices[0]))
            yield stretch
            if part.failure is not None:
                raise part.failure

    def locate(self, index: int) -> tuple[str, str | None]:
        at = bisect.bisect_right(self._firsts, index) - 1
        return self.dataset[self._stores[at]].id, f"instance {index - self._firsts[at]}"

    def close(self) -> None:
        while self._previewed:
            self._previewed.popitem()[1].close()

"""Samples by column on their way from a source to a batch, with those that are bad."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from feedline.core import column_ops
from feedline.core.arrow_text_columns import Texts
from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices
from feedline.core.schema import Schema

Sample: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Rows:
    """`size` samples. A row named in `bad` keeps its place and holds nothing of meaning."""

    columns: dict[str, Any]
    size: int
    bad: dict[int, BadSampleError] = field(default_factory=dict)

    @classmethod
    def filler(cls, schema: Schema, size: int) -> Rows:
        return cls({name: column_ops.filler(column, size) for name, column in schema.items()}, size)

    @classmethod
    def failed(cls, schema: Schema, size: int, error: BadSampleError) -> Rows:
        return cls(cls.filler(schema, size).columns, size, dict.fromkeys(range(size), error))

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        bad: dict[int, BadSampleError] = {}
        size = 0
        for part in parts:
            bad.update((size + row, error) for row, error in part.bad.items())
            size += part.size
        names = parts[0].columns
        joined = {name: column_ops.concatenate([p.columns[name] for p in parts]) for name in names}
        return cls(joined, size, bad)

    @classmethod
    def merge(cls, parts: Sequence[Rows], order: Indices) -> Rows:
        """`join(parts).take(order)` for a permutation, with one copy of each array."""
        arrays = [
            n for n, own in parts[0].columns.items() if type(own) is np.ndarray and own.ndim > 1
        ]
        others = [{n: own for n, own in part.columns.items() if n not in arrays} for part in parts]
        pairs = zip(parts, others, strict=True)
        rows = cls.join([replace(part, columns=own) for part, own in pairs]).take(order)
        places = np.split(
            np.argsort(order), np.cumsum([part.size for part in parts[:-1]], dtype=int)
        )
        for name in arrays:
            first = parts[0].columns[name]
            rows.columns[name] = out = column_ops.empty((rows.size, *first.shape[1:]), first.dtype)
            for part, own in zip(parts, places, strict=True):
                out[own] = part.columns[name]
        return replace(rows, columns={name: rows.columns[name] for name in parts[0].columns})

    def take(self, rows: Indices | slice) -> Rows:
        """Views for a slice, else copies. The rows must be in range."""
        picked: Any = range(self.size)[rows] if isinstance(rows, slice) else rows
        if isinstance(rows, slice) and picked == range(self.size):
            return self
        bad = {}
        if self.bad:
            hits = np.flatnonzero(np.isin(picked, list(self.bad)))
            bad = {row: self.bad[int(picked[row])] for row in hits.tolist()}
        taken = {name: column_ops.take(values, rows) for name, values in self.columns.items()}
        return Rows(taken, len(picked), bad)

    def finished(self) -> Rows:
        """With Python objects in place of `Texts`, as users get them."""
        late = {n: np.asarray(v) for n, v in self.columns.items() if isinstance(v, Texts)}
        return replace(self, columns=self.columns | late) if late else self

    def detached(self) -> Rows:
        """With nested values of their own. Rows that were taken share those with their origin."""
        own = {
            name: column_ops.objects(map(copy.deepcopy, values))
            for name, values in self.columns.items()
            if values.dtype.hasobject and not isinstance(values, Texts)
        }
        return Rows(self.columns | own, self.size, self.bad)

    def sample(self, row: int) -> Sample:
        return {name: column_ops.item(values, row) for name, values in self.columns.items()}

    @property
    def nbytes(self) -> int:
        return sum(map(column_ops.nbytes, self.columns.values()))


def regroup(chunks: Iterable[Rows], size: int) -> Iterator[Rows]:
    """The same rows, `size` at a time."""
    held: list[Rows] = []
    count = 0
    for chunk in chunks:
        start = 0
        while start < chunk.size:
            stop = min(chunk.size, start + size - count)
            held.append(chunk.take(slice(start, stop)))
            count, start = count + stop - start, stop
            if count == size:
                yield Rows.join(held)
                held, count = [], 0
    if held:
        yield Rows.join(held)

"""The option `fill` of `open`: values in place of missing ones."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.collate import lossless
from feedline.core.errors import UsageError
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema, choose
from feedline.sources.mapped import ColumnMap


def is_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value


class Filled(ColumnMap):
    """One value fills all masked columns. A dict fills the columns that it names, of any kind."""

    def __init__(self, before: Schema, fill: Any, place: str) -> None:
        if isinstance(fill, Mapping):
            given = {name: fill[name] for name in choose(before, list(fill), place)}
        else:
            given = {n: fill for n, c in before.items() if c.nullable and c.form == "dense"}
        self._fills = {}
        for name, value in given.items():
            column = before[name]
            if is_empty_list(value) and column.kind in ("ragged", "nested"):
                if column.kind == "nested":
                    self._fills[name] = value
                continue
            if column.form == "dense" and np.ndim(value) == 0:
                number = np.asarray(value)
                rounds = column.dtype.kind == "f" and number.dtype.kind in "iuf"
                value = number.astype(column.dtype) if rounds else lossless(number, column.dtype)
            elif not isinstance(value, {"text": str, "bytes": bytes}.get(column.kind, ())):
                value = None
            if value is None:
                raise UsageError(
                    f"{place}: column {name!r} is {column}, and cannot be filled with "
                    f"{given[name]!r}. Give each column its own value: fill={{{name!r}: ...}}."
                )
            self._fills[name] = value
        schema = {n: replace(c, nullable=False) if n in given else c for n, c in before.items()}
        super().__init__(schema)

    def _fill(self, name: str, values: Any, own: bool = False) -> Any:
        """Values that are our `own` may be changed in place."""
        value = self._fills[name]
        if isinstance(values, np.ma.MaskedArray):
            data: Any = np.ascontiguousarray(values.data) if own else values.data.copy()
            data.reshape(-1)[np.flatnonzero(np.ma.getmaskarray(values))] = value
            return data
        if is_empty_list(value):
            return column_ops.objects([] if each is None else each for each in values)
        if values.dtype.hasobject:
            values = np.asarray(values)
            return np.where(np.equal(values, np.array(None)), np.array([value], object), values)
        return np.where(np.isnan(values), value, values) if values.dtype.kind in "fcmM" else values

    def rows(self, rows: Rows) -> Rows:
        filled = {name: self._fill(name, rows.columns[name], own=True) for name in self._fills}
        return Rows(rows.columns | filled, rows.size, rows.bad)

    def sample(self, sample: Sample) -> Sample:
        for name, value in self._fills.items():
            column = self.schema[name]
            if sample[name] is None:
                sample[name] = (
                    np.full(column.dims, value) if column.form == "dense" else copy.copy(value)
                )
            elif column.form == "dense":
                sample[name] = self._fill(name, np.asanyarray(sample[name]))
        return sample

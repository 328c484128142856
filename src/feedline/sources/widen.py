"""One integer type for a column that parts store in several, as token ids often are."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.ragged import Ragged
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source
from feedline.sources.mapped import ColumnMap, mapped


def widened(parts: Sequence[Source], names: Collection[str]) -> list[Source]:
    """The parts, with each of these columns in the least integer type that holds all of theirs."""
    wide = {}
    for name in names:
        columns = [part.schema[name] for part in parts if name in part.schema]
        if columns and all(c.dtype.kind in "iu" and c.kind in ("array", "ragged") for c in columns):
            wide[name] = np.result_type(*(column.dtype for column in columns))
    out = []
    for part in parts:
        changed = {
            name: replace(column, dtype=wide[name])
            for name, column in part.schema.items()
            if name in wide and wide[name].kind in "iu" and wide[name] != column.dtype
        }
        out.append(mapped(part, _Cast({**part.schema, **changed}, changed)) if changed else part)
    return out


class _Cast(ColumnMap):
    def __init__(self, schema: Any, names: Collection[str]) -> None:
        super().__init__(schema)
        self._names = list(names)

    def _cast(self, name: str, values: Any) -> Any:
        if isinstance(values, Ragged):
            return Ragged(self._cast(name, values.values), values.shapes)
        return None if values is None else np.asanyarray(values).astype(self.schema[name].dtype)[()]

    def rows(self, rows: Rows) -> Rows:
        return replace(rows, columns=self.sample(rows.columns))

    def sample(self, sample: Sample) -> Sample:
        return sample | {name: self._cast(name, sample[name]) for name in self._names}

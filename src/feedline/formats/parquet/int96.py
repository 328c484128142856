"""Noticing INT96 times that do not fit nanoseconds, which pyarrow lets wrap around."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError


def require_unwrapped(table: Any, read_in_milliseconds: Callable[[], Any]) -> None:
    """Raises if a time lies outside the years 1678 to 2261.

    Writers of INT96 count microseconds, and wrapping around leaves a rest. So the second read,
    which tells for sure, is rare.
    """
    if not any((ticks % 1000).any() for _, ticks in _times(table, "ns")):
        return
    coarse = read_in_milliseconds()
    for name in table.column_names:
        pairs = zip(_times(table.select([name])), _times(coarse.select([name])), strict=True)
        for (unit, fine), (other, true) in pairs:
            if unit != other and (np.abs(fine // 10**6 - true) > 1).any():
                raise BadSampleError(
                    f"column {name!r} has an INT96 time outside the years 1678 to 2261, which "
                    'nanoseconds cannot hold. Open it with int96_unit="us"'
                )


def _times(table: Any, unit: str | None = None) -> Iterator[tuple[str, Any]]:
    """The unit and the ticks of each leaf of times, however deep it lies."""
    import pyarrow as pa

    pending = [array for column in table.columns for array in column.chunks]
    while pending:
        array = pending.pop()
        if pa.types.is_timestamp(array.type) and unit in (None, array.type.unit):
            yield array.type.unit, array.drop_null().view(pa.int64()).to_numpy()
        elif isinstance(array, pa.StructArray):
            pending += array.flatten()
        elif array.type.num_fields and hasattr(array, "values"):
            pending.append(array.values)

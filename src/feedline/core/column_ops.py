"""Operations on one column of several samples, whichever container holds it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.arrow_text_columns import Texts
from feedline.core.memory_pool import empty as empty
from feedline.core.ragged import Indices, Ragged
from feedline.core.schema import Column
from feedline.core.sparse import Sparse


def objects(values: Iterable[Any]) -> NDArray[Any]:
    """A flat object array, whatever the values look like."""
    return np.fromiter(values, object)


def take(values: Any, rows: Indices | slice) -> Any:
    """A view for a slice, else a copy. The rows must be in range."""
    if type(values) is np.ndarray and not isinstance(rows, slice) and values.flags.c_contiguous:
        out = empty((len(rows), *values.shape[1:]), values.dtype)
        # Any mode but "raise" writes straight into `out`.
        return values.take(rows, axis=0, out=out, mode="clip")
    return values[rows]


def concatenate(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if len(parts) == 1:
        return first
    if all(isinstance(part, Texts) for part in parts):
        return Texts.join(parts)
    if isinstance(first, Ragged):
        shapes = np.concatenate([part.shapes for part in parts])
        return Ragged(np.concatenate([part.values for part in parts]), shapes)
    if isinstance(first, Sparse):
        keys = concatenate([part.keys for part in parts])
        return Sparse(keys, concatenate([part.values for part in parts]), first.sample_shape)
    if isinstance(first, np.ma.MaskedArray):
        mask = np.concatenate([np.ma.getmaskarray(part) for part in parts])
        return np.ma.MaskedArray(np.concatenate([part.data for part in parts]), mask)
    if first.dtype.hasobject:
        return np.concatenate([np.asarray(part) for part in parts])
    out = empty((sum(map(len, parts)), *first.shape[1:]), first.dtype)
    return np.concatenate(parts, out=out)


def filler(column: Column, count: int) -> Any:
    """`count` samples of the column's `fill`, which is mostly 0, or empty ones."""
    if column.form == "dense":
        dense = np.zeros((count, *column.dims), column.dtype)
        if column.fill:
            dense.fill(column.fill)
        return np.ma.MaskedArray(dense, np.zeros(dense.shape, bool)) if column.nullable else dense
    if column.form == "ragged":
        return Ragged(np.empty(0, column.dtype), np.tile(column.dims, (count, 1)))
    if column.form == "sparse":
        none = np.zeros((count, 1), np.int64)
        keys, values = Ragged(np.empty(0, np.int64), none), Ragged(np.empty(0, column.dtype), none)
        return Sparse(keys, values, column.dims)
    return objects([{"text": "", "nested": None}.get(column.kind, b"")] * count)


def item(values: Any, row: int) -> Any:
    """One sample's value. A missing scalar is None."""
    value = values[row]
    return None if value is np.ma.masked else value


def conform(values: NDArray[Any], column: Column) -> Any:
    """An array as another library returned it, in the column's own container."""
    if column.form == "object":
        if values.ndim == 1 and not values.dtype.names:
            return values.astype(object, copy=False)
        return objects(values.tolist())
    if column.form == "ragged":
        arrays = [np.asarray(value) for value in values]
        return Ragged.from_arrays(arrays, column.dtype, len(column.shape))
    return np.require(values, column.dtype, ["C", "W"])


def nbytes(values: Any) -> int:
    """About how much memory the values take."""
    if isinstance(values, Ragged):
        return int(values.values.nbytes + values.shapes.nbytes + values.offsets.nbytes)
    if isinstance(values, Sparse):
        return nbytes(values.keys) + nbytes(values.values)
    if values.dtype.hasobject:
        # A fixed charge for Python's object, so that windows are the same in every version.
        return sum(64 + len(v if isinstance(v, str | bytes) else repr(v)) for v in values)
    return int(values.nbytes)

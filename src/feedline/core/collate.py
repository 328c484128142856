"""From loose samples to columns: inferring a schema, and holding every sample to it."""

from __future__ import annotations

import copy
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core import column_ops
from feedline.core.errors import BadSampleError, listing
from feedline.core.ragged import Ragged
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import BYTES, MEDIA, NESTED, TEXT, Column, Schema, array_column
from feedline.core.sparse import Sparse

RAGGED_OPTION = "If its shape varies, open the data with ragged=[{name!r}]"

Places: TypeAlias = Mapping[str, NDArray[Any]]
"""Where in the batch a sample's arrays will lie. One that is made right there is not copied."""
NOWHERE: Places = MappingProxyType({})
_IMMUTABLE = frozenset([str, bytes, int, float, bool, type(None)])


def as_sample(value: object) -> Sample:
    """A mapping as it is, a tuple by field or position, and anything else as `data`."""
    if isinstance(value, Mapping):
        return {str(name): part for name, part in value.items()}
    if isinstance(value, tuple):
        names = getattr(value, "_fields", range(len(value)))
        return {str(name): part for name, part in zip(names, value, strict=True)}
    return {"data": value}


def _as_array(value: Any) -> NDArray[Any] | None:
    """The value as an array of numbers or times, if it is one."""
    if not isinstance(value, np.ndarray):
        if value is None or isinstance(value, str | bytes | Mapping):
            return None
        try:
            if hasattr(value, "detach"):
                value = value.detach().cpu()
                value = value.float() if "bfloat" in str(value.dtype) else value  # NumPy has none.
            value = np.asarray(value)
        except (ValueError, TypeError, OverflowError):
            return None
    return None if value.dtype.hasobject or value.dtype.kind in "SUT" else value


def _as_sparse(value: Any) -> Sparse | None:
    scipy = sys.modules.get("scipy.sparse")
    if scipy is not None and scipy.issparse(value):
        value = Sparse.from_scipy(value)
    return value if isinstance(value, Sparse) and len(value) == 1 else None


def _as_object(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "SUT":
        return value.tolist()
    return bytes(value) if isinstance(value, bytearray) else value


def infer_column(values: Sequence[Any], ragged: bool = False) -> Column:
    """The narrowest column that holds all of these values."""
    present = [_as_object(value) for value in values if value is not None]
    missing = len(present) < len(values)
    if not present:
        return NESTED
    for column, kind in ((TEXT, str), (BYTES, bytes)):
        if all(isinstance(value, kind) for value in present):
            return replace(column, nullable=missing)
    if (sparse := _as_sparse(present[0])) is not None:
        return Column("sparse", sparse.dtype, sparse.sample_shape)
    # An empty list says nothing about dtype or axes.
    telling = [v for v in present if not (isinstance(v, list) and not v)] or present
    arrays = [array for array in map(_as_array, telling) if array is not None]
    if len(arrays) < len(telling) or len({array.ndim for array in arrays}) > 1:
        return NESTED
    if missing and arrays[0].ndim:
        return NESTED
    try:
        dtype = np.result_type(*{array.dtype for array in arrays})
    except TypeError:
        return NESTED
    axes = zip(*(array.shape for array in arrays), strict=True)
    shape = [sizes[0] if len(set(sizes)) == 1 and not ragged else None for sizes in axes]
    if len(telling) < len(present):
        shape[0] = None
    column = array_column(dtype, shape)
    masked = missing or any(isinstance(array, np.ma.MaskedArray) for array in arrays)
    return replace(column, nullable=masked and dtype.kind in "biu" and column.form == "dense")


def infer_schema(samples: Sequence[Sample], ragged: Collection[str] = ()) -> dict[str, Column]:
    """The columns of the first sample, each wide enough for all samples that have it."""
    return {
        name: infer_column([s[name] for s in samples if name in s], name in ragged)
        for name in samples[0]
    }


class Collator:
    """Collects up to `capacity` samples. Fixed shapes are written straight to their place."""

    def __init__(
        self,
        schema: Schema,
        capacity: int,
        shape_cure: str = RAGGED_OPTION,
        fresh: Collection[str] = (),
    ) -> None:
        """Nobody changes the arrays of the `fresh` columns after they are added."""
        self.size = 0
        self._fresh = fresh
        self._schema = schema
        self._shape_cure = shape_cure
        self._dense = {
            name: (
                column_ops.filler(column, capacity)
                if column.nullable
                else column_ops.empty((capacity, *column.dims), column.dtype)
            )
            for name, column in schema.items()
            if column.form == "dense"
        }
        self._loose: dict[str, list[Any]] = {n: [] for n in schema if n not in self._dense}

    def places(self, names: Iterable[str]) -> Places:
        """For the next sample."""
        return {name: self._dense[name][self.size] for name in names if name in self._dense}

    def add(self, sample: Sample) -> None:
        """Raises BadSampleError, and adds nothing, if the sample does not fit the schema."""
        if sample.keys() != self._schema.keys():
            raise BadSampleError(
                f"it has the columns {listing(sample)}, and others have {listing(self._schema)}"
            )
        fitted = [self._fit(name, column, sample[name]) for name, column in self._schema.items()]
        for name, value in zip(self._schema, fitted, strict=True):
            if name in self._dense:
                self._dense[name][self.size] = value
            else:
                self._loose[name].append(value if name in self._fresh else snapshot(value))
        self.size += 1

    def rows(self) -> Rows:
        out = {}
        for name, column in self._schema.items():
            if column.form == "dense":
                out[name] = self._dense[name][: self.size]
            elif column.form == "ragged":
                out[name] = Ragged.from_arrays(self._loose[name], column.dtype, len(column.shape))
            elif column.form == "sparse":
                out[name] = column_ops.concatenate(
                    [column_ops.filler(column, 0), *self._loose[name]]
                )
            else:
                out[name] = column_ops.objects(self._loose[name])
        return Rows(out, self.size)

    def _fit(self, name: str, column: Column, value: Any) -> Any:
        numeric = type(value) is np.ndarray and column.kind in ("array", *MEDIA)
        if numeric and (value.shape, value.dtype) == (column.shape, column.dtype):
            return value
        fitted: Any = None
        if column.form == "object":
            value = _as_object(value)
            kind = {"text": str, "nested": object}.get(column.kind, bytes)
            if isinstance(value, kind) or (value is None and column.nullable):
                return value
        elif column.form == "sparse":
            sparse = _as_sparse(value)
            if sparse is not None and (sparse.sample_shape, sparse.dtype) == (
                column.dims,
                column.dtype,
            ):
                fitted = sparse
        elif value is None:
            if column.form == "dense":
                absent = {"f": np.nan, "c": np.nan, "M": "NaT", "m": "NaT"}.get(column.dtype.kind)
                fitted = np.ma.masked if column.nullable else absent
        elif (array := _as_array(value)) is not None:
            fitted = self._fit_array(name, column, array)
        if fitted is None:
            raise BadSampleError(f"column {name!r} holds {repr(value)[:60]}, which is no {column}")
        return fitted

    def _fit_array(self, name: str, column: Column, array: NDArray[Any]) -> NDArray[Any] | None:
        if array.shape == (0,) and column.shape[:1] == (None,):
            return np.empty(column.dims, column.dtype)
        if array.ndim != len(column.shape) or any(
            wanted not in (None, size)
            for wanted, size in zip(column.shape, array.shape, strict=True)
        ):
            raise BadSampleError(
                f"column {name!r} has the shape {array.shape}, and other samples are {column}. "
                + self._shape_cure.format(name=name)
            )
        if np.ma.is_masked(array) and not column.nullable:
            if array.dtype.kind != "f":
                return None
            array = np.ma.filled(array, np.nan)
        return array if array.dtype == column.dtype else lossless(array, column.dtype)


def snapshot(value: Any) -> Any:
    """A copy, if need be: a data set or transform may fill the value again for the next sample."""
    if type(value) in _IMMUTABLE:
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        # A read-only array may still be a view of what changes.
        fixed = isinstance(value.base, bytes) and not value.flags.writeable
        return value if fixed else value.copy()
    if type(value) is list:  # `deepcopy` is slow on tokens, and on rows of numbers.
        if _IMMUTABLE.issuperset(map(type, value)):
            return value.copy()
        if all(type(item) is list for item in value):
            return list(map(snapshot, value))
    if hasattr(type(value), "clone"):  # A tensor.
        return value.clone()
    mutable = isinstance(value, list | dict | tuple | set | bytearray | np.ndarray | Sparse)
    return copy.deepcopy(value) if mutable or hasattr(type(value), "tocsr") else value


def lossless(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """The array in another dtype, unless that would change a value."""
    kinds = {array.dtype.kind, dtype.kind}
    if len(kinds) > 1 and not kinds <= set("biuf"):
        return None
    try:
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
            back = cast.astype(array.dtype)
    except (TypeError, ValueError):
        return None
    same = np.array_equal(back, array, equal_nan=array.dtype.kind in "fcmM")
    # A round trip between signed and unsigned integers hides a change of sign.
    return cast if same and (kinds != set("iu") or np.array_equal(cast, array)) else None


def collate(schema: Schema, samples: Iterable[Sample | BadSampleError], count: int) -> Rows:
    """`count` samples as rows. An error, or a sample that does not fit, becomes a bad row."""
    collator = Collator(schema, count)
    bad = {}
    for row, sample in enumerate(samples):
        try:
            if isinstance(sample, BadSampleError):
                raise sample
            collator.add(sample)
        except BadSampleError as error:
            bad[row] = error.with_traceback(None)
            collator.add(Rows.filler(schema, 1).sample(0))
    return Rows(collator.rows().columns, count, bad)

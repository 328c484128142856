"""Steps that take a column apart into simpler ones, and put it together again.

Their names stand in `feedline.json`, so a step is never changed or removed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.ragged import Ragged
from feedline.core.schema import BYTES, MEDIA, TEXT, Column, array_column
from feedline.core.sparse import Sparse
from feedline.formats.stored import nested


class Step(ABC):
    @abstractmethod
    def parts(self, column: Column) -> dict[str, Column] | None:
        """The simpler columns by the ending of their names, or None if this step does not apply."""

    @abstractmethod
    def split(self, column: Column, values: Any) -> Sequence[Any]: ...

    @abstractmethod
    def join(self, column: Column, parts: Sequence[Any]) -> Any: ...


class _Image(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        if column.kind not in MEDIA:
            return None
        return {"": BYTES if column.encoded else array_column(column.dtype, column.shape)}

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        return [values]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        return parts[0]


class _Missing(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        if not column.nullable:
            return None
        return {"": replace(column, nullable=False), ".missing": array_column(bool, column.shape)}

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        if column.form == "dense":
            return [values.filled(0), np.ma.getmaskarray(values)]
        missing = np.array([value is None for value in values], bool)
        return [np.where(missing, column_ops.filler(column, 1), values), missing]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        if column.form == "dense":
            return np.ma.MaskedArray(*parts)
        return np.where(parts[1], np.array([None]), parts[0])


class _Sparse(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        if column.kind != "sparse":
            return None
        return {"": array_column(column.dtype, [None]), ".keys": array_column(np.int64, [None])}

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        return [values.values, values.keys]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        return Sparse(parts[1], parts[0], column.dims)


class _Json(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        return {"": TEXT} if column.kind == "nested" else None

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        return [column_ops.objects(map(nested.dumps, values))]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        # The filler in a bad row is empty text.
        return column_ops.objects(nested.loads(text) if text else None for text in parts[0])


class _Utf8(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        return {"": BYTES} if column.kind == "text" else None

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        return [column_ops.objects(text.encode() for text in values)]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        return column_ops.objects(data.decode() for data in parts[0])


class _Octets(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        return {"": array_column(np.uint8, [None])} if column.kind == "bytes" else None

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        return [_ragged_of(values, np.dtype(np.uint8))]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        return column_ops.objects(part.tobytes() for part in parts[0])


class _Shapes(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        if column.kind != "ragged" or len(column.shape) == 1:
            return None
        return {
            "": array_column(column.dtype, [None]),
            ".shape": array_column(np.int64, [len(column.shape)]),
        }

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        return [Ragged(values.values, np.diff(values.offsets)[:, None]), values.shapes]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        if not np.array_equal(parts[1].prod(axis=1), parts[0].shapes[:, 0]):
            raise ValueError("the stored shapes do not fit the values")
        return Ragged(parts[0].values, parts[1])


class _Ticks(Step):
    def parts(self, column: Column) -> dict[str, Column] | None:
        is_time = column.kind == "array" and column.dtype.kind in "mM"
        return {"": array_column(np.int64, column.shape)} if is_time else None

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        return [values.view(np.int64)]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        return parts[0].view(column.dtype)


class _Raw(Step):
    """An array's little-endian bytes."""

    def parts(self, column: Column) -> dict[str, Column] | None:
        return {"": BYTES} if column.kind in ("array", "ragged") else None

    def split(self, column: Column, values: Any) -> Sequence[Any]:
        little = column.dtype.newbyteorder("<")
        return [column_ops.objects(np.asarray(value, little).tobytes() for value in values)]

    def join(self, column: Column, parts: Sequence[Any]) -> Any:
        flat = _ragged_of(parts[0], column.dtype)
        if column.kind == "ragged":
            return flat
        if (flat.shapes * column.dtype.itemsize != column.nbytes).any():
            raise ValueError(f"a sample does not have {column.nbytes} bytes")
        return flat.values.reshape(len(flat), *column.dims)


def _ragged_of(contents: Sequence[bytes], dtype: np.dtype[Any]) -> Ragged:
    arrays = [np.frombuffer(data, dtype.newbyteorder("<")) for data in contents]
    return Ragged.from_arrays(arrays, dtype, 1)


STEPS: dict[str, Step] = {
    "image": _Image(),
    "missing": _Missing(),
    "sparse": _Sparse(),
    "json": _Json(),
    "utf8": _Utf8(),
    "shapes": _Shapes(),
    "ticks": _Ticks(),
    "raw": _Raw(),
    "octets": _Octets(),
}
"""In the order in which they are tried."""

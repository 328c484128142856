"""How a column is stored as a feature, and reading it: from one record, or from many."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices, Ragged
from feedline.core.schema import Column
from feedline.formats.tfrecord import wire
from feedline.formats.tfrecord.example import BYTES_LIST, FLOAT_LIST, INT64_LIST, KINDS, values_of

_NATIVE = {np.dtype(np.int64): INT64_LIST, np.dtype(np.float32): FLOAT_LIST}


def holds(column: Column) -> bool:
    if column.nullable or column.kind not in ("array", "ragged", "text", "bytes"):
        return False
    return column.kind != "ragged" or column.shape == (None,)


@dataclass(frozen=True)
class Feature:
    """`kind` is the list that holds the column. Arrays in a bytes list are little-endian."""

    name: str
    column: Column
    kind: str | None
    optional: bool = False

    @classmethod
    def written(cls, name: str, column: Column) -> Feature:
        scalar = column.kind == "array" and not column.shape
        return cls(name, column, _NATIVE.get(column.dtype, BYTES_LIST) if scalar else BYTES_LIST)

    @property
    def _unit(self) -> int:
        """How many numbers make one sample, or one step along a varying first axis."""
        return math.prod(size for size in self.column.shape if size is not None)

    def encode(self, value: Any) -> Any:
        if self.kind != BYTES_LIST:
            return value.item()
        if self.column.form == "object":
            return value.encode() if self.column.kind == "text" else value
        return np.asarray(value, self.column.dtype.newbyteorder("<")).tobytes()

    def read_one(self, message: Any) -> Any:
        """The value in protobuf's `Feature`, or in None for a record without it."""
        column = self.column
        kind, values = values_of(message)
        if kind is None:
            return self._absent()
        if column.kind == "nested":
            return list(values)
        if kind != self.kind:
            raise self._misfit(f"is a {kind}, and a {self.kind} elsewhere. Leave it out: columns=")
        if kind != BYTES_LIST:
            if not column.shape and len(values) == 1:
                return column.dtype.type(values[0])
            numbers = np.array(values, column.dtype)
        elif len(values) > 1:
            raise self._misfit(f"has {len(values)} values, not one", "ragged")
        elif column.form == "object":
            return self._text(values[0]) if column.kind == "text" else values[0]
        else:
            data = values[0]
            if len(data) % column.dtype.itemsize:
                raise self._misfit(f"has {len(data)} bytes, which are no {column}. Check raw=")
            numbers = np.frombuffer(data, column.dtype.newbyteorder("<")).astype(column.dtype)
        if column.form == "dense" and len(numbers) == self._unit:
            return numbers.reshape(column.dims)
        if column.form == "ragged" and not len(numbers) % self._unit:
            return numbers.reshape(len(numbers) // self._unit, *column.dims[1:])
        problem = f"has {len(numbers)} values, which are no {column}"
        if kind == BYTES_LIST:
            raise self._misfit(f"{problem}. Check raw=")
        raise self._misfit(problem, "ragged")

    def _absent(self) -> Any:
        column = self.column
        if not self.optional:
            if column.encoded or (self.kind == BYTES_LIST and column.form != "object"):
                raise self._misfit("is missing. Leave it out: columns=")
            raise self._misfit("is missing", "optional")
        if column.form == "ragged":
            return np.empty(column.dims, column.dtype)
        if column.form == "dense" and not column.nullable:
            return np.full(column.dims, np.nan, column.dtype)
        if column.shape:
            return np.ma.MaskedArray(np.zeros(column.dims, column.dtype), True)
        return [] if column.kind == "nested" else None

    def _text(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise self._misfit(f"holds {data[:40]!r}, which is no UTF-8. Check text=") from None

    def _misfit(self, problem: str, option: str | None = None) -> BadSampleError:
        cure = f". Open the data with {option}=[{self.name!r}]" if option else ""
        return BadSampleError(f"feature {self.name!r} {problem}{cure}")

    def read_many(self, buffer: wire.Buffer, lists: wire.Lists) -> tuple[Any, wire.Mask]:
        """The column, and which of its rows are right. The others are left to `read_one`."""
        column, count = self.column, len(lists.kinds)
        if self.kind is None:
            return column_ops.objects([] for _ in range(count)), lists.kinds == 0
        fits = lists.kinds == KINDS.index(self.kind) + 1
        missing = (lists.kinds == 0) & self.optional
        if column.form == "object":
            values = self._objects(buffer, lists.starts, lists.sizes * fits, fits)
            values[missing] = None
            return values, fits | missing
        flat, counts = self._numbers(buffer, lists, fits)
        if column.form == "ragged":
            shapes = np.tile(np.array(column.dims, np.int64), (count, 1))
            shapes[:, 0] = counts * fits // self._unit
            return Ragged(flat, shapes), fits | missing
        if fits.all():
            values = flat.reshape(count, *column.dims)
        else:
            values = np.zeros((count, *column.dims), column.dtype)
            values[fits] = flat.reshape(int(fits.sum()), *column.dims)
        if column.nullable:
            values = np.ma.MaskedArray(values, np.repeat(missing, self._unit).reshape(values.shape))
        elif missing.any():
            values[missing] = np.nan
        return values, fits | missing

    def _numbers(self, buffer: wire.Buffer, lists: wire.Lists, fits: Any) -> tuple[Any, Indices]:
        """The numbers of the rows that fit, and each row's count. Misfits are cleared in `fits`."""
        column = self.column
        if self.kind == INT64_LIST:
            flat, counts = wire.varints(buffer, lists.starts, lists.sizes * fits)
            fits &= counts == self._unit if column.form == "dense" else counts >= 0
            return (flat if fits.all() else flat[np.repeat(fits, counts.clip(0))]), counts
        if column.form == "dense":
            fits &= lists.sizes == column.nbytes
            data = wire.table(buffer, lists.starts[fits], column.nbytes).reshape(-1)
        else:
            fits &= lists.sizes % (self._unit * column.dtype.itemsize) == 0
            data = wire.joined(buffer, lists.starts[fits], lists.sizes[fits])
        flat = data.view(column.dtype.newbyteorder("<")).astype(column.dtype, copy=False)
        return flat, lists.sizes // column.dtype.itemsize

    def _objects(self, buffer: wire.Buffer, starts: Indices, sizes: Indices, fits: Any) -> Any:
        view = buffer.data
        spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        values = column_ops.objects([view[start:stop].tobytes() for start, stop in spans])
        if self.column.kind == "text":
            try:
                return column_ops.objects([value.decode() for value in values])
            except UnicodeDecodeError:
                fits[:] = False
        return values

"""How a column is stored in a protobuf record, and reading it from one."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.ragged import Ragged
from feedline.core.schema import BYTES, NESTED, Column, array_column
from feedline.core.sparse import Sparse
from feedline.formats.recordio import messages
from feedline.formats.recordio.messages import FEATURES, LABEL, Key

_PREFIX = "label_"
_DTYPES: dict[str, np.dtype[Any]] = {
    f"{name}_tensor": np.dtype(name) for name in ("float32", "float64", "int32")
}
_MOST_AXES = 31


def holds(column: Column) -> bool:
    # A tensor without values would be read as a sparse one.
    numbers = column.dtype in _DTYPES.values() and 0 not in column.shape
    return column == BYTES or (
        numbers and column.kind in ("array", "sparse") and not column.nullable
    )


def name_of(key: Key) -> str:
    return _PREFIX * (key[0] == LABEL) + key[1].decode(errors="backslashreplace")


@dataclass(frozen=True)
class Feature:
    name: str
    key: Key
    column: Column

    @classmethod
    def written(cls, name: str, column: Column) -> Feature:
        field = LABEL if name.startswith(_PREFIX) else FEATURES
        return cls(name, (field, name.removeprefix(_PREFIX).encode()), column)

    @classmethod
    def found(cls, key: Key, data: bytes, ragged: Collection[str]) -> Feature:
        """The column that one record's value stands for."""
        name, (kind, tensor) = name_of(key), messages.tensor_of(data)
        if kind is None:
            raise BadSampleError(f"feature {name!r} has no value of a known type")
        if kind == "bytes":
            single = len(tensor.values) == 1 and name not in ragged
            return cls(name, key, BYTES if single else NESTED)
        shape = tuple(tensor.shape)
        if tensor.keys and not shape:
            raise BadSampleError(f"feature {name!r} has keys, and no shape that they point into")
        if len(shape) > _MOST_AXES or math.prod(size or 1 for size in shape) >> 63:
            raise BadSampleError(f"feature {name!r} has a shape that no array can have")
        if tensor.keys or (shape and not tensor.values and name not in ragged):
            return cls(name, key, Column("sparse", _DTYPES[kind], shape))
        dims = [None] if name in ragged else shape or [len(tensor.values)]
        return cls(name, key, array_column(_DTYPES[kind], dims))

    @property
    def kind(self) -> str:
        return "bytes" if self.column.form == "object" else f"{self.column.dtype.name}_tensor"

    @property
    def size(self) -> int:
        """How many elements the shape has."""
        return math.prod(self.column.dims)

    def encode(self, value: Any) -> bytes:
        message = messages.classes()[1]()
        tensor, column = getattr(message, self.kind), self.column
        if column.form == "object":
            tensor.values.append(value)
        elif column.form == "sparse":
            tensor.values.extend(value.values.values.tolist())
            tensor.keys.extend(value.keys.values.tolist())
        else:
            tensor.values.extend(np.ravel(value).tolist())
        if column.form == "sparse" or len(column.shape) > 1:
            tensor.shape.extend(column.shape)
        return bytes(message.SerializeToString())

    def read(self, data: bytes | None) -> Any:
        """The value in an entry, or the error for a record without one."""
        if data is None:
            raise self._misfit("is missing")
        column, (kind, tensor) = self.column, messages.tensor_of(data)
        if kind != self.kind:
            raise self._misfit(f"is {kind or 'of no known type'}, and {self.kind} elsewhere")
        count = len(tensor.values)
        if column.kind == "nested":
            return list(tensor.values)
        if column.kind == "bytes":
            if count != 1:
                raise self._misfit(f"has {count} values, and one elsewhere", varies=True)
            return tensor.values[0]
        values, shape = np.array(tensor.values[:], column.dtype), tuple(tensor.shape)
        if column.form == "sparse":
            return self._sparse(tensor.keys[:], values, shape)
        if tensor.keys:
            raise self._misfit("is sparse, and dense elsewhere")
        if shape and math.prod(shape) != count:
            raise self._misfit(f"has {count} values, which do not fill its shape {shape}")
        shape = shape or (count,)
        if shape == (column.shape or (1,)):
            return values.reshape(column.dims)
        if column.form == "ragged" and len(shape) == 1:
            return values
        raise self._misfit(f"has the shape {shape}, and is {column} elsewhere", len(shape) == 1)

    def _sparse(self, keys: list[int], values: Any, shape: tuple[int, ...]) -> Sparse:
        if len(keys) != len(values):
            raise self._misfit(f"is sparse, and has {len(values)} values for {len(keys)} keys")
        if shape != self.column.shape:
            raise self._misfit(f"has the shape {shape}, and {self.column.shape} elsewhere")
        if keys and max(keys) >= self.size:
            raise self._misfit(f"has the key {max(keys)}, which lies outside its shape {shape}")
        counts = [[len(keys)]]
        return Sparse(Ragged(np.array(keys, np.int64), counts), Ragged(values, counts), shape)

    def _misfit(self, problem: str, varies: bool = False) -> BadSampleError:
        cure = f". If its length varies, open the data with ragged=[{self.name!r}]"
        return BadSampleError(f"feature {self.name!r} {problem}{cure * varies}")

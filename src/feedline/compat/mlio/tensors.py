"""Tensors. Dense ones are NumPy arrays underneath, since only those can lend out a buffer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from feedline.compat.mlio.enums import Numbered
from feedline.core.errors import UsageError
from feedline.core.sparse import Sparse


class DataType(Numbered):
    SIZE = 0
    FLOAT16 = 1
    FLOAT32 = 2
    FLOAT64 = 3
    INT8 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    UINT8 = 8
    UINT16 = 9
    UINT32 = 10
    UINT64 = 11
    STRING = 12


DTYPES: dict[DataType, np.dtype[Any]] = {
    each: np.dtype({"SIZE": "uint64", "STRING": "object"}.get(each.name, each.name.lower()))
    for each in DataType
}
_DATA_TYPES = {dtype: each for each, dtype in DTYPES.items()}


def data_type_of(dtype: np.dtype[Any]) -> DataType:
    if dtype not in _DATA_TYPES:
        raise UsageError(f"A tensor cannot hold {dtype}. Convert it to integers, floats or str.")
    return _DATA_TYPES[dtype]


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class DeviceKind(Numbered):
    cpu = 0


@dataclass(frozen=True)
class Device:
    kind: DeviceKind = DeviceKind.cpu
    id: int = 0


class _Buffer(np.ndarray[Any, Any]):
    """An ndarray subclass whose slices and arithmetic results are plain arrays."""

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return np.asarray(array)[()] if scalar else np.asarray(array)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.data_type.name} {self.shape}>"

    __str__ = __repr__

    @property
    def data_type(self) -> DataType:
        return data_type_of(self.dtype)


class DeviceArray(_Buffer):
    """A tensor's flat memory."""

    @property
    def device(self) -> Device:  # type: ignore[override]
        return Device()


class Tensor:
    """`shape` and `strides` count elements."""

    __slots__ = ()


def _flat(data: Any, copy: bool) -> NDArray[Any]:
    array = np.asarray(memoryview(data) if isinstance(data, bytes) else data)
    if array.dtype.kind in "UT":
        array = array.astype(object)
    data_type_of(array.dtype)
    if not copy and not array.flags.c_contiguous:
        raise UsageError("The data is not contiguous, so it cannot be shared. Pass copy=True.")
    return array.flatten() if copy else array.reshape(-1)


class DenseTensor(Tensor, _Buffer):
    def __new__(
        cls,
        shape: Sequence[int],
        data: Any,
        strides: Sequence[int] | None = None,
        copy: bool = True,
    ) -> DenseTensor:
        flat, steps = _flat(data, copy), tuple(strides or row_major(shape))
        if len(steps) != len(shape) or min(*shape, *steps, 0, 0) < 0:
            raise UsageError(f"The strides {steps} do not fit the shape {tuple(shape)}.")
        if (reach := _reach(shape, steps)) > len(flat):
            raise UsageError(f"The shape {tuple(shape)} needs {reach} elements, not {len(flat)}.")
        return as_strided(flat, shape, [step * flat.itemsize for step in steps]).view(cls)

    @property  # type: ignore[misc]
    def strides(self) -> tuple[int, ...]:
        array = np.asarray(self)
        if array.flags.c_contiguous:
            return row_major(self.shape)
        return tuple(step // self.itemsize for step in array.strides)

    @property
    def data(self) -> DeviceArray:  # type: ignore[override]
        reach = _reach(self.shape, self.strides)
        return as_strided(np.asarray(self), [reach], [self.itemsize]).view(DeviceArray)


def _reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    last = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    return 0 if 0 in shape else last + 1


class CooTensor(Tensor):
    """`coords` has one list of indices for each axis."""

    def __init__(
        self, shape: Sequence[int], data: Any, coords: Sequence[Any], copy: bool = True
    ) -> None:
        self.shape = tuple(shape)
        self._values = _flat(data, copy)
        axes = [_flat(axis, copy) for axis in coords]
        if len(axes) != len(shape) or not all(
            len(axis) == len(self._values)
            and (not len(axis) or (axis.dtype.kind in "iu" and 0 <= axis.min() <= axis.max() < n))
            for axis, n in zip(axes, shape, strict=True)
        ):
            raise UsageError(
                f"coords must give each of the {len(self._values)} values a place in {self.shape}."
            )
        self._coords: Sparse | Sequence[NDArray[Any]] = [
            axis.astype(np.int64, copy=False) for axis in axes
        ]

    @classmethod
    def _of(cls, sparse: Sparse) -> CooTensor:
        tensor = cls.__new__(cls)
        tensor.shape, tensor._values, tensor._coords = sparse.shape, sparse.values.values, sparse
        return tensor

    @property
    def data_type(self) -> DataType:
        return data_type_of(self._values.dtype)

    @property
    def strides(self) -> tuple[int, ...]:
        return row_major(self.shape)

    @property
    def data(self) -> DeviceArray:
        return self._values.view(DeviceArray)

    def indices(self, dim: int) -> DeviceArray:
        if isinstance(self._coords, Sparse):
            keys, dims = self._coords.keys, self.shape[1:]
            rows = np.arange(len(keys)).repeat(keys.shapes[:, 0])
            rest = np.unravel_index(keys.values, dims) if len(dims) > 1 else [keys.values]
            self._coords = [rows, *map(np.ascontiguousarray, rest)]
        return self._coords[dim].view(DeviceArray)

    def __repr__(self) -> str:
        return f"<CooTensor {self.data_type.name} {self.shape}, {len(self._values)} values>"


def tensor_of(values: Any) -> DenseTensor | CooTensor:
    """A batch's column, uncopied. Scalars get an axis of length 1."""
    if type(values) is Sparse:
        return CooTensor._of(values)
    dense: DenseTensor = (values[:, None] if values.ndim == 1 else values).view(DenseTensor)
    return dense

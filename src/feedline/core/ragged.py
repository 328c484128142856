"""Arrays of varying shape, held in one flat array."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.memory_pool import empty
from feedline.jit.loading import GATHER, GATHER_BYTES

Indices: TypeAlias = NDArray[np.int64]

_LONG = 64
"""Samples with this many values on average are quicker to copy one by one than by an index."""
_LEAST_UNLOCKED_BYTES = 64 << 10
"""NumPy lets go of the GIL for each copy. For less, getting it back takes longer than copying."""


def run_starts(starts: Indices, lengths: Indices) -> Indices:
    """Which of these spans do not begin where the one before ends."""
    begins = np.ones(max(1, len(starts)), bool)
    begins[1:] = starts[1:] != (starts + lengths)[:-1]
    return begins.nonzero()[0]


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """`arange(start, start + length)` for each pair, joined."""
    ends = np.cumsum(lengths)
    total = int(ends[-1]) if len(ends) else 0
    out = np.arange(total, dtype=np.int64)
    out += np.repeat(starts - (ends - lengths), lengths)
    return out


def edges(lengths: Any) -> Indices:
    """Where each of several consecutive runs starts, and where the last one ends."""
    out = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=out[1:])
    return out


def copy_runs(out: Any, places: Indices, source: Any, starts: Indices, lengths: Indices) -> None:
    table = np.array([places, starts, lengths], np.int64)
    short = out.nbytes < _LEAST_UNLOCKED_BYTES * len(lengths)
    if short and source.flags.c_contiguous and not source.dtype.hasobject:
        table *= out.itemsize
        out, source = out.view(np.uint8), source.view(np.uint8)
        kernel = GATHER.get(source.nbytes >= GATHER_BYTES)
        if kernel and kernel.copy_runs(source, table, out):
            return
        out, source = out.data, source.data
    for place, start, length in zip(*table.tolist(), strict=True):
        out[place : place + length] = source[start : start + length]


class Ragged:
    """One array for each sample, all of one dtype and number of axes.

    `r[i]` is sample i's array, and `r.padded(fill)` is dense. Sample i has the shape
    `shapes[i]`, and its elements are `values[offsets[i]:offsets[i + 1]]`.
    """

    def __init__(self, values: NDArray[Any], shapes: Any) -> None:
        self.values: Any = values
        self.shapes: Indices = np.asarray(shapes, np.int64)
        self.offsets = edges(self.shapes.prod(axis=1))
        if values.shape != (self.offsets[-1],):
            raise ValueError(f"the shapes ask for {self.offsets[-1]} values, not {values.shape}")
        self._convert: Callable[[NDArray[Any]], Any] | None = None

    @classmethod
    def from_arrays(cls, arrays: Sequence[NDArray[Any]], dtype: Any, ndim: int) -> Ragged:
        flat = [array.reshape(-1) for array in arrays]
        values = np.concatenate(flat, dtype=dtype) if flat else np.empty(0, dtype)
        shapes = np.array([array.shape for array in arrays], np.int64)
        return cls(values, shapes.reshape(len(arrays), ndim))

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.shapes)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Any:
        """One sample's array, or a Ragged for a slice or a list of rows."""
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            flat = self.values[int(self.offsets[row]) : int(self.offsets[row + 1])]
            shape = tuple(self.shapes[row].tolist())
            if hasattr(flat, "reshape") or self._convert is None:
                return flat.reshape(shape)
            return self._convert(np.asarray(flat).reshape(shape))
        taken = Ragged.__new__(Ragged)
        taken.values, taken.offsets = self._values_of(self._as_numpy(), rows)
        taken.shapes, taken._convert = self.shapes[rows], None
        return taken if self._convert is None else taken._converted(self._convert)

    def _as_numpy(self) -> NDArray[Any]:
        """Read anew each time, because the user may have changed a tensor in place."""
        return np.asarray(self.values.cpu() if hasattr(self.values, "cpu") else self.values)

    def _values_of(self, host: NDArray[Any], rows: Any) -> tuple[NDArray[Any], Indices]:
        """With their offsets."""
        if isinstance(rows, slice) and rows.step in (None, 1):
            start, stop, _ = rows.indices(len(self))
            limits = self.offsets[start : max(start, stop) + 1]
            return host[limits[0] : limits[-1]], limits - limits[0]
        starts, stops = self.offsets[:-1][rows], self.offsets[1:][rows]
        offsets = edges(stops - starts)
        if offsets[-1] <= _LONG * len(starts):
            return host[ranges(starts, stops - starts)], offsets
        out = empty([offsets[-1]], host.dtype)
        copy_runs(out, offsets[:-1], host, starts, stops - starts)
        return out, offsets

    def padded(self, fill: Any = 0) -> Any:
        """A dense array as large as the largest sample on each axis, with `fill` at the ends."""
        values = self.values
        if not hasattr(values, "masked_scatter"):
            out = self._padded(self._as_numpy(), fill)
            return out if self._convert is None else self._convert(out)
        if values.is_cpu and not values.requires_grad and "bfloat" not in str(values.dtype):
            # NumPy is several times quicker, and starts no team of threads.
            filler = values.new_full((), fill).numpy()
            return sys.modules["torch"].from_numpy(self._padded(values.numpy(), filler))
        mask = self._padded(np.ones(self.offsets[-1], bool), False)
        dense = values.new_full(mask.shape, fill)
        return dense.masked_scatter(values.new_tensor(mask).bool(), values)

    def _padded(self, host: NDArray[Any], fill: Any) -> NDArray[Any]:
        largest = self.shapes.max(axis=0, initial=0)
        out = empty((len(self), *largest.tolist()), host.dtype)
        np.copyto(out, fill, "unsafe")
        if not (self.shapes[:, 1:] == largest[1:]).all():
            for row, shape in enumerate(self.shapes.tolist()):
                flat = host[self.offsets[row] : self.offsets[row + 1]]
                out[row][tuple(map(slice, shape))] = flat.reshape(shape)
        elif len(host) > _LONG * len(self):
            places = np.arange(len(self)) * out[0].size
            copy_runs(out.reshape(-1), places, host, self.offsets[:-1], np.diff(self.offsets))
        else:
            kept = np.arange(largest[0]) < self.shapes[:, :1]
            out[kept] = host.reshape(int(self.shapes[:, 0].sum()), *largest[1:])
        return out

    def to(self, device: Any, non_blocking: bool = False) -> Ragged:
        """The same samples on a torch device, if the values are a torch tensor."""
        if not hasattr(self.values, "to"):
            return self
        other = copy.copy(self)
        other.values = self.values.to(device, non_blocking=non_blocking)
        other._convert = functools.partial(
            sys.modules["torch"].as_tensor, device=other.values.device
        )
        return other

    def _converted(self, convert: Callable[[NDArray[Any]], Any]) -> Ragged:
        """The same samples as a framework's tensors."""
        other = copy.copy(self)
        other.values, other._convert = convert(self.values), convert
        return other

    def __repr__(self) -> str:
        return f"Ragged({len(self)} samples, {self.dtype})"

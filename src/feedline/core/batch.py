"""Several samples, by column."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from feedline.core.arrow_text_columns import Texts
from feedline.core.errors import warn
from feedline.core.ragged import Indices, Ragged
from feedline.core.rows_by_column import Rows

_LEAST_TEXTS = 256
"""So many become Python objects in one call, however small the batches are."""


class Batch(dict[str, Any]):
    """A dict of columns. It belongs to whoever receives it and is never overwritten.

    The constructor is dict's own, because frameworks rebuild mappings by calling their type.
    A batch that was rebuilt so knows its size, and warns when it is asked for its indices.
    """

    _indices: Indices | None = None
    _padding = 0

    @property
    def indices(self) -> Indices:
        """Each sample's position in the data set."""
        indices = self._indices if self._indices is not None else self._recovered()
        return np.full(self.size, -1, np.int64) if indices is None else indices

    @property
    def padding(self) -> int:
        """How many trailing samples are filler: zeros or empty, with index -1."""
        if self._indices is None and "_padding" not in vars(self):
            self._recovered()
        return self._padding

    @padding.setter
    def padding(self, count: int) -> None:
        self._padding = count

    def _recovered(self) -> Indices | None:
        """DistributedDataParallel rebuilds a moved batch, of the same tensors."""
        for moved in [each() for each in _moved]:
            same = moved and any(moved.get(name) is own for name, own in self.items())
            if moved and same and moved.size == self.size:
                self._indices, self._padding = moved._indices, moved._padding
                return self._indices
        warn(
            "This batch was rebuilt from its columns, and has lost its indices and its padding. "
            "Every index reads -1, as if all were filler. Move it with batch.to(device), or keep "
            "what you need as a column, in a batch_transform."
        )
        return None

    @property
    def size(self) -> int:
        """The number of samples, filler included."""
        if self._indices is not None:
            return len(self._indices)
        return len(next(iter(self.values()), ()))

    def copy(self) -> Batch:
        return with_columns(self, self)

    def to(self, device: Any, non_blocking: bool = False) -> Batch:
        """The same samples with their torch tensors on `device`. Other columns stay as they are."""
        moved = with_columns(self, {n: to_device(v, device, non_blocking) for n, v in self.items()})
        if moved._indices is not None:
            _moved.append(weakref.ref(moved))
        return moved


_moved: deque[weakref.ref[Batch]] = deque(maxlen=8)
Origin: TypeAlias = tuple[Indices, int]
"""A batch's indices and padding."""


def to_device(value: Any, device: Any, non_blocking: bool) -> Any:
    if isinstance(value, dict):
        return {name: to_device(own, device, non_blocking) for name, own in value.items()}
    if type(value) in (list, tuple):
        return type(value)(to_device(own, device, non_blocking) for own in value)
    return value.to(device, non_blocking=non_blocking) if hasattr(value, "to") else value


def origin_of(batch: Batch) -> Origin | None:
    return None if batch._indices is None else (batch._indices, batch._padding)


def rebuilt(columns: Iterable[tuple[str, Any]], origin: Origin | None) -> Batch:
    """After a tree map. The indices still hold if a column has an entry for each."""
    batch = Batch(columns)
    if origin is not None and len(origin[0]) in map(_length, batch.values()):
        batch._indices, batch._padding = origin
    return batch


def _length(value: Any) -> int | None:
    shape: Any = (len(value),) if isinstance(value, Ragged) else getattr(value, "shape", ())
    return shape[0] if len(shape) else None


def make_batch(columns: Any, indices: Indices, padding: int = 0) -> Batch:
    batch = Batch(columns)
    batch._indices = indices
    if padding:
        batch._padding = padding
    return batch


def with_columns(batch: Batch, columns: Mapping[str, Any]) -> Batch:
    """Other columns for the same samples."""
    return (
        Batch(columns)
        if batch._indices is None
        else make_batch(columns, batch._indices, batch._padding)
    )


@dataclass(frozen=True)
class BatchViews:
    """`steps` batches as views of the columns. They do not overlap, so each is its taker's alone.

    Each is made when it is asked for. That holds the GIL in any thread, and this way a batch's
    objects reuse the memory of the one before, and the garbage collector is not woken.
    """

    columns: dict[str, Any]
    indices: Indices
    steps: int

    def __iter__(self) -> Iterator[Batch]:
        if self.steps == 1:
            yield make_batch(Rows(self.columns, len(self.indices)).finished().columns, self.indices)
            return
        size = len(self.indices) // self.steps
        pieces = [_views(values, size) for values in self.columns.values()]
        pairs = map(zip, itertools.repeat(list(self.columns)), zip(*pieces, strict=True))
        for indices in self.indices.reshape(self.steps, size):
            batch = Batch(next(pairs, ()))
            batch._indices = indices
            yield batch


def _views(values: Any, size: int) -> Iterable[Any]:
    if type(values) is np.ndarray:  # Iterating an array makes views twice as fast as slicing it.
        return values.reshape(len(values) // size, size, *values.shape[1:])
    if not isinstance(values, Texts):
        return (values[start : start + size] for start in range(0, len(values), size))
    if values.words.shared:
        return map(values.words.objects.take, values.codes.reshape(-1, size))
    step = size * -(-_LEAST_TEXTS // size)
    runs = (np.asarray(values[start : start + step]) for start in range(0, len(values), step))
    return itertools.chain.from_iterable(run.reshape(-1, size) for run in runs)

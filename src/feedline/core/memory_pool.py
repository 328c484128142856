"""Memory for batches: aligned, and used again once nothing refers to it any more.

A new large array costs more in page faults than filling it does, and malloc gives back to the
system what one thread allocates and another frees.
"""

from __future__ import annotations

import contextlib
import functools
import math
import time
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
"""TensorFlow and JAX take over an array without a copy only at such addresses."""
LEAST_ALIGNED = 4096
_LEAST_RECYCLED = 64 << 10
_MOST_SPARE = 96 << 20
"""Of small arrays: more than the jobs under way take. Larger ones are kept two of a size, and only
while an epoch runs."""
_MOST_LARGE_SIZES = 4
_NEAR = 4

# Leases end wherever the garbage collector runs, so only operations that need no lock are used.
_spare: dict[int, _Shelf] = {}


class _Shelf(deque[tuple[NDArray[np.uint8], int]]):
    """The unused blocks of one size, and when that size was last wanted."""

    wanted = 0.0


class _Lease:
    """The base of an array. Every view and tensor keeps it alive, so its end is the array's."""

    __slots__ = ("__array_interface__", "_block", "_shelf")

    def __init__(self, size: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._block, shelf = _take(size)
        # Weakly, so that a shelf that was released collects nothing more.
        self._shelf = weakref.ref(shelf)
        data = (self._block[1], False)
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": dtype.str,
            "data": data,
        }

    def __del__(self) -> None:
        if hasattr(self, "_shelf") and (shelf := self._shelf()) is not None:
            shelf.append(self._block)


def _take(size: int) -> tuple[tuple[NDArray[np.uint8], int], _Shelf]:
    """A block, and the shelf that it goes back to.

    Jobs vary in size. So that each size does not gather blocks of its own, a somewhat larger
    block will do, and a new block replaces a somewhat smaller one.
    """
    shelf = _spare.get(size)
    if shelf is None:
        shelf = _spare[size] = _Shelf(maxlen=_MOST_SPARE // size or 2)
    shelf.wanted = time.monotonic()
    for other in _near(size):
        if not (kept := _spare.get(other)):
            continue
        with contextlib.suppress(IndexError):
            block = kept.pop()
            if other >= size:
                kept.wanted = shelf.wanted
                return block, kept
            del block
            break
    _forget_old_sizes()
    return _allocate(size), shelf


def _rounded(size: int) -> int:
    """Near sizes share their memory."""
    step = 1 << (size.bit_length() - 3)
    return -(-size // step) * step


@functools.cache
def _near(size: int) -> list[int]:
    """The size itself, then the larger ones that will do, then the smaller ones."""
    sizes = [_rounded(size // _NEAR)]
    while sizes[-1] < _NEAR * size:
        sizes.append(_rounded(sizes[-1] + 1))
    return sorted(sizes, key=lambda other: (other < size, other))


def _forget_old_sizes() -> None:
    """Not all, since malloc keeps much of what is freed for the thread that allocated it."""
    small = large = 0
    for size, kept in sorted(_spare.copy().items(), key=lambda pair: -pair[1].wanted):
        if size > _MOST_SPARE:
            large += 1
            too_much = large > _MOST_LARGE_SIZES
        else:
            small += size * len(kept)
            too_much = small > _MOST_SPARE and len(kept) > 0
        if too_much:
            _spare.pop(size, None)


def _allocate(size: int) -> tuple[NDArray[np.uint8], int]:
    """Memory, and its first aligned address."""
    raw = np.empty(size + ALIGNMENT, np.uint8)
    address = raw.ctypes.data
    return raw, address + -address % ALIGNMENT


def empty(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`np.empty`, aligned when it is large enough for a copy to matter."""
    size = int(math.prod(shape)) * dtype.itemsize
    if size < LEAST_ALIGNED or dtype.kind not in "biufcmM":
        return np.empty(shape, dtype)
    if size >= _LEAST_RECYCLED:
        return np.asarray(_Lease(_rounded(size), tuple(map(int, shape)), dtype))
    raw, address = _allocate(size)
    start = address - raw.ctypes.data
    return raw[start : start + size].view(dtype).reshape(shape)


def spaced(sizes: Any) -> NDArray[np.int64]:
    """Aligned starts for arrays of these sizes in one allocation, and last its size.

    Arrays that lie a power of two apart would compete for the same few lines of the cache.
    """
    lines = -(-np.asarray(sizes, np.int64) // ALIGNMENT)
    lines += np.where(lines < 64, 0, 9 - lines % 2)
    starts = np.zeros((*lines.shape[:-1], lines.shape[-1] + 1), np.int64)
    np.cumsum(lines * ALIGNMENT, axis=-1, out=starts[..., 1:])
    return starts


def release_large() -> None:
    for size in [size for size in list(_spare) if size > _MOST_SPARE]:
        _spare.pop(size, None)


def release_spare() -> None:
    """Give back what is unused now. Memory that is in use is given back when its array ends."""
    _spare.clear()

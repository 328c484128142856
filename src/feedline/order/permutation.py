"""Feedline's own permutations. They use integer arithmetic alone, so no library can change them.

Saved loader states depend on every bit of this module: see `ORDER_VERSION`.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.memory_pool import empty
from feedline.core.ragged import Indices
from feedline.jit.loading import GATHER

ORDER_VERSION = 1
"""Raise it with any change in `feedline.order` that moves a sample, and keep the old way."""

_TABLE_SIZE = 1 << 12
_ROUNDS = 6


def derive(*parts: int | str) -> int:
    """An independent 64-bit key for each combination of parts."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values


def _hashes(count: int, key: Any) -> NDArray[np.uint64]:
    return scramble(
        np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    )


def shuffled(count: int, key: int) -> Indices:
    """A whole permutation of `range(count)`: the numbers sorted by a hash of each."""
    return np.argsort(_hashes(count, key))  # No two hashes are equal, so any sort gives this.


class Permutation:
    """A permutation of `range(count)`, of which any part is computed without the rest.

    It is a Feistel network whose round functions are tables of about sqrt(count) hashes.
    """

    def __init__(self, count: int, key: int) -> None:
        self._count = count
        # Over few bits such a network reaches too few permutations, and a whole one is cheap.
        self._whole = shuffled(count, key) if count <= _TABLE_SIZE else None
        bits = max(2, count - 1).bit_length()
        self._low_bits, high_bits = bits // 2, bits - bits // 2
        if self._whole is None:
            # Rounds take the low and the high half in turn, and a table may be longer than needed.
            keys = np.array([derive(key, number) for number in range(_ROUNDS)], np.uint64)
            shifts = np.array([64 - high_bits, 64 - self._low_bits] * (_ROUNDS // 2), np.uint64)
            tables = _hashes(1 << high_bits, keys[:, None]) >> shifts[:, None]
            self._rounds = tables.view(np.int64)

    def between(self, start: int, stop: int) -> Indices:
        if self._whole is not None:
            return self._whole[start:stop].copy()
        if (kernel := GATHER.get(worthwhile=False)) and 0 <= start <= stop <= self._count:
            values: Indices = empty([stop - start], np.dtype(np.int64))
            kernel.permute(self._low_bits, self._rounds, self._count, start, values)
            return values
        return self._of(np.arange(start, stop, dtype=np.int64))

    def at(self, places: Indices) -> Indices:
        return self._of(places.copy()) if self._whole is None else self._whole[places]

    def _of(self, places: Indices) -> Indices:
        """It overwrites `places`."""
        values = self._encipher(places)
        # The network permutes a power of two. What falls outside goes round again.
        outside = np.flatnonzero(values >= self._count)
        while len(outside):
            again = values[outside] = self._encipher(values[outside])
            outside = outside[again >= self._count]
        return values

    def _encipher(self, values: Indices) -> Indices:
        high, low = values >> self._low_bits, values & ((1 << self._low_bits) - 1)
        for table in self._rounds:
            high ^= table.take(low, out=values, mode="clip")
            high, low = low, high
        high <<= self._low_bits
        high |= low
        return high

"""Feedline's own permutations. They use integer arithmetic alone, so no library can change them.

Saved loader states depend on every bit of this module: see `ORDER_VERSION`.
"""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

from feedline.core.ragged import Indices

ORDER_VERSION = 1
"""Raise it with any change in `feedline.order` that moves a sample, and keep the old way."""

_TABLE_SIZE = 1 << 16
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


def shuffled(count: int, key: int) -> Indices:
    """A whole permutation of `range(count)`: the numbers sorted by a hash of each."""
    bits = np.uint64(max(1, count - 1).bit_length())
    table = np.empty(count, np.uint64)
    for start in range(0, count, 1 << 15):  # In pieces that stay in the cache.
        numbers = np.arange(start, min(count, start + (1 << 15)), dtype=np.uint64)
        hashes = scramble(numbers * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key))
        # With the number in the low bits no two entries tie, so every sort agrees.
        table[start : start + len(numbers)] = hashes << bits | numbers
    table.sort()
    table &= (np.uint64(1) << bits) - np.uint64(1)
    return table.view(np.int64)


class Permutation:
    """A permutation of `range(count)`, of which any part is computed without the rest."""

    def __init__(self, count: int, key: int) -> None:
        self._count = count
        # A Feistel network over few bits reaches too few permutations, and a table is cheap.
        self._table = shuffled(count, key) if count <= _TABLE_SIZE else None
        self._keys = [np.uint64(derive(key, number)) for number in range(_ROUNDS)]

    def between(self, start: int, stop: int) -> Indices:
        if self._table is not None:
            return self._table[start:stop].copy()
        values = self._encipher(np.arange(start, stop, dtype=np.uint64))
        # The network permutes a power of two. What falls outside goes round again.
        outside = np.flatnonzero(values >= self._count)
        while len(outside):
            again = values[outside] = self._encipher(values[outside])
            outside = outside[again >= self._count]
        return values.view(np.int64)

    def _encipher(self, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
        bits = (self._count - 1).bit_length()
        low_bits, high_bits = bits // 2, bits - bits // 2
        high, low = values >> np.uint64(low_bits), values & np.uint64((1 << low_bits) - 1)
        for key in self._keys:
            mixed = (low + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
            mixed *= np.uint64(0xBF58476D1CE4E5B9)
            high ^= mixed >> np.uint64(64 - high_bits)
            high, low, high_bits, low_bits = low, high, low_bits, high_bits
        joined: NDArray[np.uint64] = high << np.uint64(low_bits) | low
        return joined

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


def _hashes(count: int, key: int) -> NDArray[np.uint64]:
    return scramble(
        np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    )


def shuffled(count: int, key: int) -> Indices:
    """A whole permutation of `range(count)`: the numbers sorted by a hash of each."""
    return np.argsort(_hashes(count, key), kind="stable")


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
        widths = [(self._low_bits, high_bits), (high_bits, self._low_bits)] * (_ROUNDS // 2)
        self._rounds = [
            (_hashes(1 << given, derive(key, number)) >> np.uint64(64 - made)).view(np.int64)
            for number, (given, made) in enumerate(widths if self._whole is None else ())
        ]

    def network(self) -> tuple[int, NDArray[np.int32]] | None:
        """The bits of the low half and a table for each round, unless it is held whole."""
        if not self._rounds:
            return None
        tables = np.zeros((_ROUNDS, max(map(len, self._rounds))), np.int32)
        for row, table in zip(tables, self._rounds, strict=True):
            row[: len(table)] = table
        return self._low_bits, tables

    def between(self, start: int, stop: int) -> Indices:
        if self._whole is not None:
            return self._whole[start:stop].copy()
        values = self._encipher(np.arange(start, stop, dtype=np.int64))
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

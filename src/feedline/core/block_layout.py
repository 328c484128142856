"""How a data set's samples are grouped in storage."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.ragged import Indices, edges, ranges


class Blocks:
    """Consecutive runs of samples, none empty. Runs of one size take no memory."""

    together = 0
    """How many single samples a shuffle should fetch at once, in stored order, where a visit to
    each of many files costs more than its samples do. It changes no order."""

    def __init__(self, samples: int, size: int = 1) -> None:
        """Blocks of `size` samples; the last may be shorter."""
        self.samples = samples
        self.largest = max(1, min(size, samples))
        self.count = -(-samples // self.largest)
        self._edges: Indices | None = None

    @classmethod
    def of_sizes(cls, sizes: Any) -> Blocks:
        sizes = np.asarray(sizes, np.int64)
        if (sizes < 1).any():
            raise ValueError("a block cannot be empty")
        blocks = cls(int(sizes.sum()), int(sizes.max(initial=1)))
        if (sizes[:-1] != blocks.largest).any():
            blocks.count, blocks._edges = len(sizes), edges(sizes)
        return blocks

    @classmethod
    def join(cls, parts: Sequence[Blocks]) -> Blocks:
        if all(part.single for part in parts):
            return cls(sum(part.samples for part in parts))
        return cls.of_sizes(np.concatenate([p.sizes(np.arange(p.count)) for p in parts]))

    def cut(self, most: int) -> Blocks:
        """Each block of more than `most` samples is cut into even parts."""
        if self.largest <= max(1, most):
            return self
        sizes = self.sizes(np.arange(self.count))
        parts = -(-sizes // max(1, most))
        numbers = ranges(np.zeros_like(parts), parts)
        whole, left = np.divmod(np.repeat(sizes, parts), np.repeat(parts, parts))
        return Blocks.of_sizes(whole + (numbers < left))

    @property
    def single(self) -> bool:
        """Whether single samples are cheap to read, so that a block is a sample."""
        return self.largest == 1

    def starts(self, blocks: Indices) -> Indices:
        return blocks * self.largest if self._edges is None else self._edges[blocks]

    def sizes(self, blocks: Indices) -> Indices:
        if self._edges is None:
            return np.minimum(self.largest, self.samples - blocks * self.largest)
        return self._edges[blocks + 1] - self._edges[blocks]

    def holding(self, indices: Indices) -> Indices:
        """The block of each sample."""
        if self._edges is None:
            return indices // self.largest
        return np.searchsorted(self._edges, indices, "right") - 1

    def members(self, blocks: Indices) -> Indices:
        """The samples of these blocks, block after block."""
        if self.single:
            return blocks
        if len(blocks) and blocks.tolist() == list(range(first := blocks[0], first + len(blocks))):
            stop = first + len(blocks)
            if self._edges is not None:
                return np.arange(self._edges[first], self._edges[stop])
            return np.arange(first * self.largest, min(self.samples, stop * self.largest))
        return ranges(self.starts(blocks), self.sizes(blocks))

    def given_by(self, read: Read) -> Indices:
        members = self.members(read.blocks)
        return members if read.keep is None else members[read.keep]

    def read_of(self, indices: Indices) -> Read:
        """The read that gives these samples in this order, and touches each block once."""
        if self.single:
            return Read(indices, None, len(indices))
        if len(indices) and (np.diff(indices) == 1).all():
            first, last = self.holding(indices[[0, -1]]).tolist()
            skip = int(indices[0] - self.starts(np.array([first]))[0])
            return Read(np.arange(first, last + 1), slice(skip, skip + len(indices)), len(indices))
        blocks, which = np.unique(self.holding(indices), return_inverse=True)
        shifts = edges(self.sizes(blocks))[:-1] - self.starts(blocks)
        return Read(blocks, indices + shifts[which], len(indices))

    def fingerprint(self) -> str:
        uneven = b"" if self._edges is None else self._edges.astype("<i8").tobytes()
        return f"{self.samples}/{self.largest}/{hashlib.sha256(uneven).hexdigest()}"


@dataclass(frozen=True)
class Read:
    """Decode `blocks`, and keep the `size` rows named by `keep` (None: all of them)."""

    blocks: Indices
    keep: Indices | slice | None
    size: int

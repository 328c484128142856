"""A small source held whole in memory, so that any of its samples is cheap to read."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source, Times, read_all
from feedline.sources.derived import Derived, SameSamples

_MOST_BYTES = 64 << 20
"""Saved orders depend on this."""


class InMemory(SameSamples, Derived):
    """Each process reads it on first use."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner)
        self.inner, self.blocks = inner, Blocks(len(inner))
        self._rows = Lazy(functools.partial(read_all, inner, _MOST_BYTES))

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        return self._rows.get().take(blocks).detached()

    def read_plain(self, index: int) -> Sample:
        return self.inner.read_plain(index)

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self.inner.paths(np.arange(self.inner.blocks.count))

    def close(self) -> None:
        self._rows.drop()
        super().close()


def in_memory_if_small(source: Source) -> Source:
    """A source of single samples, or a large one, stays as it is. So does the user's own code."""
    large = len(source) * source.sample_bytes > _MOST_BYTES
    return source if large or source.blocks.single or source.hints.user_code else InMemory(source)

"""The benchmark's subset, cut short for a slow consumer or repeated for a fast one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from feedline.api.dataset import Dataset
from feedline.bench.consumers.base import Work
from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source, Times
from feedline.sources.derived import Derived
from feedline.sources.subset import Selected
from feedline.sources.view import View


class Repeated(Derived):
    """A source several times over. Every block is read and decoded each time that it comes."""

    def __init__(self, once: Source, times: int) -> None:
        super().__init__(once)
        self.once, own = once, np.arange(once.blocks.count)
        sizes = once.blocks.sizes(own)
        # Whole blocks are read past the selection, whose cost the whole data would not have.
        self._inner, self._numbers = once, own
        if isinstance(once, Selected):
            numbers = once.inner.blocks.holding(once.indices[once.blocks.starts(own)])
            if np.array_equal(once.inner.blocks.sizes(numbers), sizes):
                self._inner, self._numbers = once.inner, numbers
        single = once.blocks.single
        self.blocks = (
            Blocks(len(once) * times) if single else Blocks.of_sizes(np.tile(sizes, times))
        )
        self.blocks.together = once.blocks.together

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        return self._inner.read_blocks(self._numbers[blocks % len(self._numbers)], times)

    def read_plain_block(self, block: int) -> Rows:
        return self._inner.read_plain_block(int(self._numbers[block % len(self._numbers)]))

    def read_plain(self, index: int) -> Sample:
        return self.once.read_plain(index % len(self.once))

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.once.locate(index % len(self.once))

    def fingerprint(self) -> str:
        return f"{self.once.fingerprint()} repeated to {len(self)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self.once.paths(blocks % len(self._numbers))


def _over(work: Work, source: Source) -> Work:
    return replace(work, data=Dataset(View(source), work.data.format, work.data._roots))


def repeated(work: Work, times: int) -> Work:
    return _over(work, Repeated(work.data._view.source, times))


def first(work: Work, samples: int | None) -> Work:
    if samples is None:
        return work
    return _over(work, Selected(work.data._view.source, np.arange(samples)))

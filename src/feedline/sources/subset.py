"""Some samples of a source: `data.subset`, `data.split` and the result of `data.filter`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from feedline.core.block_layout import Blocks, Read
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source, Times, read
from feedline.sources.derived import Derived, digest, file_changes, run_starts


class Selected(Derived):
    """The samples at `indices`. Neighbours from one of the inner source's blocks make one block."""

    def __init__(self, inner: Source, indices: Indices) -> None:
        super().__init__(inner)
        self.inner, self.indices = inner, indices
        if inner.blocks.single:
            self.blocks = Blocks(len(indices))
            self.blocks.together = inner.blocks.together
        else:
            firsts = run_starts(inner.blocks.holding(indices))
            self.blocks = Blocks.of_sizes(np.diff(firsts, append=len(indices)))

    def _request(self, blocks: Indices) -> Read:
        return self.inner.blocks.read_of(self.indices[self.blocks.members(blocks)])

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        return read(self.inner, self._request(blocks), times)

    def read_plain_block(self, block: int) -> Rows:
        request = self._request(np.array([block]))
        rows = self.inner.read_plain_block(int(request.blocks[0]))
        return rows if request.keep is None else rows.take(request.keep)

    def read_plain(self, index: int) -> Sample:
        return self.inner.read_plain(int(self.indices[index]))

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.inner.locate(int(self.indices[index]))

    def fingerprint(self) -> str:
        return self.inner.fingerprint() + digest(self.indices)

    def paths(self, blocks: Indices) -> Iterator[str]:
        firsts = self.indices[self.blocks.starts(blocks)]
        return self.inner.paths(self.inner.blocks.holding(firsts))

    def first_of_each_file(self) -> Indices:
        return file_changes(self.inner, self.indices)

    def file_changes(self, indices: Indices) -> Indices:
        return file_changes(self.inner, self.indices[indices])

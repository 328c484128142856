"""Sources in given shares: `feedline.mix`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema, array_column
from feedline.core.source import Source, Times, read
from feedline.sources.concat import Joined
from feedline.sources.derived import Derived, digest
from feedline.sources.mapped import ColumnMap, mapped

COLUMN = "source"
_BLOCKS_OF_EACH = 4


class Mixed(Derived):
    """By itself it is the first epoch, unshuffled: the parts in turn, each in its stored order.

    Other epochs have other samples, so the Loader reads `joined`, in an order of its own.
    """

    def __init__(self, parts: Sequence[Source], names: Sequence[str], counts: Indices) -> None:
        marked = [mapped(part, _Numbered(part.schema, n)) for n, part in enumerate(parts)]
        self.joined = Joined(marked, names, len(parts))
        super().__init__(self.joined)
        self.counts, self.firsts = counts, edges([len(part) for part in parts])
        blocked = sum(part.blocks.largest for part in parts if not part.blocks.single)
        self.blocks = Blocks(int(counts.sum()), max(1, _BLOCKS_OF_EACH * blocked))

    def counts_before(self, place: int) -> Indices:
        """How many of an epoch's first places each part fills."""
        return np.array(_counts_before(self.counts.tolist(), place), np.int64)

    def samples_at(self, places: Indices, epoch: int = 0) -> Indices:
        """Their indices in `joined`."""
        found = np.empty(len(places), np.int64)
        for part, rows, turns in _turns(self.counts.tolist(), 0, np.arange(len(places)), places):
            size = int(self.firsts[part + 1] - self.firsts[part])
            found[rows] = self.firsts[part] + (epoch * int(self.counts[part]) % size + turns) % size
        return found

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        indices = self.samples_at(self.blocks.members(blocks))
        return read(self.joined, self.joined.blocks.read_of(indices), times)

    def read_plain(self, index: int) -> Sample:
        return self.joined.read_plain(self.samples_at(np.array([index])).item())

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.joined.locate(self.samples_at(np.array([index])).item())

    def fingerprint(self) -> str:
        return f"{self.joined.fingerprint()} mix {digest(self.counts)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        indices = self.samples_at(self.blocks.members(blocks))
        return self.joined.paths(np.unique(self.joined.blocks.holding(indices)))

    def first_of_each_file(self) -> Indices:
        return np.arange(len(self))  # Neighbours have nothing to do with each other.


def _counts_before(counts: list[int], place: int) -> list[int]:
    """The two halves of the parts take turns as evenly as can be, and so on within each."""
    if len(counts) == 1:
        return [place]
    half = len(counts) // 2
    left = place * sum(counts[:half]) // max(1, sum(counts))
    return _counts_before(counts[:half], left) + _counts_before(counts[half:], place - left)


def _turns(
    counts: list[int], first: int, rows: Indices, places: Indices
) -> Iterator[tuple[int, Indices, Indices]]:
    """For each part: which of the `places` it fills, and how many it has filled before each."""
    if len(counts) == 1 or not len(rows):
        yield from [(first, rows, places)] * bool(len(rows))
        return
    half, total = len(counts) // 2, sum(counts)
    exact = places.astype(object) if total >> 31 else places  # The product would overflow.
    left, after = ((n * sum(counts[:half]) // total).astype(np.int64) for n in (exact, exact + 1))
    is_left = after > left
    yield from _turns(counts[:half], first, rows[is_left], left[is_left])
    yield from _turns(counts[half:], first + half, rows[~is_left], (places - left)[~is_left])


class _Numbered(ColumnMap):
    def __init__(self, before: Schema, number: int) -> None:
        super().__init__({**before, COLUMN: array_column(np.int64)})
        self._number = number

    def rows(self, rows: Rows) -> Rows:
        return Rows(rows.columns | {COLUMN: np.full(rows.size, self._number)}, rows.size, rows.bad)

    def sample(self, sample: Sample) -> Sample:
        return sample | {COLUMN: np.int64(self._number)}

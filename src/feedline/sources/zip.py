"""Sources side by side: `feedline.zip`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import LABELS, Source, Times, read
from feedline.sources.derived import Derived, file_changes, located
from feedline.sources.in_memory import in_memory_if_small

_MOST_GROWTH = 4
"""A block is at most so many times as large as the largest block of a part."""


class Zipped(Derived):
    """The blocks are those of the part with the largest ones, so that those are read once.

    Small parts beside a larger one, such as a table of labels, are held in memory instead.
    """

    def __init__(self, parts: Sequence[Source], names: Sequence[str]) -> None:
        _require_fit(parts, names)
        self._largest = max(parts, key=lambda part: part.sample_bytes)
        super().__init__(*(p if p is self._largest else in_memory_if_small(p) for p in parts))
        self.schema = {name: column for part in parts for name, column in part.schema.items()}
        self.sample_bytes = sum(part.sample_bytes for part in parts)
        self.vocabulary = {name: own for part in parts for name, own in part.vocabulary.items()}
        labelled = [part for part in parts if part.schema.keys() & LABELS] or parts
        self.classes = next((part.classes for part in labelled if part.classes), None)
        lead = max(self.parts, key=lambda part: (not part.blocks.single, _block_bytes(part)))
        self.blocks = lead.blocks.cut(_MOST_GROWTH * _block_bytes(lead) // (self.sample_bytes or 1))

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        indices = self.blocks.members(blocks)
        columns: dict[str, Any] = {}
        bad: dict[int, BadSampleError] = {}
        for part in self.parts:
            rows = read(part, part.blocks.read_of(indices), times)
            columns |= rows.columns
            bad = {n: located(e, part, int(indices[n])) for n, e in rows.bad.items()} | bad
        return Rows(columns, len(indices), bad)

    def read_plain(self, index: int) -> Sample:
        return {name: own for part in self.parts for name, own in part.read_plain(index).items()}

    def locate(self, index: int) -> tuple[str, str | None]:
        """What is found bad after reading, such as an image, is likely in the largest part."""
        return self._largest.locate(index)

    def fingerprint(self) -> str:
        return hashlib.sha256(ascii([p.fingerprint() for p in self.parts]).encode()).hexdigest()

    def paths(self, blocks: Indices) -> Iterator[str]:
        indices = self.blocks.members(blocks)
        for part in self.parts:
            yield from part.paths(np.unique(part.blocks.holding(indices)))

    def first_of_each_file(self) -> Indices:
        return np.unique(np.concatenate([part.first_of_each_file() for part in self.parts]))

    def file_changes(self, indices: Indices) -> Indices:
        return np.unique(np.concatenate([file_changes(part, indices) for part in self.parts]))


def _block_bytes(source: Source) -> int:
    return source.blocks.largest * source.sample_bytes


def _require_fit(parts: Sequence[Source], names: Sequence[str]) -> None:
    owners: dict[str, str] = {}
    for part, name in zip(parts, names, strict=True):
        if len(part) != len(parts[0]):
            raise UsageError(
                f"zip needs equal lengths, but {names[0]} has {len(parts[0]):,} samples, and "
                f"{name} has {len(part):,}. Choose the matching samples with subset()."
            )
        for column in part.schema:
            if owners.setdefault(column, name) != name:
                raise UsageError(
                    f"{owners[column]} and {name} both have the column {column!r}. "
                    "Open one of them with rename=, or leave it out with columns=."
                )

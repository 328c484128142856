"""Sources one after the other: `feedline.concat`, and several files opened as one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from feedline.core.block_layout import Blocks
from feedline.core.errors import DataError, listing
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import Meaning, Source, Times, spread
from feedline.sources.derived import Derived, digest, file_changes, meanings_of, run_starts

_MANY_PARTS = 16
_SMALL_BYTES = 256 << 10
"""Reading so much takes about as long as a visit to a part."""
_SAMPLES_A_VISIT = 256


class Joined(Derived):
    """The parts have the same columns. One that may be missing in any part may be so in all."""

    def __init__(self, parts: Sequence[Source], names: Sequence[str], probed: int = 8) -> None:
        """The fingerprint looks at up to `probed` parts."""
        super().__init__(*parts)
        self._probed = spread(len(parts), probed)
        first = parts[0]
        nullable = {name for part in parts for name, own in part.schema.items() if own.nullable}
        self.schema = _widened(first.schema, nullable)
        for part, name in zip(parts, names, strict=True):
            require_same_columns(self.schema, names[0], _widened(part.schema, nullable), name)
            if part.classes != first.classes:
                raise DataError(f"{name} and {names[0]} number their classes differently.")
            if part.vocabulary != first.vocabulary:
                raise DataError(
                    f"{name} and {names[0]} number their categories differently. Open all parts "
                    "with one vocabulary: categories={column: values}."
                )
        self.meanings = _shared_meanings(parts, names)
        self._masked = [name for name in nullable if self.schema[name].form == "dense"]
        self.blocks = Blocks.join([part.blocks for part in parts])
        self.sample_bytes = max(part.sample_bytes for part in parts)
        self.blocks.together = sum(part.blocks.together for part in parts)
        if len(parts) >= _MANY_PARTS and self.sample_bytes < _SMALL_BYTES:
            self.blocks.together = max(self.blocks.together, _SAMPLES_A_VISIT * len(parts))
        self._first_blocks = edges([part.blocks.count for part in parts])
        self._first_samples = edges([len(part) for part in parts])

    def _by_part(
        self, items: Indices, firsts: Indices
    ) -> Iterator[tuple[Source, Indices, Indices]]:
        """Each part that has some of these blocks or samples, their numbers there, and places."""
        owners = np.searchsorted(firsts, items, "right") - 1
        by_owner = np.argsort(owners, kind="stable")
        own = (items - firsts[owners])[by_owner]
        for start, stop in itertools.pairwise([*run_starts(owners[by_owner]).tolist(), len(items)]):
            yield self.parts[owners[by_owner[start]]], own[start:stop], by_owner[start:stop]

    def _conformed(self, rows: Rows) -> Rows:
        columns = {name: rows.columns[name] for name in self.schema}
        for name in self._masked:
            columns[name] = np.ma.MaskedArray(columns[name], np.ma.getmaskarray(columns[name]))
        return Rows(columns, rows.size, rows.bad)

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        shares = list(self._by_part(blocks, self._first_blocks))
        parts = [self._conformed(part.read_blocks(own, times)) for part, own, _ in shares]
        places = np.concatenate([places for _, _, places in shares])
        if (np.diff(places) > 0).all():
            return Rows.join(parts)
        arrived = Blocks.of_sizes(self.blocks.sizes(blocks[places]))
        return Rows.merge(parts, arrived.members(np.argsort(places)))

    def _find(self, index: int) -> tuple[Source, int]:
        owner = int(np.searchsorted(self._first_samples, index, "right")) - 1
        return self.parts[owner], index - int(self._first_samples[owner])

    def read_plain_block(self, block: int) -> Rows:
        part, own, _ = next(self._by_part(np.array([block]), self._first_blocks))
        return self._conformed(part.read_plain_block(int(own[0])))

    def read_plain(self, index: int) -> Sample:
        part, row = self._find(index)
        return part.read_plain(row)

    def locate(self, index: int) -> tuple[str, str | None]:
        part, row = self._find(index)
        return part.locate(row)

    def fingerprint(self) -> str:
        probed = [self.parts[number].fingerprint() for number in self._probed]
        return "".join(probed) + digest(self._first_samples)

    def paths(self, blocks: Indices) -> Iterator[str]:
        for part, own, _ in self._by_part(blocks, self._first_blocks):
            yield from part.paths(own)

    def first_of_each_file(self) -> Indices:
        pairs = zip(self._first_samples, self.parts, strict=False)
        return np.concatenate([first + part.first_of_each_file() for first, part in pairs])

    def file_changes(self, indices: Indices) -> Indices:
        owners = np.searchsorted(self._first_samples, indices, "right") - 1
        found = [run_starts(owners)]
        for part, own, places in self._by_part(indices, self._first_samples):
            found.append(places[file_changes(part, own)])
        return np.unique(np.concatenate(found))


def _shared_meanings(parts: Sequence[Source], names: Sequence[str]) -> list[Meaning]:
    """Each is held against the first of its column and kind."""
    firsts: dict[tuple[str, str], tuple[str, Meaning]] = {}
    for part, name in zip(parts, names, strict=True):
        for own in meanings_of(part):
            place, first = firsts.setdefault((own.column, own.trouble), (name, own))
            if not own.agree(own.said, first.said):
                raise DataError(
                    f"{name}: column {own.column!r} has {own.shown}, but {first.shown} in {place}, "
                    f"so {own.trouble}"
                )
    return [meaning for _, meaning in firsts.values()]


def _widened(schema: Schema, nullable: set[str]) -> Schema:
    return {n: replace(own, nullable=True) if n in nullable else own for n, own in schema.items()}


def require_same_columns(
    first: Schema, first_name: str, other: Schema, other_name: str, cure: str = ""
) -> None:
    cure = f"Choose the columns that all files share with columns={cure}."
    for has, has_name, lacks, lacks_name in (
        (first, first_name, other, other_name),
        (other, other_name, first, first_name),
    ):
        if absent := [repr(name) for name in has if name not in lacks]:
            raise DataError(
                f"{lacks_name} lacks the column {listing(absent)}, which {has_name} has. {cure}"
            )
    for name, column in first.items():
        if other[name] != column:
            raise DataError(
                f"{other_name}: column {name!r} is {other[name]}, but {column} in {first_name}. "
                "Leave it out with columns=, or rewrite the files with one type."
            )

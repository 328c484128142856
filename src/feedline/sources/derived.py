"""Sources made of other sources."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from feedline.core.blocks import Blocks
from feedline.core.errors import DataError, listing
from feedline.core.ragged import Indices, edges
from feedline.core.rows import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import Source, spread

_MANY_PARTS = 16
_SMALL_BYTES = 256 << 10
"""Reading so much takes about as long as a visit to a part."""
_SAMPLES_A_VISIT = 256


class Wrapped(Source):
    """Another source under another schema. Subclasses override what else they change."""

    def __init__(self, inner: Source, schema: Schema) -> None:
        self.inner = inner
        self.schema = schema
        self.sample_bytes = inner.sample_bytes
        self.classes = inner.classes
        self.vocabulary = dict(inner.vocabulary)
        self.plain_reader = inner.plain_reader
        self.holds_gil = inner.holds_gil
        self.thread_safe = inner.thread_safe
        self.cached_blocks = inner.cached_blocks
        self.read_scale = inner.read_scale
        self.remote = inner.remote
        self.indexed = inner.indexed
        self.pipe = inner.pipe

    @cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return self.inner.blocks

    @property
    def details(self) -> Mapping[str, str]:  # type: ignore[override]
        return self.inner.details

    @property
    def annotations(self) -> Rows | None:  # type: ignore[override]
        return self.inner.annotations

    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        return self.inner.pieces(preview)

    def fetch(self, blocks: Indices) -> Any:
        return self.inner.fetch(blocks)

    def convert(self, rows: Rows) -> Rows:
        """The inner source's rows under this one's schema."""
        return rows

    def decode(self, fetched: Any) -> Rows:
        return self.convert(self.inner.decode(fetched))

    def read_plain_block(self, block: int) -> Rows:
        return self.convert(self.inner.read_plain_block(block))

    def read_plain(self, index: int) -> Sample:
        return self.inner.read_plain(index)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.inner.locate(index)

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self.inner.paths(blocks)

    def doubts(self) -> Iterator[str]:
        return self.inner.doubts()

    def close(self) -> None:
        self.inner.close()


class Selected(Wrapped):
    """Some samples of another source. Neighbours from one of its blocks make one block."""

    def __init__(self, inner: Source, indices: Indices) -> None:
        super().__init__(inner, inner.schema)
        self._indices = indices
        self.indexed = True
        if inner.blocks.single:
            self.blocks = Blocks(len(indices))
            self.blocks.together = inner.blocks.together
        else:
            firsts = np.flatnonzero(np.diff(inner.blocks.holding(indices), prepend=-1))
            self.blocks = Blocks.of_sizes(np.diff(firsts, append=len(indices)))

    @cached_property
    def annotations(self) -> Rows | None:  # type: ignore[override]
        whole = self.inner.annotations
        return None if whole is None else whole.take(self._indices)

    pieces = Source.pieces

    def fetch(self, blocks: Indices) -> Any:
        request = self.inner.blocks.read_of(self._indices[self.blocks.members(blocks)])
        return self.inner.fetch(request.blocks), request.keep

    def decode(self, fetched: Any) -> Rows:
        rows = self.inner.decode(fetched[0])
        return rows if fetched[1] is None else rows.take(fetched[1])

    def read_plain_block(self, block: int) -> Rows:
        request = self.inner.blocks.read_of(self._indices[self.blocks.members(np.array([block]))])
        rows = self.inner.read_plain_block(int(request.blocks[0]))
        return rows if request.keep is None else rows.take(request.keep)

    def read_plain(self, index: int) -> Sample:
        return self.inner.read_plain(int(self._indices[index]))

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.inner.locate(int(self._indices[index]))

    def fingerprint(self) -> str:
        return self.inner.fingerprint() + digest(self._indices)

    def paths(self, blocks: Indices) -> Iterator[str]:
        firsts = self._indices[self.blocks.starts(blocks)]
        return self.inner.paths(self.inner.blocks.holding(firsts))


class Joined(Source):
    """Several sources of one schema, one after the other."""

    def __init__(self, parts: Sequence[Source], names: Sequence[str]) -> None:
        first = parts[0]
        for part, name in zip(parts, names, strict=True):
            require_same_columns(first.schema, names[0], part.schema, name)
            if part.classes != first.classes:
                raise DataError(f"{name} and {names[0]} number their classes differently.")
        self.schema = first.schema
        self.classes = first.classes
        self.blocks = Blocks.join([part.blocks for part in parts])
        self.sample_bytes = max(part.sample_bytes for part in parts)
        self.plain_reader = first.plain_reader
        self.remote = first.remote
        if len(parts) >= _MANY_PARTS and self.sample_bytes < _SMALL_BYTES:
            self.blocks.together = _SAMPLES_A_VISIT * len(parts)
        self._parts = parts
        self._first_blocks = edges([part.blocks.count for part in parts])
        self._first_samples = edges([len(part) for part in parts])

    def _by_part(self, blocks: Indices) -> Iterator[tuple[Source, Indices, Indices]]:
        owners = np.searchsorted(self._first_blocks, blocks, "right") - 1
        by_owner = np.argsort(owners, kind="stable")
        own = (blocks - self._first_blocks[owners])[by_owner]
        limits = [*np.flatnonzero(np.diff(owners[by_owner], prepend=-1)).tolist(), len(blocks)]
        for start, stop in itertools.pairwise(limits):
            yield self._parts[owners[by_owner[start]]], own[start:stop], by_owner[start:stop]

    def fetch(self, blocks: Indices) -> Any:
        shares = list(self._by_part(blocks))
        fetched = [(part, part.fetch(own)) for part, own, _ in shares]
        places = np.concatenate([places for _, _, places in shares])
        if (np.diff(places) > 0).all():
            return fetched, None
        arrived = Blocks.of_sizes(self.blocks.sizes(blocks[places]))
        return fetched, arrived.members(np.argsort(places))

    def decode(self, fetched: Any) -> Rows:
        rows = Rows.join([part.decode(raw) for part, raw in fetched[0]])
        return rows if fetched[1] is None else rows.take(fetched[1])

    def _find(self, index: int) -> tuple[Source, int]:
        owner = int(np.searchsorted(self._first_samples, index, "right")) - 1
        return self._parts[owner], index - int(self._first_samples[owner])

    def read_plain_block(self, block: int) -> Rows:
        part, own, _ = next(self._by_part(np.array([block])))
        return part.read_plain_block(int(own[0]))

    def read_plain(self, index: int) -> Sample:
        part, row = self._find(index)
        return part.read_plain(row)

    def locate(self, index: int) -> tuple[str, str | None]:
        part, row = self._find(index)
        return part.locate(row)

    def fingerprint(self) -> str:
        probed = [self._parts[number].fingerprint() for number in spread(len(self._parts), 8)]
        return "".join(probed) + digest(self._first_samples)

    def paths(self, blocks: Indices) -> Iterator[str]:
        for part, own, _ in self._by_part(blocks):
            yield from part.paths(own)

    def doubts(self) -> Iterator[str]:
        for part in self._parts:
            yield from part.doubts()

    def close(self) -> None:
        for part in self._parts:
            part.close()


def join(names: Sequence[str], open_one: Callable[[str], Source]) -> Source:
    parts = [open_one(name) for name in names]
    return parts[0] if len(parts) == 1 else Joined(parts, names)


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


def digest(indices: Indices) -> str:
    return hashlib.sha256(indices.astype("<i8").tobytes()).hexdigest()

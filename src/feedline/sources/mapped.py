"""The same samples with other columns: the base of `fill=`, `categories=` and `rename=`."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from feedline.core.block_layout import Blocks
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import BaseSource, Source, StreamingSource, Times
from feedline.sources.derived import SameSamples

S = TypeVar("S", bound=BaseSource)


class ColumnMap:
    """Turns a source's columns into those of `schema`. This one keeps them, or some of them."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def rows(self, rows: Rows) -> Rows:
        return Rows({name: rows.columns[name] for name in self.schema}, rows.size, rows.bad)

    def sample(self, sample: Sample) -> Sample:
        """The same for a plain read."""
        return {name: sample[name] for name in self.schema}

    def fingerprint(self) -> str:
        """What a resumed run must agree on, beside the data."""
        return ""

    def new_name(self, name: str) -> str | None:
        """None for a column that is left out."""
        return name if name in self.schema else None

    def vocabulary(self, before: Mapping[str, Sequence[str]]) -> Mapping[str, Sequence[str]]:
        return {
            new: values
            for name, values in before.items()
            if (new := self.new_name(name)) is not None
        }


class Mapped(SameSamples):
    def __init__(self, inner: Any, columns: ColumnMap) -> None:
        super().__init__(inner)
        self.inner, self.columns = inner, columns
        self.schema, self.vocabulary = columns.schema, columns.vocabulary(inner.vocabulary)
        named = [(columns.new_name(own.column), own) for own in self.meanings]
        self.meanings = [replace(own, column=name) for name, own in named if name is not None]
        if any(old != "label" and columns.new_name(old) == "label" for old in inner.schema):
            known = [own.classes for own in self.meanings if own.column == "label" and own.classes]
            self.classes = next(iter(known), None if "label" in inner.schema else self.classes)

    def decode(self, fetched: Any) -> Rows:
        return self.columns.rows(self.inner.decode(fetched))


class MappedSource(Mapped, Source):
    @property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return self.inner.blocks

    def fetch(self, blocks: Indices) -> Any:
        return self.inner.fetch(blocks)

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        return self.columns.rows(self.inner.read_blocks(blocks, times))

    def read_plain(self, index: int) -> Sample:
        return self.columns.sample(self.inner.read_plain(index))

    def read_plain_block(self, block: int) -> Rows:
        return self.columns.rows(self.inner.read_plain_block(block))

    def fingerprint(self) -> str:
        return self.inner.fingerprint() + self.columns.fingerprint()

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self.inner.paths(blocks)


class _MappedPipe(Mapped, StreamingSource):
    inner: Any

    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        return self.inner.pieces(preview)  # type: ignore[no-any-return]


class _MappedBoth(MappedSource, _MappedPipe):
    pass


def mapped(source: S, columns: ColumnMap) -> S:
    """It can be read in the same ways as `source`."""
    kinds = {(True, False): MappedSource, (False, True): _MappedPipe, (True, True): _MappedBoth}
    kind = kinds[isinstance(source, Source), isinstance(source, StreamingSource)]
    return cast(S, kind(source, columns))


def unmapped(source: BaseSource) -> BaseSource:
    """The source whose columns were mapped."""
    return unmapped(source.inner) if isinstance(source, Mapped) else source

"""What all sources over other sources share."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows
from feedline.core.source import LABELS, BaseSource, Hints, Meaning, Source, Times


class Composite(BaseSource):
    """A source over `parts`. It starts out like the first, with the hints of all."""

    def __init__(self, *parts: Any) -> None:
        first = parts[0]
        self.parts: Sequence[Any] = parts
        self.schema, self.sample_bytes = first.schema, first.sample_bytes
        self.classes, self.vocabulary = first.classes, dict(first.vocabulary)
        self.meanings = [meaning for part in parts for meaning in meanings_of(part)]
        self.hints = Hints.merged(part.hints for part in parts)
        self.plain_reader = getattr(first, "plain_reader", "Python")

    def file_changes(self, indices: Indices) -> Indices:
        """See the function of this name. A source that hands its samples on asks its parts."""
        return _changes_by_starts(cast(Source, self), indices)

    def close(self) -> None:
        for part in self.parts:
            part.close()


class Derived(Composite, Source):
    """A source that changes which samples exist. It reads its parts in `read_blocks`."""

    parts: Sequence[Source]

    @abstractmethod
    def read_blocks(self, blocks: Indices, times: Times) -> Rows: ...

    @abstractmethod
    def paths(self, blocks: Indices) -> Iterator[str]:
        """`fl.write` relies on it, so as not to replace its own input."""

    def fetch(self, blocks: Indices) -> Rows:
        return self.read_blocks(blocks, Times())

    def decode(self, fetched: Rows) -> Rows:
        return fetched


class SameSamples(Composite):
    """Sample n comes from sample n of `inner`, and so lies where that does."""

    inner: Source

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.inner.locate(index)

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def first_of_each_file(self) -> Indices:
        return self.inner.first_of_each_file()

    def file_changes(self, indices: Indices) -> Indices:
        return file_changes(self.inner, indices)


def meanings_of(source: BaseSource) -> list[Meaning]:
    """Of the columns that it has. A format's `classes` become one too, to follow any renaming."""
    found = [own for own in source.meanings if own.column in source.schema]
    classes = source.classes
    if classes and not isinstance(source, Composite) and not any(own.classes for own in found):
        labels = [name for name in LABELS if name in source.schema]
        found += [Meaning.of_classes(name, [tuple(classes)], classes) for name in labels]
    return found


def file_changes(source: Source, indices: Indices) -> Indices:
    """The places in `indices` whose sample lies in another file than the one before, and 0."""
    if isinstance(source, Composite):
        return source.file_changes(indices)
    return _changes_by_starts(source, indices)


def _changes_by_starts(source: Source, indices: Indices) -> Indices:
    return run_starts(np.searchsorted(source.first_of_each_file(), indices, "right"))


def run_starts(numbers: Indices) -> Indices:
    """Where each run of equal numbers starts."""
    return np.flatnonzero(np.diff(numbers, prepend=-1))


def walk(source: BaseSource) -> Iterator[BaseSource]:
    """The source, and all that it is made of."""
    yield source
    for part in source.parts if isinstance(source, Composite) else ():
        yield from walk(part)


def located(error: BadSampleError, source: BaseSource, index: int) -> BadSampleError:
    """A copy of the error of the source's sample `index`, with its file and position filled in."""
    known = error.file and error.position  # Asking may cost a pass over the data.
    return error.at(error.index) if known else error.at(error.index, *source.locate(index))


def digest(indices: Indices) -> str:
    return hashlib.sha256(indices.astype("<i8").tobytes()).hexdigest()

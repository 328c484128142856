"""Text and bytes in Arrow's form, which become Python objects only when a batch is handed out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.ragged import Indices, edges

Codes: TypeAlias = NDArray[np.int32]

_PROBED = 1024
_MOST_HASHED_BYTES = 128
"""Longer values are seldom categories, and hashing them would cost more than it saves."""


class Words:
    """Arrow arrays of one type, numbered through, with valid content and memory of their own.

    Words that `uses` samples repeat are `shared`: each becomes a Python object once.
    """

    def __init__(self, chunks: Sequence[Any], uses: int) -> None:
        self.chunks = chunks
        self.edges = list(itertools.accumulate(map(len, chunks), initial=0))
        self.shared = 2 * self.edges[-1] <= uses

    @cached_property
    def objects(self) -> NDArray[Any]:
        return np.concatenate([_objects(chunk) for chunk in self.chunks])


class Texts:
    """A column in which sample i is word `codes[i]`. A missing value is a null among the words.

    Only sources and the loader hold these. `np.asarray` gives the object array that users get.
    """

    dtype = np.dtype(object)

    def __init__(self, codes: Codes, words: Words) -> None:
        self.codes = codes
        self.words = words

    @classmethod
    def of(cls, words: Any, codes: Codes | None = None) -> Texts:
        """From an Arrow array, by default in its order."""
        codes = np.arange(len(words), dtype=np.int32) if codes is None else codes
        return cls(codes, Words([words], len(codes)))

    @classmethod
    def join(cls, parts: Sequence[Texts]) -> Texts:
        starts = edges([part.words.edges[-1] for part in parts]).tolist()
        codes = np.concatenate([p.codes + start for p, start in zip(parts, starts, strict=False)])
        return cls(codes, Words([c for part in parts for c in part.words.chunks], len(codes)))

    @property
    def nbytes(self) -> int:
        """About how much these samples keep alive."""
        words = self.words
        stored = 0 if words.shared else sum(c.get_total_buffer_size() for c in words.chunks)
        return len(self) * (8 + stored // max(1, words.edges[-1]))

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __getitem__(self, rows: Any) -> Any:
        """One sample's value, or Texts for a slice or an array of rows."""
        if isinstance(rows, int | np.integer):
            return np.asarray(Texts(self.codes.take([int(rows)]), self.words))[0]
        if isinstance(rows, slice):
            return Texts(self.codes[rows], self.words)
        taken = Texts(self.codes.take(rows), self.words)
        return taken if self.words.shared or len(self.words.chunks) == 1 else taken._gathered()

    def _gathered(self) -> Texts:
        """With just its own words, in one chunk. Arrow's `take` would first join all chunks."""
        import pyarrow as pa

        order: Indices = np.argsort(self.codes)
        wanted, codes = self.codes[order], np.empty_like(self.codes)
        codes[order] = np.arange(len(order))
        shares = np.split(wanted, wanted.searchsorted(self.words.edges[1:-1]))
        found = zip(self.words.chunks, shares, self.words.edges, strict=False)
        parts = [chunk.take(own - first) for chunk, own, first in found if len(own)]
        return Texts(codes, Words([pa.concat_arrays(parts or [self.words.chunks[0][:0]])], 0))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        if self.words.shared:
            return self.words.objects.take(self.codes)
        own = self if len(self.words.chunks) == 1 else self._gathered()
        words, codes = own.words.chunks[0], own.codes
        in_order = len(codes) and (codes[1:] - codes[:-1] == 1).all()
        return _objects(words.slice(codes[0], len(codes)) if in_order else words.take(codes))

    def __reduce__(self) -> Any:
        # Or each slice would take all words along.
        return np.asarray, (np.asarray(self),)


def _objects(words: Any) -> NDArray[Any]:
    found: NDArray[Any] = words.to_numpy(zero_copy_only=False, writable=True)
    return found


def without_repeats(words: Any, codes: Codes | None = None) -> tuple[Any, Codes | None]:
    """The arguments of `Texts.of`, with each word once if the first ones suggest categories."""
    if len(words) < _PROBED or (codes is not None and 2 * len(words) <= len(codes)):
        return words, codes
    first = words[:_PROBED]
    short = first.nbytes <= _MOST_HASHED_BYTES * _PROBED
    # Thousands of categories show only a few repeats so early.
    if not short or len(first.unique()) > 0.9 * (_PROBED - first.null_count):
        return words, codes
    coded = words.dictionary_encode("encode")
    found = coded.indices.to_numpy()
    return coded.dictionary, found if codes is None else found.take(codes)

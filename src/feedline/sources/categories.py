"""The option `categories` of `open`: text columns as numbers."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from feedline.core import arguments
from feedline.core.arrow_text_columns import Texts
from feedline.core.errors import UsageError
from feedline.core.parallel_map import OrderedMap
from feedline.core.per_process_value import Lazy
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema, array_column, choose
from feedline.core.source import BaseSource, Source, block_runs, read_whole_blocks
from feedline.core.worker_count import Workers, available_cores
from feedline.sources.mapped import ColumnMap, mapped

S = TypeVar("S", bound=BaseSource)

_REMOTE_READS = 16
_HASHED_FOR_ONE = 8
"""Arrow hashes all values in each call, and so many of them cost as much as a lookup in Python."""


class _Codes:
    def __init__(self, values: Sequence[str]) -> None:
        self._values = values

    @functools.cached_property
    def by_value(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self._values)}

    @functools.cached_property
    def _in_arrow(self) -> Any:
        import pyarrow as pa

        return pa.array([v.encode(errors="surrogatepass") for v in self._values], pa.large_binary())

    def of(self, values: Any) -> Any:
        if not isinstance(values, Texts):
            known = self.by_value
            return np.fromiter((known.get(value, -1) for value in values), np.int32, len(values))
        return np.concatenate(list(map(self._of_words, values.words.chunks))).take(values.codes)

    def _of_words(self, words: Any) -> Any:
        import pyarrow.compute as pc

        if len(self._values) > max(1024, _HASHED_FOR_ONE * len(words)):
            return self.of(words.to_pylist())
        found = pc.index_in(words.view(self._in_arrow.type), self._in_arrow)
        return found.fill_null(-1).to_numpy()


class Coded(ColumnMap):
    """A code is the value's position in the vocabulary, and -1 for any other or none."""

    def __init__(self, before: Schema, vocabulary: Mapping[str, Sequence[str]]) -> None:
        super().__init__({**before, **dict.fromkeys(vocabulary, array_column("i4"))})
        self._vocabulary = vocabulary
        self._codes = {n: Lazy(functools.partial(_Codes, own)) for n, own in vocabulary.items()}

    def fingerprint(self) -> str:
        return hashlib.sha256(ascii(sorted(self._vocabulary.items())).encode()).hexdigest()

    def vocabulary(self, before: Mapping[str, Sequence[str]]) -> Mapping[str, Sequence[str]]:
        return self._vocabulary

    def rows(self, rows: Rows) -> Rows:
        coded = {name: codes.get().of(rows.columns[name]) for name, codes in self._codes.items()}
        return Rows(rows.columns | coded, rows.size, rows.bad)

    def sample(self, sample: Sample) -> Sample:
        for name, codes in self._codes.items():
            sample[name] = np.int32(codes.get().by_value.get(sample[name], -1))
        return sample


def coded(source: S, categories: Any, place: str, only: Callable[[list[str]], Any]) -> S:
    """`only` gives the same samples with just these columns, or None if it cannot."""
    if not isinstance(categories, Mapping):
        categories = dict.fromkeys(arguments.names("categories", categories))
    for name in choose(source.schema, list(categories), place):
        if source.schema[name].kind != "text":
            raise UsageError(
                f"{place}: column {name!r} is {source.schema[name]}, and categories= is for text. "
                "Leave it out there, or make it text: in CSV and JSON Lines with "
                f"types={{{name!r}: 'string?'}}, and in Python with None for what is missing."
            )
    given = {n: _checked(n, values) for n, values in categories.items() if values is not None}
    if unknown := [name for name in categories if name not in given]:
        if not isinstance(source, Source):
            raise UsageError(
                f"{place} is a pipe, which cannot be read ahead to find the categories. "
                f"Name them: categories={{{unknown[0]!r}: [...]}}."
            )
        fewer = only(unknown)
        alike = fewer is not None and all(fewer.schema[name].kind == "text" for name in unknown)
        given |= _learn(fewer if alike else source, unknown)
    return mapped(source, Coded(source.schema, {name: given[name] for name in categories}))


def _checked(name: str, values: Any) -> tuple[str, ...]:
    unordered = isinstance(values, str | set | frozenset | Mapping)
    found = tuple(values) if isinstance(values, Iterable) and not unordered else (None,)
    if not all(isinstance(value, str) for value in found) or len(set(found)) < len(found):
        raise UsageError(
            f"categories[{name!r}] must be a list of different texts, in the order of their codes, "
            f"not {repr(values)[:60]}. Another data set's vocabulary is one."
        )
    return tuple(map(str, found))


def _learn(source: Source, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The sorted values of all samples that can be read."""

    def values_from(run: tuple[int, int]) -> list[Any]:
        rows = read_whole_blocks(source, *run)
        good = np.delete(np.arange(rows.size), list(rows.bad)) if rows.bad else slice(None)
        return [_distinct(rows.columns[name][good]) for name in names]

    count = _REMOTE_READS if source.hints.remote else available_cores()
    workers = Workers(0 if source.hints.user_code else count)
    found: list[set[Any]] = [set() for _ in names]
    with contextlib.closing(OrderedMap(values_from, block_runs(source), workers)) as reads:
        for parts in reads:
            for values, part in zip(found, parts, strict=True):
                values.update(part)
    return {name: tuple(sorted(own - {None})) for name, own in zip(names, found, strict=True)}


def _distinct(values: Any) -> Any:
    if isinstance(values, Texts):  # A dictionary may hold words that no sample has.
        used = np.flatnonzero(np.bincount(values.codes))
        return np.asarray(Texts(used.astype(np.int32), values.words))
    return values

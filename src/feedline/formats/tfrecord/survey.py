"""Columns for files that state no schema, from records all over them and the user's options."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline.core import arguments
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.schema import BYTES, ENCODED_IMAGE, NESTED, TEXT, Column, array_column
from feedline.formats.records import Fetched
from feedline.formats.tfrecord import example, wire
from feedline.formats.tfrecord.example import BYTES_LIST, FLOAT_LIST, INT64_LIST, KINDS
from feedline.formats.tfrecord.features import Feature
from feedline.formats.tfrecord.framing import HEAD, TAIL, all_sound, payload_of

_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG")


class Survey:
    """Statistics of the features in some records, from which their columns are inferred."""

    def __init__(self) -> None:
        self.seen: dict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
        """For each feature, the number of records with each kind and number of values."""
        self._images = Counter[str]()
        self._records = 0
        self._failure: BadSampleError | None = None

    def add_one(self, record: bytes) -> None:
        features = example.parse(payload_of(record))
        self._records += 1
        for name, feature in features.items():
            seen, (kind, values) = self.seen[name], example.values_of(feature)
            if kind is not None:
                seen[kind, len(values)] += 1
                self._images[name] += kind == BYTES_LIST and values[0].startswith(_IMAGE_STARTS)

    def note(self, failure: BadSampleError) -> None:
        self._failure = self._failure or failure

    def add(self, fetched: Fetched) -> None:
        for row in self._add_many(fetched):
            try:
                self.add_one(fetched.record(row))
            except BadSampleError as error:
                self.note(fetched.placed(error.cause, row))

    def _add_many(self, fetched: Fetched) -> list[int]:
        """Count the usual records all at once, and return the rows left for `add_one`."""
        buffer, starts = fetched.buffer, fetched.starts
        if not len(starts) or not all_sound(fetched):
            return list(range(len(starts)))
        found, odd = wire.find(buffer, starts + HEAD, starts + fetched.sizes - TAIL)
        for key, lists in found.items():
            odd |= (lists.kinds < 0) | (not key.isascii())
        self._records += int((~odd).sum())
        for key, lists in found.items() if not odd.all() else ():
            name = key.decode()
            seen = self.seen[name]
            for number, kind in enumerate(KINDS, 1):
                rows = (lists.kinds == number) & ~odd
                at, sizes = lists.starts[rows], lists.sizes[rows]
                if kind == BYTES_LIST:
                    counts = np.ones(len(at), np.int64)
                    heads = wire.table(buffer, at[sizes > 4], 4)
                    for start in map(list, _IMAGE_STARTS):
                        self._images[name] += int((heads[:, : len(start)] == start).all(1).sum())
                elif kind == FLOAT_LIST:
                    counts = sizes // 4
                else:
                    counts = wire.varints(buffer, at, sizes)[1]
                for size, times in zip(*np.unique_counts(counts[counts > 0]), strict=True):
                    seen[kind, int(size)] += int(times)
        return np.flatnonzero(odd).tolist()

    def require_records(self, place: str) -> None:
        if not self._records or not self.seen:
            failure = self._failure
            cause = f"has no record that can be read. {failure.summary}" if failure else "is empty"
            raise DataError(f"{place} {cause}.")

    def feature(self, name: str, hints: FeatureOptions) -> Feature:
        seen = self.seen[name]
        kinds: Counter[str] = Counter()
        for (kind, _), times in sorted(seen.items()):
            kinds[kind] += times
        declared = name in (*hints.raw, *hints.text, *(hints.images or ()))
        kind = kinds.most_common(1)[0][0] if kinds else BYTES_LIST if declared else ""
        if declared and kind != BYTES_LIST:
            raise UsageError(
                f"Feature {name!r} is a {kind}, and raw=, text= and images= are for bytes. "
                "Leave it out of them."
            )
        sizes = {size for own, size in seen if own == kind}
        missing = kinds.total() < self._records
        optional = missing or name in hints.optional
        if name in hints.raw:
            return Feature(name, hints.raw[name], BYTES_LIST)
        if not kind or (kind == BYTES_LIST and (sizes - {1} or name in hints.ragged)):
            return Feature(name, NESTED, None, optional=True)
        if kind == BYTES_LIST:
            # Most and not all, so that a damaged image is a bad sample and changes no column.
            looks_so = 2 * self._images[name] > self._records and not optional and not declared
            if looks_so if hints.images is None else name in hints.images:
                return Feature(name, ENCODED_IMAGE, kind)
            column = TEXT if name in hints.text else BYTES
            return Feature(name, replace(column, nullable=optional), kind, optional)
        dtype = np.int64 if kind == INT64_LIST else np.float32
        size = max(sizes)
        gaps = missing and size > 1 and name not in hints.optional
        if len(sizes) > 1 or gaps or name in hints.ragged:
            return Feature(name, array_column(dtype, [None]), kind, optional=True)
        column = array_column(dtype, [size] if size > 1 else [])
        masked = optional and kind == INT64_LIST
        return Feature(name, replace(column, nullable=masked), kind, optional or kind == FLOAT_LIST)


@dataclass(frozen=True)
class FeatureOptions:
    """What the user says about the features."""

    raw: Mapping[str, Column]
    ragged: Sequence[str]
    optional: Sequence[str]
    text: Sequence[str]
    images: Sequence[str] | None

    @classmethod
    def of(cls, raw: Any, ragged: Any, optional: Any, text: Any, images: Any) -> FeatureOptions:
        if not isinstance(raw, Mapping | None):
            raise UsageError(
                f'raw must be a dict such as {{"x": ("float32", [100])}}, not {raw!r}.'
            )
        return cls(
            {name: _raw_column(name, given) for name, given in (raw or {}).items()},
            arguments.names("ragged", ragged),
            arguments.names("optional", optional),
            arguments.names("text", text),
            None if images is None else arguments.names("images", images),
        )

    @property
    def names(self) -> list[str]:
        return [*self.raw, *self.ragged, *self.optional, *self.text, *(self.images or ())]


def _raw_column(name: str, given: Any) -> Column:
    with contextlib.suppress(TypeError, ValueError):
        dtype, shape = given if isinstance(given, tuple | list) else (given, [None])
        sizes = [size if size is None else arguments.integer(name, size, 1) for size in shape]
        column = array_column(dtype, sizes)
        little = np.dtype(dtype).byteorder != ">"
        if little and column.dtype.kind in "biufc" and None not in sizes[1:]:
            return column
    raise UsageError(
        f"raw[{name!r}] is {given!r}. Give a little-endian dtype of numbers, or a dtype and a "
        'shape such as ("float32", [100]). Only the first axis may be None.'
    )

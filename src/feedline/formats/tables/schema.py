"""One schema for many files of tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from feedline.core.errors import BadSampleError
from feedline.core.schema import NESTED, Column
from feedline.core.storage_interface import File
from feedline.formats.tables.arrow_columns import has_nulls, needs_to_know_nulls, pick
from feedline.formats.tables.features import Features
from feedline.sources.concat import require_same_columns

_MOST_SCANNED_BYTES = 16 << 20
"""Where statistics do not tell whether a column has nulls, this much is read to find out."""


class TableFile(Protocol):
    """A file's metadata. Its rows lie in numbered groups, and its columns in numbered leaves."""

    file: File
    features: Features

    @property
    def fields(self) -> Mapping[str, Any]:
        """By name, each with its `path` through structs and its `column`."""

    def group_sizes(self) -> list[int]: ...

    def leaves(self, names: Sequence[str]) -> list[int]: ...

    def spans(self, group: int, leaves: Sequence[int]) -> list[tuple[int, int]]: ...

    def fetch(self, groups: Sequence[int], leaves: Sequence[int]) -> list[Any]:
        """For each group, the buffer from which `read` takes these leaves."""

    def null_count(self, group: int, name: str) -> int | None: ...

    def decoding(self, group: int) -> AbstractContextManager[None]: ...

    def read(self, buffers: Sequence[Any], groups: Sequence[int], leaves: Sequence[int]) -> Any:
        """One table of these leaves, from the groups of one of `TableSource.runs`."""


T = TypeVar("T", bound=TableFile)


def unlike(tables: Sequence[T]) -> list[T]:
    """The tables without those that share their `fields` with an earlier one."""
    firsts: dict[int, T] = {}
    return [table for table in tables if firsts.setdefault(id(table.fields), table) is table]


def shared_schema(
    footers: Sequence[T],
    names: Sequence[str],
    nested: Sequence[str],
    union: bool,
    null_is_empty: Sequence[str],
) -> dict[str, Column]:
    schema: dict[str, Column] = {}
    for footer in unlike(footers):
        own = {name: footer.fields[name].column for name in names if name in footer.fields}
        if union or footer is footers[0]:
            schema = own | schema
        others = {name: schema[name] for name in own} if union else schema
        require_same_columns(
            others, footers[0].file.path, own, footer.file.path, ", or take all with union=True"
        )
    budget = _MOST_SCANNED_BYTES
    filled = [(f, [n for n, rows in enumerate(f.group_sizes()) if rows]) for f in footers]
    for name, column in schema.items():
        if name in nested:
            schema[name] = NESTED
        elif needs_to_know_nulls(column) and name not in null_is_empty:
            nulls, cost = _find_nulls(filled, name, column, budget)
            budget -= cost
            if nulls:
                schema[name] = NESTED if column.kind == "ragged" else replace(column, nullable=True)
    return schema


def _find_nulls(
    filled: Sequence[tuple[TableFile, Sequence[int]]], name: str, column: Column, budget: int
) -> tuple[bool, int]:
    """Whether the column has missing values in these groups, and the bytes read to tell."""
    unsure = []
    for footer, groups in filled:
        if name not in footer.fields:
            return True, 0
        for group in groups:
            count = footer.null_count(group, name)
            if count and column.kind != "ragged":
                return True, 0
            if count != 0:
                unsure.append((footer, group, footer.leaves([name])))
    cost = sum(size for footer, group, leaves in unsure for _, size in footer.spans(group, leaves))
    if cost > budget:
        # A mask loses nothing. In lists, what counts as null is mostly just an empty list.
        return column.kind != "ragged", 0
    for footer, group, leaves in unsure:
        try:
            with footer.decoding(group):
                table = footer.read(footer.fetch([group], leaves), [group], leaves)
        except BadSampleError:
            continue  # It is reported when its samples are read.
        if has_nulls(pick(table, footer.fields[name].path), column):
            return True, cost
    return False, cost

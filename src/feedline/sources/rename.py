"""The option `rename` of `open`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, UsageError, listing, unknown
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.sources.mapped import ColumnMap


def alternatives(rename: Any) -> dict[str, list[str]]:
    """The old names for each new one."""
    if not isinstance(rename, Mapping) or not all(
        isinstance(name, str) for pair in rename.items() for name in pair
    ):
        raise UsageError(f'rename must be a dict of names, such as {{"jpg": "image"}}: {rename!r}.')
    found: dict[str, list[str]] = {}
    for old, new in rename.items():
        found.setdefault(new, []).append(old)
    return found


class Renamed(ColumnMap):
    """Of several old names for one new name, each sample has a value in just one."""

    def __init__(self, before: Schema, rename: Mapping[str, str], place: str) -> None:
        rename = by_field(rename, before)
        for old in alternatives(rename).values():
            if not before.keys() & set(old):
                raise unknown("column", old[0], before, f"{place}, in rename=")
        self._before, self._rename = before, dict(rename)
        self._old = alternatives({name: rename.get(name, name) for name in before})
        super().__init__({new: before[old[0]] for new, old in self._old.items()})
        for new, old in self._old.items():
            if len(old) == 1:
                continue
            if new in old and new not in rename:
                raise UsageError(
                    f"{place} has a column {new!r} already. Rename that too, or leave it out."
                )
            if len(kinds := {replace(before[name], nullable=False) for name in old}) > 1:
                found = listing(f"{name!r} is {before[name]}" for name in old)
                raise UsageError(f"{place}: alternatives for {new!r} must be alike, but {found}.")
            self.schema = {**self.schema, new: kinds.pop()}

    def fingerprint(self) -> str:
        return ascii(sorted(self._old.items()))

    def new_name(self, name: str) -> str:
        return self._rename.get(name, name)

    def rows(self, rows: Rows) -> Rows:
        renamed, bad = {}, dict(rows.bad)
        for new, old in self._old.items():
            renamed[new] = rows.columns[old[0]]
            if len(old) > 1:
                parts = [rows.finished().columns[name] for name in old]
                present = np.array([_present(values) for values in parts])
                picked = present.argmax(axis=0) * rows.size + np.arange(rows.size)
                parts = [np.ma.getdata(p) if isinstance(p, np.ndarray) else p for p in parts]
                renamed[new] = column_ops.take(column_ops.concatenate(parts), picked)
                for row in np.flatnonzero(present.sum(axis=0) != 1).tolist():
                    count = "several" if present[:, row].any() else "none"
                    cause = f"it has {count} of {listing(old)}, which rename= makes alternatives"
                    bad.setdefault(row, BadSampleError(cause))
        return Rows(renamed, rows.size, bad)

    def sample(self, sample: Sample) -> Sample:
        if len(self._old) == len(self._before):
            return {new: sample[old[0]] for new, old in self._old.items()}
        rows = self.rows(collate(self._before, [sample], 1))
        for error in rows.bad.values():
            raise error
        return rows.sample(0)


def by_field(rename: Mapping[str, str], before: Schema) -> dict[str, str]:
    """A struct's name stands for those of its fields that have no new name of their own."""
    alternatives(rename)
    found: dict[str, str] = {}
    for old, new in rename.items():
        fields = [] if old in before else [name for name in before if name.startswith(f"{old}.")]
        for name in fields or [old]:
            if not any(len(own) > len(old) and f"{name}.".startswith(f"{own}.") for own in rename):
                found[name] = new + name[len(old) :]
    return found


def old_names(names: Sequence[str], rename: Mapping[str, str]) -> list[str]:
    """The stored names that may stand behind these new ones, before the schema is known."""
    found = [name for name in names if name not in rename]
    for old, new in rename.items():
        found += [old + name[len(new) :] for name in names if f"{name}.".startswith(f"{new}.")]
    return found


def _present(values: Any) -> Any:
    """Whether each sample has a value: not None, and not all masked, NaN or empty."""
    if not isinstance(values, np.ndarray):
        return np.diff(getattr(values, "keys", values).offsets) > 0
    if values.dtype == object:
        return np.fromiter((value is not None for value in values), bool, len(values))
    missing = np.isnan(values) if values.dtype.kind in "fcmM" else np.ma.getmaskarray(values)
    return ~missing.all(axis=tuple(range(1, values.ndim)))

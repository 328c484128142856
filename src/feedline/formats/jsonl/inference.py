"""Fields that hold, without loss, all values that were seen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from feedline.core.errors import DataError
from feedline.core.schema import NESTED, TEXT, Column, array_column
from feedline.formats.jsonl.fields import EXACT_IN_FLOAT, Field, Path

MOST_KEYS = 4096
_MOST_INNER_KEYS, _MOST_DEPTH = 256, 16
"""An object with more keys is a map, such as counts by word, and stays one column."""
_NULL = type(None)


@dataclass
class Seen:
    """The values at one place of the objects. `count` were not null."""

    count: int = 0
    kinds: set[type] = field(default_factory=set)
    low: int = 0
    high: int = 0
    keys: dict[str, Seen] | None = field(default_factory=dict)
    """None once there are too many."""
    items: Seen | None = None

    def add(self, values: Sequence[Any], depth: int = 0) -> None:
        self.count += len(values) - values.count(None)
        self.kinds |= (kinds := set(map(type, values)))
        if int in kinds:
            whole = [value for value in values if type(value) is int]
            self.low, self.high = min(self.low, min(whole)), max(self.high, max(whole))
        if list in kinds and depth <= _MOST_DEPTH:
            self.items = self.items or Seen()
            items = [item for value in values if type(value) is list for item in value]
            self.items.add(items, _MOST_DEPTH + 1)
        if dict in kinds and self.keys is not None:
            self._add_keys([value for value in values if type(value) is dict], depth)

    def _add_keys(self, objects: Sequence[dict[str, Any]], depth: int) -> None:
        assert self.keys is not None
        by_key = defaultdict(list)
        for found in objects if depth < _MOST_DEPTH else ():
            for key, value in found.items():
                by_key[key].append(value)
        if len(self.keys.keys() | by_key) > (_MOST_INNER_KEYS if depth else MOST_KEYS):
            self.keys = None
            return
        for key, values in by_key.items():
            self.keys.setdefault(key, Seen()).add(values, depth + 1)

    def add_alike(self, count: int) -> None:
        """So many more objects, which fit the fields as they are."""
        self.count += count
        for inner in (self.keys or {}).values():
            inner.add_alike(count)

    def numbers(self) -> str | None:
        """The dtype that holds all values, if there is one."""
        kinds = self.kinds - {_NULL}
        if kinds == {int}:
            if self.low >= -(1 << 63) and self.high < 1 << 63:
                return "int64"
            return "uint64" if self.low >= 0 and self.high < 1 << 64 else None
        if float in kinds and kinds <= {int, float}:
            return "float64" if max(-self.low, self.high) <= EXACT_IN_FLOAT else None
        return "bool" if kinds == {bool} else None


def fields_of(top: Seen, null_is_empty: Sequence[str], place: str) -> dict[str, Field]:
    """An object within an object gives the columns `outer.inner`."""
    if top.keys is None:
        raise DataError(
            f"{place}: the lines have more than {MOST_KEYS:,} different keys. Write the file "
            "again with them inside one object, which becomes a nested column."
        )

    def below(keys: dict[str, Seen], above: Path) -> Iterator[tuple[str, Field]]:
        dotted = [key for key in keys if "." in key]
        for key, seen in keys.items():
            name, path = ".".join((*above, key)), (*above, key)
            clashes = any(other.startswith(f"{key}.") for other in dotted)
            if seen.keys and seen.kinds <= {dict, _NULL} and not clashes:
                yield from below(seen.keys, path)
            else:
                missing = seen.count < top.count
                yield name, _field(path, seen, missing, name in null_is_empty)

    return dict(below(top.keys, ()))


def _field(path: Path, seen: Seen, missing: bool, null_is_empty: bool) -> Field:
    kinds, items = seen.kinds - {_NULL}, seen.items
    column: Column = NESTED
    if kinds == {str}:
        column = replace(TEXT, nullable=missing)
    elif dtype := seen.numbers():
        column = replace(array_column(dtype), nullable=missing and dtype != "float64")
    elif kinds == {list} and items is not None:
        dtype = items.numbers()
        whole = _NULL not in items.kinds or dtype == "float64"
        if dtype and whole and (null_is_empty or not missing):
            return Field(path, array_column(dtype, [None]), None, null_is_empty)
        simple = "strings" if items.kinds <= {str, _NULL} else None
        return Field(path, NESTED, simple if items.kinds else "empty")
    return Field(path, column, None if kinds else "null")

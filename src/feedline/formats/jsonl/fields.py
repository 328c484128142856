"""The columns of JSON Lines: where each lies in a line's object, and which values it takes."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import UsageError
from feedline.core.ragged import Ragged
from feedline.core.schema import NESTED, TEXT, Column, array_column

Path: TypeAlias = tuple[str, ...]
EXACT_IN_FLOAT = 1 << 53
_TYPE = re.compile(r"(bool|u?int(?:8|16|32|64)|float(?:16|32|64))(\?|\[\])?")
_TAKEN: Mapping[str, set[type]] = {
    "b": {bool},
    "i": {int},
    "u": {int},
    "f": {int, float, type(None)},
}


@dataclass(frozen=True)
class Field:
    """A `simple` nested column seems to hold only "null", "empty" lists, or lists of "strings"."""

    path: Path
    column: Column
    simple: str | None = None
    null_is_empty: bool = False

    def arrow_type(self) -> Any:
        """The type as which pyarrow reads the column exactly, or None."""
        import pyarrow as pa

        column = self.column
        if column.kind == "nested":
            lists = {"empty": pa.list_(pa.null()), "strings": pa.list_(pa.string())}
            return {"null": pa.null(), **lists}.get(self.simple or "")
        if column.kind == "text":
            return pa.large_string()
        kind = pa.float64() if column.dtype.kind == "f" else pa.from_numpy_dtype(column.dtype)
        for _ in column.shape:
            kind = pa.list_(kind)
        return kind

    def convert(self, values: Sequence[Any]) -> Any:
        """Python's values as the column. Raises ValueError unless it holds them all as they are."""
        column = self.column
        if column.form == "object":
            taken = {str, type(None) if column.nullable else str}
            if column.kind == "text" and not taken.issuperset(map(type, values)):
                raise ValueError
            return column_ops.objects(values)
        if column.nullable:
            numbers = _numbers(
                [column.dtype.type(0).item() if v is None else v for v in values], column.dtype
            )
            return np.ma.MaskedArray(numbers, [value is None for value in values])
        flat = [[] if v is None else v for v in values] if self.null_is_empty else values
        lengths: list[int] = []
        for size in column.shape:
            if not {list}.issuperset(map(type, flat)):
                raise ValueError
            lengths = list(map(len, flat))
            if size is not None and not {size}.issuperset(lengths):
                raise ValueError
            flat = [value for part in flat for value in part]
        numbers = _numbers(flat, column.dtype)
        if column.kind == "ragged":
            return Ragged(numbers, np.reshape(lengths, (-1, 1)))
        return numbers.reshape(len(values), *column.dims)

    def misfit(self, name: str, value: Any) -> str:
        """Why `convert` refuses this value, and the cure."""
        column, cure = self.column, "nested"
        if value is None and column.kind == "ragged":
            return f"{name!r} is missing. Pass fill={{{name!r}: []}}"
        if value is None and not column.shape:
            cure = "string?" if column.kind == "text" else f"{column.dtype}?"
            return f"{name!r} is missing. Pass types={{{name!r}: {cure!r}}}"
        for wider in ("float64", "int64") if column.dtype.kind in "iu" else ("float64",):
            with contextlib.suppress(ValueError):
                replace(self, column=array_column(wider, column.shape)).convert([value])
                cure = "nested" if column.kind == "text" else wider + "[]" * len(column.shape)
        shown = json.dumps(value)
        shown = shown if len(shown) <= 40 else f"{shown[:37]}..."
        return f"{name!r} is {shown}, and the column is {column}. Pass types={{{name!r}: {cure!r}}}"


def _numbers(values: Sequence[Any], dtype: np.dtype[Any]) -> Any:
    kinds = set(map(type, values))
    if not kinds <= _TAKEN[dtype.kind]:
        raise ValueError
    try:
        with np.errstate(over="raise"):
            numbers = np.array(values, dtype)
    except ArithmeticError:
        raise ValueError from None
    if dtype.kind == "f" and int in kinds:
        large = np.flatnonzero(abs(numbers) >= np.float64(EXACT_IN_FLOAT)).tolist()
        if any(float(values[row]) != values[row] for row in large):
            raise ValueError
    return numbers


def named_column(name: str, text: object) -> Column:
    """The column for a value of the option `types`."""
    if text in ("string", "string?", "nested"):
        return NESTED if text == "nested" else replace(TEXT, nullable=text == "string?")
    if not isinstance(text, str) or not (found := _TYPE.fullmatch(text)):
        raise UsageError(
            f'types gives {name!r} the type {text!r}. Give "string", "nested", "bool" or a type '
            'of number such as "int64", with "?" after it if values may be missing, or "[]" for '
            "lists of numbers."
        )
    column = array_column(found[1], [None] * (found[2] == "[]"))
    return replace(column, nullable=found[2] == "?" and column.dtype.kind != "f")

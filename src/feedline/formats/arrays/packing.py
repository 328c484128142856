"""Metadata that says what stored numbers mean: CF's packing and times, and names for codes."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import BadSampleError, DataError, listing
from feedline.core.ragged import Indices
from feedline.core.schema import NESTED, TEXT, Column, array_column
from feedline.formats.arrays.base import Array
from feedline.formats.arrays.cf_times import Clock, parse_clock

ATTRIBUTES = (
    *("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"),
    *("units", "calendar", "dtype"),
)
_NEUTRAL = {"scale_factor": 1, "add_offset": 0}


@dataclass(frozen=True)
class Packing:
    """Two packings are equal if a stored number means the same in both."""

    dtype: np.dtype[Any] = field(compare=False)
    """Of the values that the numbers stand for."""
    stated: str = field(default="", compare=False)
    """The attributes that change values, for messages."""
    sign: str = ""
    """"u" or "i" if the integers are of the other kind than their type says."""
    scale: float = 1.0
    offset: float = 0.0
    missing: frozenset[float] = frozenset()
    clock: Clock | None = None
    unknown: str = ""
    """What is stated and cannot be applied."""
    names: tuple[tuple[int, str], ...] = ()

    def __str__(self) -> str:
        codes = listing(f"{code}={name}" for code, name in self.names)
        return self.stated or (f"the codes {codes}" if codes else "no packing")


def packing_of(
    column: Column, attributes: Mapping[str, Any], names: Mapping[int, str] | None = None
) -> Packing:
    """As xarray reads the attributes, and in its types. `names` makes the numbers codes."""
    stored = column.dtype
    if column.form != "dense" or stored.kind not in "iuf":
        return Packing(stored)
    if names:
        return Packing(np.dtype(object), names=tuple(sorted(names.items())))
    given = {name: _values(attributes[name]) for name in ATTRIBUTES if name in attributes}
    text = {name: " ".join(map(str, values)) for name, values in given.items()}
    sign = {("i", "true"): "u", ("u", "false"): "i"}.get(
        (stored.kind, text.get("_Unsigned", "").lower()), ""
    )
    acting = ["_Unsigned"] if sign else []
    dtype = np.dtype(f"{sign or stored.kind}{stored.itemsize}")
    missing: set[float] = set()
    for name in ("_FillValue", "missing_value"):
        if own := _storable(_numbers(given.get(name, [])), stored, dtype):
            missing |= own
            acting.append(name)
    factors = {name: _numbers(given[name]) for name in given if name in _NEUTRAL}
    unknown = [name for name, values in factors.items() if len(values) != 1]
    scale, offset = (float((factors.get(n) or [usual])[0]) for n, usual in _NEUTRAL.items())
    acting += ["scale_factor"] * (scale != 1) + ["add_offset"] * (offset != 0)
    single = np.can_cast(dtype, np.float32) and all(
        isinstance(value, np.float32) for values in factors.values() for value in values
    )
    if factors or missing:
        dtype = np.dtype(np.float32 if single else np.float64)
    clock = None
    units = text.get("units", "")
    if re.search(r"(?i) since +-?\d", units) or "timedelta" in text.get("dtype", ""):
        clock = parse_clock(units, text.get("calendar", "standard").lower())
        if clock:
            acting.append("units")
        else:
            unknown += ["units", "calendar"]

    def shown(names: list[str]) -> str:
        return ", ".join(f"{name}={text[name]}" for name in dict.fromkeys(names) if name in text)

    return Packing(
        clock.dtype if clock else dtype,
        shown(acting + unknown),
        *(sign, scale, offset),
        frozenset(missing),
        clock,
        shown(unknown),
    )


def inherited(name: str, coordinate: Mapping[str, Any]) -> dict[str, Any]:
    """What an array takes over from its first dimension's coordinate, if it holds its bounds."""
    if "bounds" not in coordinate or _values(coordinate["bounds"]) != [name]:
        return {}
    return {key: coordinate[key] for key in ("units", "calendar") if key in coordinate}


def _values(attribute: Any) -> list[Any]:
    """NetCDF stores a number as an array of one, and text as bytes."""
    values = attribute if isinstance(attribute, list) else np.ravel(attribute)
    return [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]


def _numbers(values: list[Any]) -> list[Any]:
    numbers = []
    for value in values:
        with contextlib.suppress(TypeError, ValueError):
            numbers.append(value if isinstance(value, int | np.number) else float(value))
    return numbers


def _storable(marks: list[Any], stored: np.dtype[Any], meant: np.dtype[Any]) -> set[float]:
    """The marks of missing values that can occur, as `meant` reads them. NaN needs no unpacking."""
    if stored.kind == "f":
        with np.errstate(over="ignore"):
            return {float(stored.type(mark)) for mark in marks if mark == mark}
    return {
        np.array(int(mark), kind).view(meant).item()
        for mark in marks
        for kind in (stored, meant)
        if float(mark).is_integer() and np.iinfo(kind).min <= int(mark) <= np.iinfo(kind).max
    }


class Unpacked(Array):
    """The values that another array's numbers stand for."""

    def __init__(self, inner: Array, packing: Packing) -> None:
        if packing.unknown:
            raise DataError(
                f"{inner.path}: array {inner.name!r} has {packing.unknown}, which Feedline cannot "
                "unpack. Leave it out with columns=, or pass unpack=False."
            )
        column = array_column(packing.dtype, inner.column.shape)
        if packing.names:
            column = NESTED if inner.column.shape else replace(TEXT, nullable=True)
        super().__init__(inner.path, inner.name, column, inner.length, inner.handle)
        self._inner, self._packing = inner, packing
        self.chunk_rows = inner.chunk_rows
        widening = packing.dtype.itemsize // inner.column.dtype.itemsize
        self.row_bytes = inner.row_bytes * max(1, widening)

    def fetch(self, starts: Indices, counts: Indices) -> Any:
        return self._inner.fetch(starts, counts)

    def fetch_rows(self, rows: Indices) -> Any:
        return self._inner.fetch_rows(rows)

    def decode(self, fetched: Any) -> Any:
        return column_ops.conform(self._unpack(self._inner.decode(fetched)), self.column)

    def read_plain(self, rows: Any) -> Any:
        stored = np.asarray(self._inner.read_plain(rows), self._inner.column.dtype)
        return self._unpack(stored.reshape(-1)).reshape(stored.shape)

    def _unpack(self, stored: Any) -> Any:
        packing = self._packing
        if packing.names:
            codes = map(dict(packing.names).get, stored.ravel().tolist())
            return column_ops.objects(codes).reshape(stored.shape)
        if packing.sign:
            stored = stored.view(f"{packing.sign}{stored.itemsize}")
        missing = np.zeros(stored.shape, bool)
        for mark in packing.missing:
            missing |= stored == mark
        scaled = (packing.scale, packing.offset) != (1, 0)
        if packing.clock:
            counts = stored * np.float64(packing.scale) + packing.offset if scaled else stored
            try:
                return packing.clock.times(counts, missing, packing.dtype)
            except OverflowError as error:
                raise BadSampleError(f"array {self.name!r}: {error}", self.path) from None
        values = column_ops.empty(stored.shape, packing.dtype)
        values[...] = stored
        widened = stored.itemsize == 8 and stored.dtype.kind != "f" and values.dtype.kind == "f"
        if scaled:
            values *= packing.scale
            values += packing.offset
        elif widened and (abs(values[~missing]) >= 2**53).any():
            cause = f"array {self.name!r} has integers that float64 would round. Pass unpack=False"
            raise BadSampleError(cause, self.path)
        if packing.missing:
            np.copyto(values, np.nan, where=missing)
        return values

    def paths(self, starts: Indices, counts: Indices) -> Iterator[str]:
        return self._inner.paths(starts, counts)

    def doubts(self) -> Iterator[str]:
        return self._inner.doubts()

    def close(self) -> None:
        self._inner.close()

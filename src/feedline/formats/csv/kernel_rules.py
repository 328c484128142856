"""A dialect and the column types, encoded as the integer arrays that the kernel takes."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from feedline.core.ragged import Indices
from feedline.formats.csv.column_types import Boolean, Number, Text, Type
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.times import NANOSECONDS, Time

SKIPPED, LEFT, WORDS, FLAG, TIME, INTEGER, FLOAT64, FLOAT32 = range(8)
"""The kinds of column. The kernel leaves all fields of a `LEFT` one to `Type.convert`."""


class Rule(NamedTuple):
    """A column's values go to `slot`. If one may be empty, it then becomes the bits `fill`."""

    kind: int
    slot: int = 0
    decimal: int = 0
    least: int = 0
    most: int = 0
    unit: int = 0
    zoned: bool = False
    may_be_empty: bool = False
    fill: int = 0


def rule_of(type_: Type, dialect: Dialect) -> Rule:
    rule, dtype = _rule(type_, dialect), type_.dtype
    absent = {"f": np.float64(np.nan), "M": np.datetime64("NaT", "s")}.get(dtype.kind, np.int64(0))
    may_be_empty = "" in type_.nulls and (type_.nullable or dtype.kind in "fM")
    return rule._replace(may_be_empty=may_be_empty, fill=int(absent.view(np.int64)))


def _rule(type_: Type, dialect: Dialect) -> Rule:
    dtype, marks = type_.dtype, dialect.delimiter + (dialect.quote or "")
    if type(type_) is Text:
        return Rule(LEFT if dialect.trim else WORDS)
    if isinstance(type_, Boolean | Time):
        within_values = any(letter.isalnum() or letter in " .:" for letter in marks)
        if within_values or any(map(type_.takes, type_.nulls)):
            return Rule(LEFT)
        if isinstance(type_, Boolean):
            return Rule(FLAG)
        unit = NANOSECONDS[np.datetime_data(dtype)[0]]
        return Rule(TIME if type_.order == "year first" else LEFT, unit=unit, zoned=type_.zoned)
    decimal = type_.kernel_decimal if isinstance(type_, Number) else None
    if decimal is None or dtype == np.float16:
        return Rule(LEFT)
    mark = -1 if decimal in marks else ord(decimal)
    if dtype.kind == "f":
        return Rule(FLOAT64 if dtype.itemsize == 8 else FLOAT32, decimal=mark)
    limits = np.iinfo(dtype)
    return Rule(INTEGER, decimal=mark, least=limits.min, most=min(limits.max, 2**63 - 1))


def settings_of(dialect: Dialect) -> Indices | None:
    """None if the kernel cannot read this dialect."""
    delimiter, quote = dialect.delimiter.encode(), (dialect.quote or "").encode()
    if len(delimiter) > 1 or set(delimiter + quote) & set(b"0123456789+-eE"):
        return None
    if sys.byteorder != "little":
        return None
    comment = (dialect.comment or "").encode()
    marks = [mark[0] if mark else -1 for mark in (delimiter, quote, comment)]
    skip = ("nothing", "empty", "blank").index(dialect.skip)
    rules = [dialect.quoted_newlines, skip, dialect.trim, dialect.max_line_bytes]
    return np.array(marks + rules, np.int64)

"""The types of columns: from the text of fields to values."""

from __future__ import annotations

import functools
import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core.schema import Column
from feedline.formats.csv.fields import is_in, shaped_like
from feedline.formats.lines import Mask

SPACES = " \t\xa0"
FLOAT_WORDS = re.compile(r"[+-]?(nan|inf|infinity)", re.I | re.A)
CODE = re.compile(r"[+-]?0[0-9].*|\+[0-9]{8,}")
"""Digits that a number would not give back: 007, and telephone numbers."""


class Converted(NamedTuple):
    values: NDArray[Any]
    missing: Mask | None
    misfits: Mask | None


@dataclass(frozen=True)
class Type(ABC):
    """A column's type. `value` converts one field, and `bulk` many ordinary ones at once.

    Fields are trimmed, and those in `nulls` are missing. Columns of equal types are converted
    together.
    """

    dtype: np.dtype[Any]
    nulls: frozenset[str] = frozenset()
    nullable: bool = False

    @property
    def column(self) -> Column:
        return Column("array", self.dtype, nullable=self.nullable and self.dtype.kind in "biu")

    @property
    @abstractmethod
    def what(self) -> str:
        """For "... is not an integer"."""

    @abstractmethod
    def value(self, text: str) -> Any:
        """Raises ValueError if the text is no such value."""

    def takes(self, text: str) -> bool:
        try:
            self.value(text)
        except ValueError:
            return False
        return True

    def bulk(self, strings: Any) -> tuple[Mask, Any]:
        """Which strings were taken, and their values. ArrowInvalid means that none were."""
        return np.zeros(len(strings), bool), []

    def plain(self, text: str, quoted: bool) -> Any:
        """One field's value, or None if it is missing."""
        if (text := text.strip(SPACES)) not in self.nulls:
            return self.value(text)
        if self.dtype.kind in "biu" and not self.nullable:
            raise ValueError(text)
        return None

    def convert(self, strings: Any, quoted: Mask) -> Converted:
        import pyarrow as pa
        import pyarrow.compute as pc

        values, misfits = np.zeros(len(strings), self.dtype), np.zeros(len(strings), bool)
        strings = pc.utf8_trim(strings, SPACES)
        missing = is_in(strings, self.nulls)
        try:
            taken, found = self.bulk(strings)
            values[taken] = found
        except pa.ArrowInvalid:
            taken = missing
        if len(rest := np.flatnonzero(~(taken | missing))):
            coded = strings.take(rest).dictionary_encode()
            known = np.zeros(len(coded.dictionary), self.dtype)
            refused = np.zeros(len(known), bool)
            for number, text in enumerate(coded.dictionary.to_pylist()):
                try:
                    known[number] = self.value(text)
                except ValueError:
                    refused[number] = True
            which = coded.indices.to_numpy()
            values[rest], misfits[rest] = known[which], refused[which]
        values[missing] = {"f": np.nan, "M": "NaT"}.get(self.dtype.kind, 0)
        if self.dtype.kind in "biu" and not self.nullable:
            misfits |= missing
        return Converted(values, missing, misfits)


@dataclass(frozen=True)
class Text(Type):
    """Text is not trimmed. It is missing if it is in `nulls`, or unquoted and in `bare_nulls`."""

    dtype: np.dtype[Any] = np.dtype(object)  # noqa: RUF009
    bare_nulls: frozenset[str] = frozenset()
    what = "text"

    @property
    def column(self) -> Column:
        return Column("text", self.dtype, nullable=self.nullable)

    def value(self, text: str) -> str:
        return text

    def plain(self, text: str, quoted: bool) -> str | None:
        return None if text in self.nulls or (not quoted and text in self.bare_nulls) else text

    def convert(self, strings: Any, quoted: Mask) -> Converted:
        values = strings.to_numpy(zero_copy_only=False, writable=True)
        values[self.missing(strings, quoted)] = None
        return Converted(values, None, None)

    def missing(self, strings: Any, quoted: Mask) -> Mask:
        return is_in(strings, self.nulls) | (is_in(strings, self.bare_nulls) & ~quoted)


@dataclass(frozen=True)
class Boolean(Type):
    dtype: np.dtype[Any] = np.dtype(bool)  # noqa: RUF009
    what = "true or false"

    def value(self, text: str) -> bool:
        return ("false", "true", "0", "1", "no", "yes", "f", "t").index(text.lower()) % 2 == 1


@dataclass(frozen=True)
class AlwaysEmpty(Type):
    """The column that a delimiter at the end of each line makes."""

    dtype: np.dtype[Any] = np.dtype(np.float32)  # noqa: RUF009
    nulls: frozenset[str] = frozenset([""])
    what = "empty"

    def value(self, text: str) -> Any:
        raise ValueError(text)


@functools.cache
def number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Its groups are the digits before the decimal mark, those after it, and the exponent."""
    grouped = f"[1-9][0-9]{{0,2}}(?:{re.escape(thousands)}[0-9]{{3}})++|" if thousands else ""
    mark = re.escape(decimal)
    return re.compile(
        f"[-+\u2212]?(?={mark}?[0-9])({grouped}[0-9]*+)({mark}[0-9]*+)?([eE][-+]?[0-9]{{1,9}})?"
    )


@functools.cache
def _ordinary(decimal: str, thousands: str, whole: bool) -> re.Pattern[str]:
    """The numbers that Arrow and `Number.value` agree on."""
    grouped = f"|9{{1,3}}(?:{re.escape(thousands)}999){{1,4}}" if thousands else ""
    if whole:
        return re.compile(f"-?(?:9{{1,20}}{grouped})|0")
    return re.compile(
        f"-?(?:0|9{{1,15}}{grouped})(?:{re.escape(decimal)}9{{1,40}})?(?:[eE][-+]?99?)?"
    )


@dataclass(frozen=True)
class Number(Type):
    """Floats are correctly rounded. A `guessed` type refuses codes, and integers that it rounds."""

    decimal: str = "."
    thousands: str = ""
    guessed: bool = False

    @property
    def what(self) -> str:
        if self.dtype.itemsize == 8 and self.dtype.kind != "u":
            return "a number" if self.dtype.kind == "f" else "an integer"
        return f"{'an' if self.dtype.kind == 'i' else 'a'} {self.dtype}"

    @property
    def kernel_decimal(self) -> str | None:
        """The decimal mark, if the kernel may read plain decimal numbers without asking `value`."""
        numeric = any(map(number_pattern(self.decimal, "").fullmatch, self.nulls))
        return None if numeric else self.decimal

    def value(self, text: str) -> Any:
        if self.dtype.kind == "f" and FLOAT_WORDS.fullmatch(text):
            return float(text)
        found = number_pattern(self.decimal, self.thousands).fullmatch(text)
        if not found or (self.guessed and CODE.fullmatch(text)):
            raise ValueError(text)
        text = text.replace(self.thousands, "").replace(self.decimal, ".").replace("\u2212", "-")
        if self.dtype.kind != "f":
            exact, limits = Decimal(text), np.iinfo(self.dtype)
            if not limits.min <= exact <= limits.max or exact != int(exact):
                raise ValueError(text)
            return int(exact)
        number = _rounded(text, self.dtype)
        whole = self.guessed and not found[2] and not found[3]
        if math.isinf(number) or (whole and Decimal(text) not in (number, Decimal(repr(number)))):
            raise ValueError(text)
        return number

    def bulk(self, strings: Any) -> tuple[Mask, Any]:
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.dtype == np.float16:
            return super().bulk(strings)
        ordinary = _ordinary(self.decimal, self.thousands, self.dtype.kind != "f")
        taken = shaped_like(strings, ordinary)
        strings = strings if taken.all() else strings.filter(taken)
        if self.thousands:
            strings = pc.replace_substring(strings, self.thousands, "")
        if self.decimal != ".":
            strings = pc.replace_substring(strings, self.decimal, ".")
        values = strings.cast(pa.from_numpy_dtype(self.dtype)).to_numpy()
        if self.dtype == np.float32:
            taken[taken] = finite = np.isfinite(values)
            values = values[finite]
        return taken, values


def _rounded(text: str, dtype: np.dtype[Any]) -> float:
    number = float(text)
    if dtype.itemsize == 8 or not math.isfinite(number):
        return number
    # Rounding twice errs where the first lands on a tie. It never does if it rounds to odd.
    exact = Decimal(text)
    if exact != number and not np.float64(number).view(np.int64) & 1:
        number = math.nextafter(number, math.inf if exact > number else -math.inf)
    with np.errstate(over="ignore", under="ignore"):
        return float(dtype.type(number))

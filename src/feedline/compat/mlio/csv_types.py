"""MLIO's rules for the values of fields."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.compat.mlio.log import logger
from feedline.compat.mlio.params import MaxFieldLengthHandling
from feedline.core.schema import Column
from feedline.formats.csv.column_types import Converted, Number, Text, Type
from feedline.formats.csv.fields import mask
from feedline.formats.lines import Mask

_INTEGER = re.compile(r"[+-]?[0-9a-z]{1,200}", re.I | re.A)
_HEXADECIMAL = re.compile(r"[+-]?0x[0-9a-f.]+(p[+-]?[0-9]+)?", re.I | re.A)


@dataclass(frozen=True)
class Numeric(Number):
    """Integers have only digits of `base`. A text in `nans` is NaN, unless it parses as a float."""

    nans: frozenset[str] = frozenset()
    base: int = 10

    @property
    def _decimal(self) -> bool:
        return self.base == 10 or self.dtype.kind == "f"

    @property
    def kernel_decimal(self) -> str | None:
        return super().kernel_decimal if self._decimal else None

    def bulk(self, strings: Any) -> tuple[Mask, Any]:
        return super().bulk(strings) if self._decimal else Type.bulk(self, strings)

    def whole(self, text: str) -> int:
        """An integer of any size."""
        if not _INTEGER.fullmatch(text):
            raise ValueError(text)
        return int(text, self.base)

    def value(self, text: str) -> Any:
        if self.dtype.kind != "f":
            return super().value(str(self.whole(text)))
        with contextlib.suppress(ValueError, OverflowError):
            return super().value(
                repr(float.fromhex(text)) if _HEXADECIMAL.fullmatch(text) else text
            )
        if text in self.nans:
            return np.nan
        raise ValueError(text)


@dataclass(frozen=True)
class Limited(Type):
    """Another type, for fields of at most `most` characters."""

    inner: Type = field(default_factory=Text)
    most: int = 0
    handling: MaxFieldLengthHandling = MaxFieldLengthHandling.TREAT_AS_BAD

    @property
    def column(self) -> Column:
        return self.inner.column

    @property
    def what(self) -> str:
        return f"{self.inner.what} within max_field_length, {self.most}"

    def value(self, text: str) -> Any:
        if len(text) > self.most and self.handling is MaxFieldLengthHandling.TREAT_AS_BAD:
            raise ValueError(text)
        return self.inner.value(text[: self.most])

    def convert(self, strings: Any, quoted: Mask) -> Converted:
        import pyarrow.compute as pc

        long = mask(pc.greater(pc.utf8_length(strings), self.most))
        found = self.inner.convert(pc.utf8_slice_codeunits(strings, 0, self.most), quoted)
        if self.handling is MaxFieldLengthHandling.TREAT_AS_BAD:
            return found._replace(misfits=long if found.misfits is None else long | found.misfits)
        if self.handling is MaxFieldLengthHandling.TRUNCATE_WARN and long.any():
            first = strings[int(long.argmax())].as_py()[:60]
            words = "%d fields were cut to %d characters. The first starts with %r."
            logger.warning(words, long.sum(), self.most, first)
        return found

"""The options of `fl.open` for CSV files, validated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core import arguments
from feedline.core.errors import UsageError, unknown
from feedline.core.text_decoding import codec_name
from feedline.formats.csv.dialect import MAX_LINE_BYTES, Dialect
from feedline.formats.csv.times import NANOSECONDS

_ALIASES = {"str": "string", "text": "string", "object": "string", "datetime": "datetime64[us]"}
_TYPES = (
    "string",
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
    *(f"datetime64[{unit}]" for unit in NANOSECONDS),
)


@dataclass(kw_only=True)
class Options:
    """None and "auto" mean that it is detected. `header=None` means that there is none."""

    delimiter: str | None = None
    quote: str | None = "auto"
    escape: str | None = "auto"
    """It is never detected: "auto" reads none, and warns if there seems to be one."""
    comment: str | None = None
    encoding: str | None = None
    header: int | bool | str | None = "auto"
    names: Any = None
    types: Any = None
    null_values: Any = ()
    decimal: str | None = None
    day_first: bool | None = None
    trim: bool | None = None
    skip_blank_rows: bool | None = None
    fill_short_rows: bool = False
    max_line_bytes: int | str = MAX_LINE_BYTES

    def __post_init__(self) -> None:
        if self.delimiter == r"\t":  # As a shell passes it.
            self.delimiter = "\t"
        if self.encoding is not None:
            self.encoding = codec_name(self.encoding)
        if isinstance(self.header, bool):
            self.header = 0 if self.header else None
        elif self.header not in (None, "auto"):
            self.header = arguments.integer("header", self.header)
        if self.names is not None:
            self.names = arguments.names("names", self.names)
        if isinstance(self.types, Mapping):
            self.types = {str(name): _type_name(kind) for name, kind in self.types.items()}
        elif self.types is not None:
            self.types = _type_name(self.types)
        words = self.null_values
        words = words if isinstance(words, list | tuple | set | frozenset) else [words]
        self.null_values = frozenset(str(word) for word in words if word is not None)
        if self.decimal is not None:
            arguments.choice("decimal", self.decimal, (".", ","))
        for name in ("day_first", "trim", "skip_blank_rows", "fill_short_rows"):
            if (value := getattr(self, name)) not in (None, True, False):
                raise UsageError(f"{name} must be True or False, not {value!r}.")
        self.max_line_bytes = arguments.byte_count("max_line_bytes", self.max_line_bytes)
        self.dialect("," if self.delimiter is None else self.delimiter)

    @property
    def given_escape(self) -> str | None:
        return None if self.escape == "auto" else self.escape

    def dialect(self, delimiter: str) -> Dialect:
        keeps_blank = self.skip_blank_rows is not None and not self.skip_blank_rows
        return Dialect(
            delimiter,
            '"' if self.quote == "auto" else self.quote,
            self.comment,
            skip="nothing" if keeps_blank else "blank",
            trim=bool(self.trim),
            after_quote="literal",
            fill_short_rows=self.fill_short_rows,
            max_line_bytes=int(self.max_line_bytes),
            escape=self.given_escape,
        )

    def type_of(self, column: str) -> str | None:
        kind: str | None = self.types.get(column) if isinstance(self.types, dict) else self.types
        return kind


def _type_name(kind: Any) -> str:
    """One of `_TYPES`, with "?" if values may be missing, or a pattern of `strptime`."""
    if isinstance(kind, str) and "%" in kind:
        return kind
    optional = "?" if isinstance(kind, str) and kind.endswith("?") else ""
    name = kind.removesuffix("?") if isinstance(kind, str) else kind
    try:
        name = "datetime64[D]" if name == "date" else _ALIASES.get(name) or np.dtype(name).name
    except (TypeError, ValueError, SyntaxError):
        name = str(name)
    if (name := _ALIASES.get(name, name)) not in _TYPES:
        raise unknown("type", kind, [*_TYPES[:13], "date", "datetime", "int64?", "%d/%m/%y"])
    return f"{name}{optional}"

"""How a file is written, and what can be wrong with a row. Nothing here is guessed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from feedline.core.errors import UsageError

SPACE, TAB = b" \t"
MAX_LINE_BYTES = 16 << 20
_MOST_LINE_BYTES = 1 << 30


@dataclass(frozen=True)
class Dialect:
    """Lines end with LF, CRLF or CR. A quote is special only at the start of a field."""

    delimiter: str = ","
    quote: str | None = '"'
    comment: str | None = None
    """Lines that start with this are no rows."""
    quoted_newlines: bool = True
    skip: Literal["nothing", "empty", "blank"] = "empty"
    """Which lines are no rows: "empty" ones, or also "blank" ones of spaces and delimiters."""
    trim: bool = False
    """Whether spaces around a field, outside its quotes, are dropped."""
    after_quote: Literal["append", "literal"] = "append"
    """`"a"b` is `ab`, or stays as it is. Then it is a fault if it spans lines, because that is
    what an unclosed quote makes of the rows up to the next quote."""
    fill_short_rows: bool = False
    max_line_bytes: int = MAX_LINE_BYTES
    """A row's greatest length as UTF-8, without its line end."""
    escape: str | None = None
    """Takes the meaning from the next character. Before a letter or a digit it stays as text."""

    def __post_init__(self) -> None:
        for name in ("delimiter", "quote", "comment", "escape"):
            value = getattr(self, name)
            if value is None and name != "delimiter":
                continue
            if not isinstance(value, str) or not value or "\n" in value or "\r" in value:
                raise UsageError(f"{name} must be some text without a line end, not {value!r}.")
        if self.quote and (len(self.quote.encode()) > 1 or self.quote in f"{self.delimiter} \t"):
            raise UsageError(
                f"quote must be one ASCII character that is no space and not in the delimiter, "
                f"not {self.quote!r}."
            )
        taken = f"{self.delimiter}{self.quote or ''} \t"
        if (mark := self.escape) and (len(mark.encode()) > 1 or mark.isalnum() or mark in taken):
            raise UsageError(
                f"escape must be one ASCII sign that is no quote and not in the delimiter, not "
                f"{mark!r}. Doubled quotes are read without it."
            )
        if not 0 <= self.max_line_bytes <= _MOST_LINE_BYTES:
            raise UsageError(f"max_line_bytes can be at most 1 GiB, not {self.max_line_bytes:,}.")

    @property
    def padding(self) -> str:
        """What `trim` drops."""
        return "".join(c for c in " \t" if self.trim and c not in self.delimiter)


@dataclass(frozen=True)
class Fault:
    """Why the row that starts on `line` (from 1) is bad.

    The row has the wrong number of "fields" (`count`), an unclosed "quote", or is too "long".
    Or the field at `column` (from 0) is not in the "encoding", or its `text` is no "value" of
    the column's type.
    """

    kind: Literal["fields", "quote", "long", "encoding", "value"]
    line: int
    column: int | None = None
    text: str = ""
    count: int = 0

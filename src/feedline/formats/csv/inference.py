"""Choosing each column's type from the fields in the excerpts."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.formats.csv.column_types import (
    CODE,
    FLOAT_WORDS,
    SPACES,
    Boolean,
    Number,
    Text,
    Type,
    number_pattern,
)
from feedline.formats.csv.fields import is_in, shapes
from feedline.formats.csv.options import Options
from feedline.formats.csv.times import ORDERS, Time
from feedline.formats.lines import Mask

NULLS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan", "NaT", r"\N"]
)
Style = tuple[str, str]
"""The decimal mark, and the mark between thousands."""
_STYLES = [
    (decimal, thousands)
    for thousands in ("", ",", ".", " ", "\xa0", "\u202f", "'")
    for decimal in ".,"
    if decimal != thousands
]
_WITH_UNIT = re.compile(r"[-(]?[$€£]?-?\d[\d.,]*(%|\)|-| ?[$€£]| [^\W\d]{1,3})?")
_SHORT_DATE = re.compile(r"\d\d?/\d\d?/\d\d")
_GROUPED_CODE = re.compile(r"\d{1,3}(\.\d{3}){3}|\d{2,3}( \d{3}){2,}")
"""IP addresses and telephone numbers, which look like grouped thousands."""
_SINGLY_QUOTED = re.compile(r"'.*'", re.S)
ESCAPE_CURE = r'Pass escape="\\", or escape=None.'
_MOST_SHAPES = 2000
_DATE_ORDERS = {True: "day first", False: "month first", None: "year first"}


@functools.lru_cache(4096)
def _styles_of(shape: str) -> frozenset[Style]:
    if FLOAT_WORDS.fullmatch(shape):
        return frozenset(_STYLES)
    return frozenset(style for style in _STYLES if number_pattern(*style).fullmatch(shape))


class ColumnSample:
    """The fields of one column in the excerpts. `place(n)` names the file and line of field n."""

    def __init__(
        self, name: str, strings: Any, quoted: Mask, nulls: Set[str], place: Callable[[int], str]
    ) -> None:
        import pyarrow.compute as pc

        self.name, self.strings, self.quoted, self._place = name, strings, quoted, place
        trimmed = pc.utf8_trim(strings, SPACES)
        self._missing = is_in(trimmed, nulls)
        self.present, self.null_words = trimmed, frozenset[str]()
        if self._missing.any():
            self.null_words = frozenset(trimmed.filter(self._missing).unique().to_pylist())
            self.present = trimmed.filter(~self._missing)
        found = shapes(self.present).unique()
        self.shapes: list[str] = found[:_MOST_SHAPES].to_pylist()
        fitting = _STYLES if self.shapes else []
        for shape in self.shapes:
            fitting = [style for style in fitting if style in _styles_of(shape)]
        self.styles = [s for s in fitting if not s[1] or (s[0], "") not in fitting]
        """The number styles that all fields fit, with thousands only where there are any."""
        self.mean_bytes = strings.nbytes // len(strings) - 4 if len(strings) else 0

    def has(self, letters: str) -> bool:
        return any(letter in shape for shape in self.shapes for letter in letters)

    def all_match(self, pattern: re.Pattern[str]) -> bool:
        return bool(self.shapes) and all(map(pattern.fullmatch, self.shapes))

    def any_match(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, self.shapes))

    def misfits(self, kind: Type, most: int | None = None) -> Mask:
        found = kind.convert(self.present[:most], self.quoted).misfits
        assert found is not None
        return found

    def example(self, number: int = 0) -> str:
        """The text and place of a field, counted without the missing ones, for a message."""
        row = int(np.flatnonzero(~self._missing)[number])
        return f"{quoted(self.present[number].as_py())} ({self._place(row)})"

    def first(self, test: Callable[[str], object]) -> str:
        """The `example` of the first field that passes, or else of the first of all."""
        passing = (n for n, text in enumerate(self.present) if test(text.as_py()))
        return self.example(next(passing, 0))

    def option(self, kind: object) -> str:
        """The option that gives this column a type."""
        return f'types={{{quoted(self.name)}: "{kind}"}}'


def quoted(text: str) -> str:
    return json.dumps(text if len(text) <= 60 else f"{text[:57]}...", ensure_ascii=False)


class _StaysText(Exception):
    """The column is ambiguous. The message says why, and names the option that settles it."""


class TypeInference:
    """Gives each column's type in `types`, and in `doubts` what may be wrong with some.

    `whole` says that the samples hold all rows. A column with only one possible number style
    settles the style of the ambiguous ones.
    """

    def __init__(
        self, samples: Mapping[str, ColumnSample], options: Options, delimiter: str, whole: bool
    ) -> None:
        self._options, self._nulls = options, NULLS | options.null_values
        self.doubts: list[str] = []
        self._proven = {
            own.styles[0]
            for own in samples.values()
            if len(own.styles) == 1 and own.has(".,")
            if not (own.any_match(CODE) or own.all_match(_GROUPED_CODE))
        }
        if delimiter == ",":  # Then "1,2" may well be a list.
            self._proven.discard((",", ""))
        self._marks = {decimal for decimal, _ in self._proven}
        self._comma_likely = "," in self._marks or (delimiter == ";" and not self._marks)
        self._decimal = options.decimal or ("," if self._marks == {","} else ".")
        typed: dict[str, Type | None] = dict.fromkeys(samples)
        for name, own in samples.items():
            try:
                typed[name] = self._type_of(own)
            except _StaysText as reason:
                self.doubts.append(f"column {quoted(name)} stays text: {reason}.")
        # "NA" is also Namibia. In text it is missing only if the file uses it so for numbers.
        words = frozenset([""]).union(*(samples[n].null_words for n, kind in typed.items() if kind))
        self.types = {n: typed[n] or self._text(own, words, whole) for n, own in samples.items()}

    def _text(self, sample: ColumnSample, words: frozenset[str], whole: bool) -> Text:
        """`words` stand for missing values in the other columns."""
        options, given = self._options, self._options.type_of(sample.name)
        bare_nulls = frozenset[str]() if given else words
        if options.given_escape:  # Databases write this for NULL, and for nothing else.
            bare_nulls |= {f"{options.escape}N"}
        text = Text(nulls=options.null_values, bare_nulls=bare_nulls)
        if not given:
            marks = self._other_dialects(sample, text)
            self.doubts += [f"column {quoted(sample.name)}: {mark}" for mark in marks]
        if whole:
            return replace(text, nullable=bool(text.missing(sample.strings, sample.quoted).any()))
        return replace(text, nullable=bool(text.nulls or bare_nulls))

    def _type_of(self, sample: ColumnSample) -> Type | None:
        """The column's type, or None for text."""
        if (given := self._options.type_of(sample.name)) is not None:
            return self._given_type(given, sample)
        if not sample.shapes:
            return None
        if all(shape.lower() in ("true", "false") for shape in sample.shapes):
            return Boolean(nulls=self._nulls, nullable=bool(sample.null_words))
        if sample.styles:
            return self._number(sample)
        if (kind := self._time(sample)) is None:
            self._check_text(sample)
        return kind

    def _given_type(self, given: str, sample: ColumnSample) -> Type | None:
        if "%" in given:
            clock = re.search("%[HIMSfzTXc]", given)
            return Time(np.dtype("M8[us]" if clock else "M8[D]"), self._nulls, order=given)
        if given.startswith("string"):
            return None
        dtype = np.dtype(given.removesuffix("?"))
        nullable = dtype.kind in "biu" and (given.endswith("?") or bool(sample.null_words))
        if dtype.kind == "b":
            return Boolean(dtype, self._nulls, nullable)
        if dtype.kind == "M":
            with contextlib.suppress(_StaysText):
                if found := self._time(sample):
                    return replace(found, dtype=dtype)
            told = None if sample.any_match(ORDERS["year first"]) else self._options.day_first
            return Time(dtype, self._nulls, order=_DATE_ORDERS[told])
        style = self._style(sample, given=True) or (self._decimal, "")
        return Number(dtype, self._nulls, nullable, *style)

    def _style(self, sample: ColumnSample, given: bool = False) -> Style | None:
        """The column's number style, or None if it is ambiguous."""
        styles = sample.styles
        if self._options.decimal or not sample.has(".,"):
            return next((style for style in styles if style[0] == self._decimal), None)
        # Beside decimal points, or with no other decimal comma, 1,2 may be a list.
        if styles == [(",", "")] and ((".", "") in self._proven or "," not in self._marks):
            return styles[0] if given else None
        if (".", "") in styles and not self._comma_likely:
            return ".", ""
        if len(styles) > 1:
            settled = self._proven | ({(",", "")} if self._decimal == "," else set())
            styles = [style for style in styles if style in settled]
        return styles[0] if len(styles) == 1 else None

    def _number(self, sample: ColumnSample) -> Type | None:
        if sample.any_match(CODE):
            return None
        if sample.all_match(_GROUPED_CODE):
            cure = f'Pass {sample.option("string")} or "int64"'
            raise _StaysText(f"{sample.example()} may be a code or a number. {cure}")
        if (style := self._style(sample)) is None:
            marked = sample.first(re.compile("[.,]").search)
            cure = 'Pass decimal="." or decimal=","'
            raise _StaysText(f"the mark in {marked} may or may not be the decimal one. {cure}")
        whole = not sample.has(f"{style[0]}eEnN") and not {"nan", "NaN"} & sample.null_words
        nullable = whole and bool(sample.null_words)
        risky = any(
            s.count("9") > 15 or "e999" in re.sub("[-+]", "", s.lower()) for s in sample.shapes
        )
        for dtype in ("i8", "u8") if whole else ("f8",):
            kind = Number(np.dtype(dtype), self._nulls, nullable, *style, guessed=True)
            if not risky or not (misfits := sample.misfits(kind)).any():
                return kind
        cure = f'Pass {sample.option("float64")} or "string"'
        raise _StaysText(f"no type holds {sample.example(int(misfits.argmax()))} exactly. {cure}")

    def _time(self, sample: ColumnSample) -> Time | None:
        told = self._options.day_first
        unwanted = "" if told is None else _DATE_ORDERS[not told]
        kinds = []
        for order, pattern in ORDERS.items():
            if order != unwanted and sample.all_match(pattern):
                found: list[Any] = [pattern.fullmatch(shape) for shape in sample.shapes]
                unit = "ns" if any(len(each["part"] or "") > 6 for each in found) else "us"
                unit = unit if any(each["hour"] for each in found) else "D"
                zoned = bool(found[0]["zone"])
                kinds.append(Time(np.dtype(f"M8[{unit}]"), self._nulls, False, order, zoned))
        fitting = [kind for kind in kinds if not sample.misfits(kind).any()]
        if len(fitting) > 1:
            cure = "Pass day_first=True or day_first=False"
            raise _StaysText(f"{sample.example()} may have the day or the month first. {cure}")
        if kinds and not fitting:
            raise _misfit(sample, min(kinds, key=lambda kind: sample.misfits(kind).sum()))
        return fitting[0] if fitting else None

    def _check_text(self, sample: ColumnSample) -> None:
        """Raises if the text looks as if it were meant to be numbers or dates."""
        kinds: list[Type] = []
        if any(map(_styles_of, sample.shapes[:20])):
            kinds.append(Number(np.dtype("f8"), self._nulls, False, self._decimal, guessed=True))
        if any(map(ORDERS["year first"].fullmatch, sample.shapes[:20])):
            kinds.append(Time(np.dtype("M8[us]"), self._nulls))
        for kind in kinds:
            mostly = sample.misfits(kind, 200).mean() < 0.5
            if mostly and sample.misfits(kind).any() and not sample.any_match(CODE):
                raise _misfit(sample, kind)
        if sample.all_match(_SHORT_DATE):
            cure = f"Pass a pattern, such as {sample.option('%d/%m/%y')}"
            raise _StaysText(f"{sample.example()} has no century. {cure}")
        if sample.all_match(_WITH_UNIT) and sample.has("%()$€£ -"):
            marked = sample.first(lambda text: not _styles_of(text))
            cure = f"Convert it in a transform, and pass {sample.option('string')}"
            raise _StaysText(f"{marked} is no plain number. {cure}")

    def _other_dialects(self, sample: ColumnSample, text: Text) -> Iterator[str]:
        """The marks that text keeps of dialects which are read only on request."""
        kept = self._options.escape == "auto" and r"\N" not in text.nulls | text.bare_nulls
        if kept and (is_in(sample.strings, sample.null_words & {r"\N"}) & ~sample.quoted).any():
            yield rf"\N is how databases write NULL, and is read as text. {ESCAPE_CURE}"
        singly = sample.all_match(_SINGLY_QUOTED) and not sample.quoted.any()
        if singly and self._options.quote == "auto":
            yield f"""{sample.example()} keeps its single quotes. Pass quote="'" or '"'."""


def _misfit(sample: ColumnSample, kind: Type) -> _StaysText:
    return _StaysText(
        f"{sample.example(int(sample.misfits(kind).argmax()))} is not {kind.what}. Add it to "
        f"null_values, or pass {sample.option(kind.dtype)} to make such rows bad samples"
    )

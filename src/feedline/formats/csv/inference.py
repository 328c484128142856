"""Choosing each column's type from the fields that were seen."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.formats.csv.dialect import Mask
from feedline.formats.csv.fields import mask, shapes
from feedline.formats.csv.options import Options
from feedline.formats.csv.times import ORDERS, Time
from feedline.formats.csv.values import (
    CODE,
    FLOAT_WORDS,
    SPACES,
    Flag,
    Number,
    Text,
    Type,
    number_pattern,
)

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
_DRESSED = re.compile(r"[-(]?[$€£]?-?\d[\d.,]*(%|\)|-| ?[$€£]| [^\W\d]{1,3})?")
_SHORT_DATE = re.compile(r"\d\d?/\d\d?/\d\d")
_GROUPED_CODE = re.compile(r"\d{1,3}(\.\d{3}){3}|\d{2,3}( \d{3}){2,}")
"""IP addresses and telephone numbers, which look like grouped thousands."""
_MOST_SHAPES = 2000


@functools.lru_cache(4096)
def _styles_of(shape: str) -> frozenset[Style]:
    if FLOAT_WORDS.fullmatch(shape):
        return frozenset(_STYLES)
    return frozenset(style for style in _STYLES if number_pattern(*style).fullmatch(shape))


class Seen:
    """A column's fields. `place(n)` says where field n stands."""

    def __init__(
        self, strings: Any, quoted: Mask, nulls: frozenset[str], place: Callable[[int], str]
    ) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        self.strings, self.quoted, self._place = strings, quoted, place
        trimmed = pc.utf8_trim(strings, SPACES)
        self._missing = mask(pc.is_in(trimmed, pa.array(nulls, pa.string())))
        self.present, self.null_words = trimmed, frozenset[str]()
        if self._missing.any():
            self.null_words = frozenset(trimmed.filter(self._missing).unique().to_pylist())
            self.present = trimmed.filter(~self._missing)
        found = shapes(self.present).unique()
        self.shapes: list[str] = found[:_MOST_SHAPES].to_pylist()
        self.styles = _STYLES if self.shapes else []
        """Those that all fields fit, with thousands only where there are any."""
        for shape in self.shapes:
            if not (styles := [s for s in self.styles if s in _styles_of(shape)]):
                self.styles = []
                break
            self.styles = styles
        self.styles = [s for s in self.styles if not s[1] or (s[0], "") not in self.styles]

    def has(self, letters: str) -> bool:
        return any(letter in shape for shape in self.shapes for letter in letters)

    @property
    def grouped_codes(self) -> bool:
        return all(map(_GROUPED_CODE.fullmatch, self.shapes))

    def misfits(self, kind: Type, most: int | None = None) -> Mask:
        found = kind.convert(self.present[:most], self.quoted).misfits
        assert found is not None
        return found

    def example(self, number: int = 0) -> str:
        """A present field, and its place."""
        row = int(np.flatnonzero(~self._missing)[number])
        return f"{quoted(self.present[number].as_py())} ({self._place(row)})"


def quoted(text: str) -> str:
    return json.dumps(text if len(text) <= 60 else f"{text[:57]}...", ensure_ascii=False)


class Inference:
    """`types` has each column's. `whole` says that all rows were seen."""

    def __init__(
        self, seen: Mapping[str, Seen], options: Options, delimiter: str, whole: bool
    ) -> None:
        self._options, self._nulls = options, NULLS | options.null_values
        self.doubts: dict[str, str] = {}
        # One column may settle what another leaves open.
        self._proven = {
            own.styles[0]
            for own in seen.values()
            if len(own.styles) == 1 and own.has(".,") and not any(map(CODE.fullmatch, own.shapes))
            if not own.grouped_codes
        }
        if delimiter == ",":  # Then "1,2" may well be a list.
            self._proven.discard((",", ""))
        marks = {decimal for decimal, _ in self._proven}
        self._comma_country = "," in marks or (delimiter == ";" and "." not in marks)
        self._usual = options.decimal or ("," if marks == {","} else ".")
        typed = {name: self._typed(name, own) for name, own in seen.items()}
        # "NA" is also Namibia. In text it is missing only if the file uses it so for numbers.
        words = frozenset([""]).union(*(seen[n].null_words for n, kind in typed.items() if kind))
        self.types: dict[str, Type] = {}
        for name, own in seen.items():
            text = Text(nulls=options.null_values, bare_nulls=words)
            if options.type_of(name):
                text = Text(nulls=options.null_values)
            if (kind := typed[name]) is None:
                possible = bool(text.nulls or text.bare_nulls)
                nullable = possible and (not whole or text.missing(own.strings, own.quoted).any())
                kind = replace(text, nullable=bool(nullable))
            self.types[name] = kind

    def _typed(self, name: str, seen: Seen) -> Type | None:
        """None for text."""
        if (given := self._options.type_of(name)) is not None:
            return self._given(name, given, seen)
        if not seen.shapes:
            return None
        if all(shape.lower() in ("true", "false") for shape in seen.shapes):
            return Flag(nulls=self._nulls, nullable=bool(seen.null_words))
        if seen.styles:
            return self._number(name, seen)
        kind = self._time(name, seen)
        if kind is None and name not in self.doubts:
            self._explain(name, seen)
        return kind

    def _given(self, name: str, given: str, seen: Seen) -> Type | None:
        if "%" in given:
            clock = re.search("%[HIMSfzTXc]", given)
            return Time(np.dtype("M8[us]" if clock else "M8[D]"), self._nulls, order=given)
        if given.startswith("string"):
            return None
        dtype = np.dtype(given.removesuffix("?"))
        nullable = dtype.kind in "biu" and (given.endswith("?") or bool(seen.null_words))
        if dtype.kind == "b":
            return Flag(dtype, self._nulls, nullable)
        if dtype.kind == "M":
            found = self._time(name, seen)
            self.doubts.pop(name, None)
            order = {True: "day first", False: "month first", None: "year first"}
            if found is None and not any(map(ORDERS["year first"].fullmatch, seen.shapes)):
                found = Time(dtype, self._nulls, order=order[self._options.day_first])
            return replace(found or Time(dtype, self._nulls), dtype=dtype)
        style = self._style(seen, given=True) or (self._usual, "")
        return Number(dtype, self._nulls, nullable, *style)

    def _style(self, seen: Seen, given: bool = False) -> Style | None:
        styles, told = seen.styles, self._options.decimal
        if told or not seen.has(".,"):
            return next((style for style in styles if style[0] == self._usual), None)
        if len(styles) == 1:
            # Beside decimal points, 1,2 is more likely a list.
            unproven = not any(decimal == "," for decimal, _ in self._proven)
            listed = styles[0] == (",", "") and ((".", "") in self._proven or unproven)
            return None if listed and not given else styles[0]
        if (".", "") in styles and not self._comma_country:
            return ".", ""
        marks = {decimal for decimal, _ in self._proven}
        settled = [s for s in styles if s in self._proven or (s == (",", "") and marks == {","})]
        return settled[0] if len(settled) == 1 else None

    def _number(self, name: str, seen: Seen) -> Type | None:
        if any(map(CODE.fullmatch, seen.shapes)):
            return None
        if seen.grouped_codes:
            self.doubts[name] = (
                f"{seen.example()} may be a code or a number. "
                f'Pass types={{{quoted(name)}: "string"}} or "int64"'
            )
            return None
        if (style := self._style(seen)) is None:
            marked = (n for n, text in enumerate(seen.present) if re.search("[.,]", text.as_py()))
            self.doubts[name] = (
                f"the mark in {seen.example(next(marked, 0))} may or may not be the decimal one. "
                'Pass decimal="." or decimal=","'
            )
            return None
        whole = not seen.has(f"{style[0]}eEnN") and not {"nan", "NaN"} & seen.null_words
        nullable = whole and bool(seen.null_words)
        risky = any(
            s.count("9") > 15 or "e999" in re.sub("[-+]", "", s.lower()) for s in seen.shapes
        )
        for dtype in ("i8", "u8") if whole else ("f8",):
            kind = Number(np.dtype(dtype), self._nulls, nullable, *style, guessed=True)
            if not risky or not (misfits := seen.misfits(kind)).any():
                return kind
        self.doubts[name] = (
            f"no type holds {seen.example(int(misfits.argmax()))} exactly. "
            f'Pass types={{{quoted(name)}: "float64"}} or "string"'
        )
        return None

    def _time(self, name: str, seen: Seen) -> Time | None:
        told = self._options.day_first
        unwanted = {True: "month first", False: "day first", None: ""}[told]
        kinds = []
        for order, pattern in ORDERS.items():
            if order != unwanted and seen.shapes and all(map(pattern.fullmatch, seen.shapes)):
                found: list[Any] = [pattern.fullmatch(shape) for shape in seen.shapes]
                unit = "ns" if any(len(each["part"] or "") > 6 for each in found) else "us"
                unit = unit if any(each["hour"] for each in found) else "D"
                zoned = bool(found[0]["zone"])
                kinds.append(Time(np.dtype(f"M8[{unit}]"), self._nulls, False, order, zoned))
        misfits = [seen.misfits(kind) for kind in kinds]
        fitting = [kind for kind, own in zip(kinds, misfits, strict=True) if not own.any()]
        if len(fitting) > 1:
            self.doubts[name] = (
                f"{seen.example()} may have the day or the month first. "
                "Pass day_first=True or day_first=False"
            )
        elif kinds and not fitting:
            best = min(range(len(kinds)), key=lambda number: misfits[number].sum())
            self._stray(name, seen, kinds[best], misfits[best])
        return fitting[0] if len(fitting) == 1 else None

    def _stray(self, name: str, seen: Seen, kind: Type, misfits: Mask) -> None:
        self.doubts[name] = (
            f"{seen.example(int(misfits.argmax()))} is not {kind.what}. Add it to null_values, "
            f'or pass types={{{quoted(name)}: "{kind.dtype}"}} to make such rows bad samples'
        )

    def _explain(self, name: str, seen: Seen) -> None:
        """Text that looks as if it were meant to be something else gets a warning."""
        kinds: list[Type] = []
        if any(_styles_of(shape) and not CODE.fullmatch(shape) for shape in seen.shapes[:20]):
            kinds.append(Number(np.dtype("f8"), self._nulls, False, self._usual, guessed=True))
        if any(map(ORDERS["year first"].fullmatch, seen.shapes[:20])):
            kinds.append(Time(np.dtype("M8[us]"), self._nulls))
        for kind in kinds:
            if seen.misfits(kind, 200).mean() < 0.5 and (misfits := seen.misfits(kind)).any():
                if not any(map(CODE.fullmatch, seen.shapes)):
                    self._stray(name, seen, kind, misfits)
                return
        if all(map(_SHORT_DATE.fullmatch, seen.shapes)):
            self.doubts[name] = (
                f"{seen.example()} has no century. "
                f'Pass a pattern, such as types={{{quoted(name)}: "%d/%m/%y"}}'
            )
        elif all(map(_DRESSED.fullmatch, seen.shapes)) and seen.has("%()$€£ -"):
            dressed = (n for n, text in enumerate(seen.present) if not _styles_of(text.as_py()))
            self.doubts[name] = (
                f"{seen.example(next(dressed, 0))} is no plain number. Convert it in a transform, "
                f'and pass types={{{quoted(name)}: "string"}}'
            )

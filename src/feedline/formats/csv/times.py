"""Dates and times, read the same in every locale and time zone."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.formats.csv.column_types import Type
from feedline.formats.csv.fields import shaped_like
from feedline.formats.lines import Mask

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 9)
} | {"sept": 9}
_YEAR, _DAY, _MONTH = r"(?P<year>\d{4})", r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_CLOCK = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,9}))?)?"
    r"(?: ?(?P<half>[AP]M))?(?: ?(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?))?)?"
)
ORDERS = {
    order: re.compile(date + _CLOCK, re.I | re.A)
    for order, date in {
        "year first": rf"{_YEAR}(?P<mark>[-/.]){_MONTH}(?P=mark){_DAY}",
        "day first": rf"{_DAY}(?P<mark>[-/.]){_MONTH}(?P=mark){_YEAR}",
        "month first": rf"{_MONTH}(?P<mark>[-/.]){_DAY}(?P=mark){_YEAR}",
        "day, month name": rf"{_DAY}\.?[- ]{_NAME}[- ]{_YEAR}",
        "month name, day": rf"{_NAME} {_DAY},? {_YEAR}",
    }.items()
}
_TO_ISO = {
    "year first": (r"9999([-/.])99(?:\1)99", r"^(....).(..).(..)", r"\1-\2-\3"),
    "day first": (r"[09]9([-/.])99(?:\1)9999", r"^(..).(..).(....)", r"\3-\2-\1"),
    "month first": (r"[09]9([-/.])99(?:\1)9999", r"^(..).(..).(....)", r"\3-\1-\2"),
}
"""The shape of a date with all its digits, and the substitution that turns it into ISO 8601."""
_ISO_CLOCK = r"[T ]99:99(?::99(?:\.9{1,9})?)?"
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Time(Type):
    """`order` is one of `ORDERS`, or a pattern of `strptime`. `zoned` times become UTC."""

    order: str = "year first"
    zoned: bool = False

    @property
    def what(self) -> str:
        time = "a time with a zone" if self.zoned else "a time"
        return f"{'a date' if self.dtype == 'M8[D]' else time} ({self.order})"

    def value(self, text: str) -> Any:
        if self.order in ORDERS:
            nanoseconds = self._by_order(text)
        else:
            moment = dt.datetime.strptime(text, self.order)
            since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or dt.timedelta())
            nanoseconds = since // dt.timedelta(microseconds=1) * 1000
        unit = np.datetime_data(self.dtype)[0]
        count, lost = divmod(nanoseconds, NANOSECONDS[unit])
        if lost or abs(count) >= 2**63:
            raise ValueError(text)
        return np.int64(count).view(self.dtype)

    def _by_order(self, text: str) -> int:
        found = ORDERS[self.order].fullmatch(text)
        if not found or bool(found["zone"]) != self.zoned:
            raise ValueError(text)
        hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
        if found["half"]:
            if hour > 12:
                raise ValueError(text)
            hour = hour % 12 + 12 * (found["half"].upper() == "PM")
        month = _MONTH_NUMBERS.get(found["month"].lower()) or int(found["month"])
        moment = dt.datetime(int(found["year"]), month, int(found["day"]), hour, minute, second)
        seconds = (moment - _EPOCH) // dt.timedelta(seconds=1)
        if (zone := (found["zone"] or "Z").replace(":", ""))[0] in "+-":
            shift = dt.time(int(zone[1:3]), int(zone[3:] or 0))
            seconds -= int(f"{zone[0]}60") * (60 * shift.hour + shift.minute)
        return seconds * 10**9 + int((found["part"] or "").ljust(9, "0"))

    def bulk(self, strings: Any) -> tuple[Mask, Any]:
        import pyarrow as pa
        import pyarrow.compute as pc

        if self.order not in _TO_ISO:
            return super().bulk(strings)
        unit = np.datetime_data(self.dtype)[0]
        clock = f"{_ISO_CLOCK}(?:Z|[-+]99:?99)" if self.zoned else f"(?:{_ISO_CLOCK})?"
        clock = "" if unit == "D" and not self.zoned else clock
        date, *substitution = _TO_ISO[self.order]
        iso = self.order == "year first" and (not len(strings) or strings[0].as_py()[4:5] == "-")
        taken = shaped_like(strings, re.compile(("9999-99-99" if iso else date) + clock))
        strings = strings.filter(taken)
        if not iso:
            strings = pc.replace_substring_regex(strings, *substitution)
        kind = pa.date32() if unit == "D" else pa.timestamp(unit, "UTC" if self.zoned else None)
        values = strings.cast(kind).to_numpy(zero_copy_only=False)
        taken[taken] = known = values.astype("M8[D]") >= np.datetime64("0001-01-02")
        return taken, values[known]

"""Times as the CF conventions store them: counts of "hours since 2020-01-01"."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

_SECOND = 10**9
_NANOSECONDS = {
    **dict.fromkeys(("day", "d"), 86400 * _SECOND),
    **dict.fromkeys(("hour", "hr", "h"), 3600 * _SECOND),
    **dict.fromkeys(("minute", "min"), 60 * _SECOND),
    **dict.fromkeys(("second", "sec", "s"), _SECOND),
    "millisecond": 10**6,
    "microsecond": 10**3,
    "nanosecond": 1,
}
_UNITS = re.compile(
    r"(\w+?)s?(?: +since +(\d{1,4})-(\d\d?)-(\d\d?)"
    r"(?:[ t]+(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)?)?"
    r" *(?:z|utc|gmt)? *(?:([+-]?)(\d\d?)(?::?(\d\d))?)?)?"
)
_NAT = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Clock:
    """Both in nanoseconds, `epoch` from 1970 in UTC. Durations have no epoch."""

    step: int
    epoch: int | None

    @property
    def dtype(self) -> np.dtype[Any]:
        # Nanoseconds end in 2262, and climate runs do not.
        unit = "ns" if self.step % 1000 or (self.epoch or 0) % 1000 else "us"
        return np.dtype(f"{'m' if self.epoch is None else 'M'}8[{unit}]")

    def times(self, counts: Any, missing: Any, dtype: np.dtype[Any]) -> Any:
        tick = 1 if np.datetime_data(dtype)[0] == "ns" else 1000
        step, epoch = self.step // tick, (self.epoch or 0) // tick
        # xarray stores NaT as NumPy does, and declares no fill value for it.
        missing = missing | np.isnan(counts) | (counts.astype(np.float64) == _NAT)
        counts = np.where(missing, 0, counts)
        for count in (counts.min(initial=0).item(), counts.max(initial=0).item()):
            if not abs(epoch + count * step) < 2**63 - step:
                raise OverflowError(f"the time {count} does not fit into {dtype}")
        whole = counts.astype(np.int64)
        ticks = whole * step + epoch
        if counts.dtype.kind == "f":
            ticks += np.rint((counts - whole) * step).astype(np.int64)
        return np.where(missing, _NAT, ticks).view(dtype)


def parse_clock(units: str, calendar: str) -> Clock | None:
    """None for what NumPy's times cannot hold, such as months or a year of 360 days."""
    found = _UNITS.fullmatch(units.strip().lower())
    if not found or found[1] not in _NANOSECONDS:
        return None
    if found[2] is None:
        return Clock(_NANOSECONDS[found[1]], None)
    if calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        return None
    year, month, day, hour, minute = (int(part or 0) for part in found.group(2, 3, 4, 5, 6))
    try:
        days = int(np.datetime64(f"{year:04}-{month:02}-{day:02}").astype(np.int64))
    except ValueError:
        return None
    if calendar != "proleptic_gregorian" and (year, month, day) < (1582, 10, 15):
        march_year = year - (month < 3)  # The standard calendar is the Julian one until then.
        days += march_year // 100 - march_year // 400 - 2
    zone = (60 * int(found[9] or 0) + int(found[10] or 0)) * (-1 if found[8] == "-" else 1)
    seconds = 60 * (60 * (24 * days + hour) + minute - zone) + Fraction(found[7] or 0)
    return Clock(_NANOSECONDS[found[1]], round(seconds * _SECOND))

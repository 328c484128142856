"""Which bytes of some rows lie inside quotes, found with array operations."""

from __future__ import annotations

import numpy as np

from feedline.core.ragged import Indices
from feedline.formats.csv.dialect import Dialect
from feedline.formats.lines import CR, LF, Bytes, Mask, holds, line_breaks


def matches(data: Bytes, positions: Indices, word: str) -> Mask:
    """Whether `word` stands at each position, which may lie outside the data."""
    letters = word.encode()
    found: Mask = (positions >= 0) & (positions + len(letters) <= len(data))
    for shift, letter in enumerate(letters if len(data) else b""):
        found &= data.take(positions + shift, mode="clip") == letter
    return found


def past(data: Bytes, positions: Indices, padding: str, step: int) -> Indices:
    """From each position, the nearest that holds no padding, forwards (1) or backwards (-1)."""
    if not any(matches(data, positions, letter).any() for letter in padding):
        return positions
    solid = np.ones(len(data) + 2, bool)
    for letter in padding:
        solid[1:-1] &= data != ord(letter)
    stops = np.flatnonzero(solid) - 1
    return stops[np.searchsorted(stops, positions, "left" if step > 0 else "right") - (step < 0)]


def has_escapes(data: Bytes, dialect: Dialect) -> bool:
    return dialect.escape is not None and holds(data, ord(dialect.escape))


def _escaped(data: Bytes, escape: str) -> Mask:
    """Which bytes follow an odd run of escapes. A last False stands for those outside the data."""
    at = np.flatnonzero(data[:-1] == ord(escape))
    numbers = np.arange(len(at))
    firsts = np.maximum.accumulate(np.where(np.diff(at, prepend=-2) != 1, numbers, 0))
    found = np.zeros(len(data) + 1, bool)
    found[at[(numbers - firsts) % 2 == 0] + 1] = True
    return found


class Quotes:
    """The quoted stretches of `data`, which must start with a row.

    A run of an even number of quotes changes nothing. An odd run closes an open quote, and else
    opens one if it starts a field. So one that starts no field always leaves the quotes closed,
    and the state is the parity of the others since then. An escaped byte is as good as quoted.
    """

    def __init__(self, data: Bytes, dialect: Dialect) -> None:
        self._data, self._dialect = data, dialect
        at = np.flatnonzero(data == ord(dialect.quote)) if dialect.quote else np.empty(0, np.int64)
        self._escaped = _escaped(data, dialect.escape or "") if has_escapes(data, dialect) else None
        if self._escaped is not None:
            at = at[~self._escaped[at]]
        firsts = np.flatnonzero(np.diff(at, prepend=-2) != 1)
        lengths = np.diff(firsts, append=len(at))
        odd = np.flatnonzero(lengths & 1)
        self._runs, self._lengths = at[firsts[odd]], lengths[odd]
        self._open = np.zeros(len(odd) + 1, bool)
        """The state before the first run, and after each."""
        self.settled = len(data)
        """From here on the states would be the same if the data had started within quotes."""
        if len(odd):
            self._open[1:] = self._states()

    def _states(self) -> Mask:
        data, dialect, runs = self._data, self._dialect, self._runs
        before = past(data, runs - 1, dialect.padding, -1)
        toggles = self._at_edge(before, before + 1 - len(dialect.delimiter.encode()))
        if dialect.comment or not dialect.quoted_newlines:
            breaks = np.append(-1, line_breaks(data))
            lines = breaks[np.searchsorted(breaks, runs) - 1] + 1
            remarks = matches(data, lines, dialect.comment) if dialect.comment else toggles & False
            if not dialect.quoted_newlines:
                return _parity(toggles & ~remarks, np.diff(lines, prepend=-1) != 0)
            if remarks.any():
                return _one_by_one(toggles, lines, remarks)
        if not toggles.all():
            self.settled = int(runs[toggles.argmin()])
        return _parity(toggles, None)

    def _at_edge(self, positions: Indices, delimiters: Indices) -> Mask:
        letters = self._data.take(positions, mode="clip")
        outside = (positions < 0) | (positions >= len(self._data))
        found: Mask = outside | (((letters == LF) | (letters == CR)) & ~self.escaped(positions))
        delimited = matches(self._data, delimiters, self._dialect.delimiter)
        return found | (delimited & ~self.escaped(delimiters))

    def escaped(self, positions: Indices) -> Mask:
        if self._escaped is None:
            return np.zeros(len(positions), bool)
        return self._escaped[np.clip(positions, -1, len(self._data))]

    def __bool__(self) -> bool:
        return bool(len(self._runs)) or self._escaped is not None

    def inside(self, positions: Indices, since: Indices | None = None) -> Mask:
        """Whether a quote is open before each position, which was opened at `since` or later."""
        runs = np.searchsorted(self._runs, positions)
        found = self._open[runs]
        if since is not None and len(self._runs):
            found &= self._runs[runs - 1] >= since
        return found if self._escaped is None else found | self._escaped[positions]

    def last_opened(self) -> int:
        return int(self._runs[-1])

    def runaways(self, breaks: Indices) -> Indices:
        """Where quotes open that span one of these line breaks, and have text after their end."""
        closing = np.unique(np.searchsorted(self._runs, breaks))
        closing = closing[(closing < len(self._runs)) & self._open[closing]]
        ends = self._runs[closing] + self._lengths[closing]
        spaces = self._dialect.padding or " " * (" " not in self._dialect.delimiter)
        ends = past(self._data, ends, spaces, 1)
        return self._runs[closing[~self._at_edge(ends, ends)] - 1]


def _parity(toggles: Mask, fresh: Mask | None) -> Mask:
    """`fresh` marks the runs before which all is closed."""
    counts = np.cumsum(toggles)
    floors = np.where(toggles, 0 if fresh is None else (counts - 1) * fresh, counts)
    return np.array((counts - np.maximum.accumulate(floors)) & 1, bool)


def _one_by_one(toggles: Mask, lines: Indices, remarks: Mask) -> Mask:
    """A line that looks like a comment is one only if it starts outside quotes."""
    states, inside, current, skipped = [], False, -1, False
    for toggle, line, remark in zip(
        toggles.tolist(), lines.tolist(), remarks.tolist(), strict=True
    ):
        if line != current:
            current, skipped = line, remark and not inside
        inside = toggle and not inside and not skipped
        states.append(inside)
    return np.array(states, bool)

"""Telling titles, the header and samples apart, and knowing when that is a guess."""

from __future__ import annotations

import itertools
import re
from collections import Counter

from feedline.formats.csv.inference import NULLS
from feedline.formats.csv.times import ORDERS

Row = list[str]
_NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?|true|false", re.I)
_YEAR = re.compile(r"(19|20)[0-9][0-9]")
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_FILE = re.compile(r".+\.(jpe?g|png|bmp|tiff?|webp|wav|flac|mp[34]|npy|txt)", re.I)
NOTE = re.compile(r"# (?!of )")
"""Starts a remark, or a header as NumPy writes it. "# of" starts a name."""


def is_value(field: str) -> bool:
    field = field.strip()
    return bool(_NUMBER.fullmatch(field)) or any(p.fullmatch(field) for p in ORDERS.values())


def is_word(field: str) -> bool:
    return field.strip() not in NULLS and not is_value(field)


def usual_width(widths: list[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))


def _filled(row: Row) -> int:
    return sum(bool(field.strip()) for field in row)


def _has_values(row: Row) -> bool:
    """Years also serve as names."""
    return any(is_value(field) and not _YEAR.fullmatch(field) for field in row)


def first_of_table(rows: list[Row]) -> int:
    """Titles, notes and group names are narrower or emptier than the header below them."""
    width = usual_width([len(row) for row in rows[len(rows) // 2 :]])
    filled = list(map(_filled, rows))
    fullest = max(n for n, row in zip(filled, rows, strict=True) if len(row) == width)
    for number, row in enumerate(rows):
        note = NOTE.match(row[0]) and not any(map(is_value, [*rows, [""]][number + 1]))
        if (
            note
            or len(row) < width
            or (filled[number] < fullest - 1)
            or 2 * filled[number] <= fullest
        ):
            continue
        above = [n for n in range(number) if not rows[n][0].startswith("#")]
        # Where one row spills into spare columns, all others are emptier.
        if samples := [n for n in above if _is_like_most(rows[n], rows[number + 1 :])]:
            top = samples[0]
            return top - (top - 1 in above and len(rows[top - 1]) == len(rows[top]))
        if any(map(is_word, row)) and not _has_values(row):
            # Below a header that is one name short, a row of text is a sample.
            short = number == 1 and above and filled[0] == len(rows[0]) == width - 1 > 1
            return 0 if short and not any(is_value(f) for r in rows[2:] for f in r) else number
        if not above or all(len(rows[n]) == 1 and is_word(rows[n][0]) for n in above):
            return number
        return above[-1] if number < 3 and not any(map(is_value, rows[above[-1]])) else above[0]
    return 0


def _is_like_most(row: Row, others: list[Row]) -> bool:
    """Whether it has values, with its words and values where the others have theirs."""

    def kinds(fields: Row) -> list[tuple[bool, bool]]:
        return [(is_word(field), is_value(field)) for field in fields]

    if not _has_values(row) or not others:
        return False
    own = kinds(row)
    return 2 * sum(len(r) == len(row) and kinds(r) == own for r in others) >= len(others)


def may_skip_table(skipped: list[Row], below: list[Row], width: int) -> bool:
    """Whether rows that were taken for titles may be the header, or samples."""
    titles = [row for row in skipped if not row[0].startswith(("#", "sep="))]
    wide = [row for row in titles if len(row) == width and _filled(row) > 1]
    if len(wide) > 1 or any(map(_has_values, wide)):
        return True
    # Without numbers below it, the header looks like any other row.
    hidden = titles or any(len(row) == width > 1 for row in skipped[-1:] if NOTE.match(row[0]))
    return bool(hidden) and not any(is_value(field) for row in below for field in row)


def is_header(first: Row, below: list[Row], names: list[str] | None) -> tuple[bool, bool]:
    """Whether the row holds names, and whether that is sure. `names` are the user's."""
    first = [field.strip() for field in first]
    if first == names:
        return True, True
    under = [
        [row[n].strip() for row in below if n < len(row) and row[n].strip() not in NULLS]
        for n in range(len(first))
    ]
    found, sure = _judged(first, under, len(below))
    if names is None or (any(map(is_value, first)) and sure):
        return found, sure
    # Names are mostly given to a file that has none.
    sure = sure and any(is_value(field) for column in under for field in column)
    return sure, sure


def _judged(first: Row, under: list[Row], rows: int) -> tuple[bool, bool]:
    """`under` has each column's fields that are not missing, of so many `rows`."""

    def typed(n: int) -> bool:
        return 2 * sum(map(is_value, under[n])) > len(under[n])

    numeric = [n for n, field in enumerate(first) if is_value(field)]
    words = [n for n, field in enumerate(first) if is_word(field)]
    labels = [first[n] for n in numeric]
    years = all(map(_YEAR.fullmatch, labels))
    recurs = any(first[n] in under[n] for n in words)
    if titles := "".join(first[n] for n in words if typed(n)):
        # A word above numbers, such as "?", may also stand for a missing one.
        if not any(map(str.isalpha, titles)):
            return True, not (labels or recurs)
        counted = any(labels == [str(n + start) for n in range(len(labels))] for start in (0, 1))
        return True, years or 2 * len(labels) < len(first) or counted
    if not numeric:
        # pandas gives its index no name.
        gaps = any(f in NULLS and (f or (n and typed(n))) for n, f in enumerate(first))
        files = any(_FILE.fullmatch(first[n]) for n in words if all(map(_FILE.fullmatch, under[n])))
        return True, not (recurs or gaps or files)
    others = [field for n in numeric for field in under[n]]
    if years and others and not any(map(_YEAR.fullmatch, others)):
        return True, True
    if len(numeric) + (first[0] == "") == len(first):
        return _numbered(labels, under, rows)
    return False, not words or recurs


def _steps(fields: Row) -> set[int]:
    """From each number to the next, if all are whole."""
    whole = all(map(_WHOLE.fullmatch, fields))
    return {int(b) - int(a) for a, b in itertools.pairwise(fields)} if whole else set()


def _numbered(labels: Row, under: list[Row], rows: int) -> tuple[bool, bool]:
    """A row of numbers, perhaps after an empty field, is what pandas writes for an array."""
    index, columns = under[: -len(labels)], under[-len(labels) :]
    counted = labels == [str(n) for n in range(len(labels))]
    if index and counted and (len(labels) > 1 or len(index[0]) == rows > 0):
        return True, True
    if index and rows > 1 and index[0] == [str(n) for n in range(rows)]:
        return True, True
    whole = [[bool(_WHOLE.fullmatch(field)) for field in column] for column in columns]
    if counted and len(labels) > 1 and not any(map(all, whole)):
        return True, True
    steps = _steps(labels)
    rising = min(steps, default=0) > 0
    if rows and (counted or rising) and not any(map(any, whole)):
        return False, False
    # An even scale, such as wavelengths, above numbers that are none.
    even = rising and len(steps) == 1 and len(labels) > 2 and all(columns)
    if even and len(_steps([column[0] for column in columns])) != 1:
        return False, False
    # Labels, counters and lists of edges start with 0 too.
    usual = not rows or "0" in columns[0] or columns[0][:1] == ["1"] or len(set(whole[0])) > 1
    return False, not counted or (len(labels) < 3 and usual)

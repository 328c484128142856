"""Telling titles, the header and samples apart.

A field is a value (a number, boolean or date), missing, or a word. The rules are:

1. The table starts at its first full row, or higher up if samples stand there.
2. That row is the header if it holds no value, if one of its words stands above values, or if its
   numbers are labels (years, or 0, 1, 2) above numbers of another kind.
3. The choice is unsure if the row also resembles the other possibility.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter

from feedline.formats.csv.inference import NULLS
from feedline.formats.csv.times import ORDERS

Row = list[str]
_NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?|true|false", re.I)
_YEAR = re.compile(r"(19|20)[0-9][0-9]")
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_STEM = re.compile(r"^.+(?=\.\w+$)")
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


def _any_value(rows: list[Row]) -> bool:
    return any(is_value(field) for row in rows for field in row)


def _holds_data(row: Row) -> bool:
    """Whether it has a value other than a year, which may be a name."""
    return any(is_value(field) and not _YEAR.fullmatch(field) for field in row)


def _first_full_row(rows: list[Row]) -> int:
    """Titles, notes and group names are narrower or emptier than the table below them."""
    width = usual_width([len(row) for row in rows[len(rows) // 2 :]])
    fullest = max(_filled(row) for row in rows if len(row) == width)
    for number, row in enumerate(rows):
        note = NOTE.match(row[0]) and not _any_value(rows[number + 1 : number + 2])
        if not note and len(row) >= width and _filled(row) > max(fullest - 2, fullest / 2):
            return number
    return 0


def table_start(rows: list[Row]) -> int:
    """The number of the header's row, or of the first sample's if there is no header."""
    full = _first_full_row(rows)
    above = [n for n in range(full) if not rows[n][0].startswith("#")]
    # Where one row spills into spare columns, all others are emptier.
    for top in above:
        if _is_sample(rows[top], rows[full + 1 :]):
            return top - (top - 1 in above and len(rows[top - 1]) == len(rows[top]))
    short = full == 1 and above and _filled(rows[0]) == len(rows[0]) == len(rows[1]) - 1 > 1
    if short and not _any_value(rows[2:]):
        return 0  # R leaves out the name of its row labels, and a row of text below is a sample.
    named = any(map(is_word, rows[full])) and not _holds_data(rows[full])
    if named or all(len(rows[n]) == 1 and is_word(rows[n][0]) for n in above):
        return full
    # The full row is a sample, so the rows above may be a title and a header with gaps.
    return above[-1] if full < 3 and not _any_value([rows[above[-1]]]) else above[0]


def _is_sample(row: Row, others: list[Row]) -> bool:
    """Whether it holds data, with its words and values where most others have theirs."""
    if not _holds_data(row) or not others:
        return False
    own, *kinds = ([(is_word(f), is_value(f)) for f in fields] for fields in (row, *others))
    return 2 * kinds.count(own) >= len(kinds)


def may_skip_table(skipped: list[Row], below: list[Row], width: int) -> bool:
    """Whether rows that were taken for titles may be the header, or samples."""
    titles = [row for row in skipped if not row[0].startswith(("#", "sep="))]
    wide = [row for row in titles if len(row) == width and _filled(row) > 1]
    if len(wide) > 1 or any(map(_holds_data, wide)):
        return True
    # Without values below it, the header looks like any other row.
    hidden = titles or any(len(row) == width > 1 for row in skipped[-1:] if NOTE.match(row[0]))
    return bool(hidden) and not _any_value(below)


def is_header(first: Row, below: list[Row], names: list[str] | None) -> tuple[bool, bool]:
    """Whether the row holds names, and whether that is sure. `names` are the user's."""
    first = [field.strip() for field in first]
    if first == names:
        return True, True
    columns = [
        [row[n].strip() for row in below if n < len(row) and row[n].strip() not in NULLS]
        for n in range(len(first))
    ]
    found, sure = _compare(first, columns, len(below))
    if names is None or (_any_value([first]) and sure):
        return found, sure
    # Names are mostly given to a file that has none.
    sure = sure and _any_value(columns)
    return sure, sure


def _compare(first: Row, columns: list[Row], rows: int) -> tuple[bool, bool]:
    """Compares each field with its column, which has the present fields of `rows` rows."""
    typed = [2 * sum(map(is_value, column)) > len(column) for column in columns]
    values = [field for field in first if is_value(field)]
    words = [n for n, field in enumerate(first) if is_word(field)]
    over_values = "".join(first[n] for n in words if typed[n])
    years = all(map(_YEAR.fullmatch, values))
    recurs = any(_recurs(first[n], columns[n]) for n in words)
    # A sign above values, such as "?", may also stand for a missing one.
    if any(map(str.isalpha, over_values)):
        labels = years or _counts_from(0, values) or _counts_from(1, values)
        return True, labels or 2 * len(values) < len(first)
    if over_values or not values:
        # pandas gives its index, the first column, no name.
        gaps = any(f in NULLS and (f or (n and typed[n])) for n, f in enumerate(first))
        return True, not (values or recurs or gaps)
    beneath = [f for n, column in enumerate(columns) if is_value(first[n]) for f in column]
    if years and beneath and not any(map(_YEAR.fullmatch, beneath)):
        return True, True
    if len(values) + (first[0] == "") == len(first):
        return _compare_numbers(values, columns, rows)
    return False, not words or recurs


def _recurs(word: str, column: Row) -> bool:
    """Whether the column holds the word too, or a file name with the same extension."""
    own, *others = (_STEM.sub("", field) for field in (word, *column))
    return own in others


def _counts_from(start: int, fields: Row) -> bool:
    return fields == [str(start + n) for n in range(len(fields))]


def _steps(fields: Row) -> set[int]:
    """The differences between neighbours, if all fields are integers."""
    integers = all(map(_INTEGER.fullmatch, fields))
    return {int(b) - int(a) for a, b in itertools.pairwise(fields)} if integers else set()


def _compare_numbers(first: Row, columns: list[Row], rows: int) -> tuple[bool, bool]:
    """For a row of numbers alone. pandas writes 0, 1, 2 above an array, after a nameless index."""
    index, columns = columns[: -len(first)], columns[-len(first) :]
    counted, steps = _counts_from(0, first), _steps(first)
    integers = [[bool(_INTEGER.fullmatch(field)) for field in column] for column in columns]
    indexed = index and len(index[0]) == rows > 0
    if indexed and (counted or (rows > 1 and _counts_from(0, index[0]))):
        return True, True
    if counted and steps and (index or not any(map(all, integers))):
        return True, True
    # A scale, such as wavelengths, may be a header unless the samples go on in the same way.
    scale = min(steps, default=0) > 0
    if scale and rows and not any(map(any, integers)):
        return False, False
    if counted and len(first) < 3:  # Class labels, counters and lists of edges start with 0 too.
        goes_on = "0" in columns[0] or columns[0][:1] == ["1"]
        return False, not rows or goes_on or len(set(integers[0])) > 1
    even = scale and len(steps) == 1 and len(first) > 2 and all(columns)
    return False, not (counted or (even and len(_steps([c[0] for c in columns])) != 1))

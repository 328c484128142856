"""A decoder of protobuf records. Importing this loads Numba and the compiled code.

It follows only the encoding that protobuf's own writers produce. Any other record, damaged ones
included, is marked as odd, and then protobuf gives the values or the error.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from feedline.formats.recordio.framing import HEAD, LONGEST_PART, Buffer
from feedline.formats.recordio.variable_layout import (
    BYTES,
    COUNT,
    DENSE,
    END,
    FIELD,
    FORM,
    FOUND,
    KEYS,
    KEYS_END,
    KIND,
    NAME,
    SHAPE,
    SPARSE,
    VALUES,
    VALUES_END,
    WIDTH,
)
from feedline.jit.compiling import compiled, entry_point, inlined


@inlined
def _byte(data: Buffer, at: int) -> int:
    """-1 outside the data. Unsigned positions spare Numba its handling of negative ones."""
    return int(np.int64(data[np.uint64(at)])) if np.uint64(at) < np.uint64(len(data)) else -1


@inlined
def _field(data: Buffer, at: int, stop: int) -> tuple[int, int, int]:
    """The number of a field of bytes, or -1, and where its content starts and ends."""
    tag = _byte(data, at)
    start, size, shift, digit = at + 1, 0, 0, 128
    while digit > 127 and shift < 28:
        digit = _byte(data, start)
        size |= (digit & 127) << shift
        start, shift = start + 1, shift + 7
    if tag & 0x87 != 2 or tag < 8 or digit > 127 or start + size > stop:
        return -1, stop, stop
    return tag >> 3, start, start + size


@inlined
def _equal(data: Buffer, at: int, stop: int, text: Buffer, start: int, end: int) -> bool:
    if stop - at != end - start:
        return False
    while at < stop and _byte(data, at) == _byte(text, start):
        at, start = at + 1, start + 1
    return at == stop


@compiled
def _tensor(
    data: Buffer, at: int, stop: int, table: Any, text: Buffer, notes: Any, which: int, row: int
) -> bool:
    """Notes where the values and keys of a `Value` lie, if it fits the feature."""
    kind, at, end = _field(data, at, stop)
    if kind != table[which, KIND] or end != stop:
        return False
    form, width, wanted = table[which, FORM], table[which, WIDTH], table[which, COUNT]
    values = values_end = keys = keys_end = latest = 0
    while at < stop:
        number, start, at = _field(data, at, stop)
        if not latest < number <= 3:
            return False
        latest = number
        if number == 1:
            values, values_end = start, at
        elif number == 2:
            keys, keys_end = start, at
        elif not _equal(data, start, at, text, table[which, SHAPE], table[which, END]):
            return False
    count = (values_end - values) // max(1, width)
    if not width:
        for place in range(values, values_end):
            count -= _byte(data, place) >> 7
    elif count * width != values_end - values:
        return False
    notes[which, VALUES, row], notes[which, VALUES_END, row] = values, values_end
    notes[which, KEYS, row], notes[which, KEYS_END, row] = keys, keys_end
    notes[which, FOUND, row] = count
    if form == BYTES:
        return values > 0
    if form == SPARSE:
        return latest == 3
    return keys == 0 and (form != DENSE or count == (abs(wanted) if latest == 3 else wanted))


@compiled
def _record(
    data: Buffer, at: int, stop: int, table: Any, text: Buffer, complete: bool, notes: Any, row: int
) -> bool:
    features, found, which = len(table), 0, 0
    while at < stop:
        field, start, at = _field(data, at, stop)
        if field < 0:
            return False
        if field > 2:
            continue
        one, key, key_end = _field(data, start, at)
        two, value, end = _field(data, key_end, at)
        if one != 1 or two != 2 or end != at:
            return False
        left = features
        while left and not (
            table[which, FIELD] == field
            and _equal(data, key, key_end, text, table[which, NAME], table[which, SHAPE])
        ):
            which, left = (which + 1 if which + 1 < features else 0), left - 1
        if left:
            repeated = notes[which, FOUND, row] >= 0
            if repeated or not _tensor(data, value, end, table, text, notes, which, row):
                return False
            found += 1
        elif complete:
            return False
    return found == features


def _find(
    data: Buffer,
    starts: Any,
    sizes: Any,
    table: Any,
    text: Buffer,
    complete: bool,
    notes: Any,
    odd: Any,
) -> None:
    for row in range(len(starts)):
        for which in range(len(table)):
            notes[which, FOUND, row] = -1
        at = starts[row] + HEAD
        length = 0
        for place in range(1, 5):
            length = length << 8 | _byte(data, at - place)
        whole = 0 <= length <= min(LONGEST_PART, sizes[row] - HEAD) and at + length <= len(data)
        if not (whole and _record(data, at, at + length, table, text, complete, notes, row)):
            odd[row] = True
            for which in range(len(table)):
                for note in range(FOUND + 1):
                    notes[which, note, row] = 0


@inlined
def _varints(data: Buffer, at: int, stop: int, limit: int, out: Any, to: int, end: int) -> bool:
    """With a `limit` that is not negative, all must be below it."""
    while to < end:
        value = shift = 0
        digit = 128
        while digit > 127 and shift < 70:
            digit = _byte(data, at)
            value |= (digit & 127) << shift
            at, shift = at + 1, shift + 7
        if at > stop or (shift == 70 and digit > 1) or (limit >= 0 and not 0 <= value < limit):
            return False
        out[np.uint64(to)] = value
        to += 1
    return at == stop


def _fill(
    data: Buffer, spans: Any, counts: Any, width: int, limit: int, out: Buffer, odd: Any
) -> None:
    """Each row's values of `width` bytes, or else its varints: int32, or keys below `limit`."""
    to = 0
    narrow, wide = out[: len(out) & ~3].view(np.int32), out[: len(out) & ~7].view(np.int64)
    for row in range(len(counts)):
        at, stop, end = spans[0, row], spans[1, row], to + counts[row]
        if width:
            target, source = out[to * width :], data[at:stop]
            for place in range(len(source)):
                target[np.uint64(place)] = source[np.uint64(place)]
        elif limit < 0:
            odd[row] |= not _varints(data, at, stop, limit, narrow, to, end)
        else:
            odd[row] |= not _varints(data, at, stop, limit, wide, to, end)
        to = end


_READ = types.Array(types.uint8, 1, "C", readonly=True)
_WRITE = types.Array(types.uint8, 1, "C")
_LIST, _TABLE, _NOTES = (types.Array(types.int64, axes, "C") for axes in (1, 2, 3))
_ODD, _INT = types.Array(types.boolean, 1, "C"), types.int64

find = entry_point(_find, (_READ, _LIST, _LIST, _TABLE, _READ, types.boolean, _NOTES, _ODD))
fill = entry_point(_fill, (_READ, _TABLE, _LIST, _INT, _INT, _WRITE, _ODD))

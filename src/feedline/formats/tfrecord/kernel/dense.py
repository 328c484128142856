"""From a file to columns of fixed shape in one pass, while each record is in the cache."""

from __future__ import annotations

from typing import Any

from feedline.formats.tfrecord.kernel.features import is_usual
from feedline.jit import addresses as at
from feedline.jit.compiling import inlined
from feedline.jit.system_calls import nanoseconds, read_at

_INT64_LIST = 3
_LARGE_BYTES = 32 << 10


@inlined
def _varints(start: int, stop: int, to: int, end: int) -> bool:
    """Whether the bytes are exactly the numbers that fill the place from `to` to `end`."""
    value = shift = 0
    while start < stop and to < end and shift < 64:
        byte = at.get8(start)
        start, value, shift = start + 1, value | at.up(byte & 127, shift), shift + 7
        if byte < 128:
            at.put64(to, value)
            to, value, shift = to + 8, 0, 0
    return start == stop and to == end


@inlined
def _copy(to: int, start: int, size: int) -> None:
    if size < _LARGE_BYTES:
        at.copy(to, start, size)
        return
    # A batch of such values fits no cache, and this way its old content is not fetched first.
    head = -to & 63
    tail = size - (size - head & 63)
    at.copy(to, start, head)
    for line in range(head, tail, 64):
        at.stream_line(to + line, start + line)
    at.copy(to + tail, start + tail, size - tail)
    at.fence()


@inlined
def _deliver(found: Any, columns: Any, row: int) -> bool:
    for number in range(len(columns)):
        kind, width = columns[number, 0], columns[number, 1]
        start, size, to = found[number, 1, 0], found[number, 2, 0], columns[number, 2] + row * width
        if found[number, 0, 0] != kind:
            return False
        if kind == _INT64_LIST:
            if not _varints(start, start + size, to, to + width):
                return False
        elif size == width:
            _copy(to, start, width)
        else:
            return False
    return True


def read_dense(
    descriptor: int,
    records: Any,
    names: Any,
    limits: Any,
    complete: bool,
    columns: Any,
    room: Any,
    found: Any,
    done: Any,
) -> int:
    """Sets `done[row]` for each record that it delivers, and returns the nanoseconds of reading.

    The three lines of `records` are their offsets, sizes and rows. A line of `columns` is a
    feature's kind of list, its bytes for each sample, and its array's address. The caller vouches
    for those and the rows. `found` is `find`'s output for one record.
    """
    offsets, sizes, rows = records[0], records[1], records[2]
    first = reading = 0
    while first < len(rows):
        stop, length = first + 1, sizes[first]
        while stop < len(rows) and offsets[stop] == offsets[first] + length:
            if length + sizes[stop] > len(room) - 64:
                break
            stop, length = stop + 1, length + sizes[stop]
        reading -= nanoseconds()
        start = read_at(descriptor, offsets[first], length, room)
        reading += nanoseconds()
        for record in range(first, stop if start >= 0 else first):
            for number in range(len(found)):
                found[number, 0, 0] = 0
            place = at.address(room) + start + offsets[record] - offsets[first]
            if is_usual(0, place, sizes[record], names, limits, complete, found, 0):
                done[rows[record]] = _deliver(found, columns, rows[record])
        first = stop
    return reading

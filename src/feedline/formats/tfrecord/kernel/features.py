"""The features' places in records. `wire` is the plain way."""

from __future__ import annotations

from typing import Any

from feedline.formats.tfrecord.kernel.checksum import checksum_holds
from feedline.jit import addresses as at
from feedline.jit.compiling import inlined

_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A


@inlined
def _field(start: int, limit: int) -> tuple[int, int, int]:
    """A field's tag, and where its content starts and stops. The tag is 0 unless it fits."""
    if start + 3 <= limit:
        head = at.get16(start + 1)
        size, place = head & 127, start + 2
        if head & 128:
            size, place = size | head >> 8 << 7, start + 3
        if head & 0x8080 != 0x8080 and size <= limit - place:
            return at.get8(start), place, place + size
    place, size, shift = start + 1, 0, 0
    while place < limit and shift <= 28:
        byte = at.get8(place)
        place, size, shift = place + 1, size | (byte & 127) << shift, shift + 7
        if byte < 128:
            if size > limit - place:
                break
            return at.get8(start), place, place + size
    return 0, limit, limit


@inlined
def _number_of(key: int, size: int, names: Any, limits: Any, guess: int) -> int:
    """The name's number. -1 for another name, and -2 if that may be no valid text."""
    count = len(limits) - 1
    for step in range(count):
        number = guess + step - count * (guess + step >= count)
        same = 0
        if limits[number + 1] - limits[number] == size:
            while same < size and names[limits[number] + same] == at.get8(key + same):
                same += 1
            if same == size:
                return number
    for place in range(key, key + size):
        if at.get8(place) > 127:
            return -2
    return -1


@inlined
def _find_in(
    base: int, start: int, stop: int, names: Any, limits: Any, complete: bool, out: Any, row: int
) -> bool:
    tag, place, end = _field(start, stop)
    if tag != _FIRST or end != stop:
        return False
    number = -1
    while place < stop:
        tag, inside, place = _field(place, stop)
        key_tag, key, key_end = _field(inside, place)
        value_tag, inside, end = _field(key_end, place)
        if tag != _FIRST or key_tag != _FIRST or value_tag != _SECOND or end != place:
            return False
        kind = size = 0
        if inside < place:
            tag, inside, end = _field(inside, place)
            if end != place or tag & 7 != 2 or not _FIRST <= tag <= _THIRD:
                return False
            if inside < place:
                piece_tag, inside, end = _field(inside, place)
                kind, size = tag >> 3, end - inside
                if piece_tag != _FIRST or end != place:
                    kind, size = -1, 0
                elif not size and tag != _FIRST:
                    kind = 0
        number = _number_of(key, key_end - key, names, limits, max(0, number + 1))
        if number >= 0:
            out[number, 0, row] = kind
            out[number, 1, row] = inside - base
            out[number, 2, row] = size
        elif complete or number == -2:
            return False
    return True


@inlined
def is_usual(
    base: int, start: int, size: int, names: Any, limits: Any, complete: bool, out: Any, row: int
) -> bool:
    """Whether a record is sound and encoded as usual. Its places then count from `base`."""
    return bool(
        size >= 16
        and at.get64(start) == size - 16
        and checksum_holds(start, start + 8)
        and checksum_holds(start + 12, start + size - 4)
        and _find_in(base, start + 12, start + size - 4, names, limits, complete, out, row)
    )


def find(
    data: Any, starts: Any, sizes: Any, names: Any, limits: Any, complete: bool, out: Any, odd: Any
) -> None:
    """`out[name, :, record]` gets what `wire.Lists` holds, unless the record is odd."""
    base = at.address(data)
    for row in range(len(starts)):
        odd[row] = not (
            0 <= starts[row] <= len(data) - sizes[row]
            and is_usual(base, base + starts[row], sizes[row], names, limits, complete, out, row)
        )


def copy_rows(data: Any, starts: Any, out: Any) -> None:
    width = out.shape[1]
    for row in range(min(len(starts), len(out))):
        if 0 <= starts[row] <= len(data) - width:
            at.copy(at.address(out) + row * width, at.address(data) + starts[row], width)

"""Where records end. `framing` is the plain way."""

from __future__ import annotations

from typing import Any

from feedline.formats.tfrecord.kernel.checksum import checksum_holds
from feedline.jit import addresses as at
from feedline.jit.compiling import inlined
from feedline.jit.system_calls import read_at

_SHORT_BYTES = 16 << 10
"""From this size on, reading each header by itself costs less than reading everything."""


@inlined
def _size_at(head: int, most: int) -> int:
    """Of a record with a sound header and at most this size, or else 0."""
    length = at.get64(head)
    return int(length + 16) if 0 <= length <= most - 16 and checksum_holds(head, head + 8) else 0


def walk(data: Any, ends: Any) -> int:
    """Writes where each record with a sound header ends inside `data`, and returns their count."""
    base, place, count = at.address(data), 0, 0
    while count < len(ends) and place + 12 <= len(data):
        size = _size_at(base + place, len(data) - place)
        if not size:
            break
        at.prefetch(base + place + 8 * size)
        ends[count] = place = place + size
        count += 1
    return count


def walk_file(descriptor: int, place: int, stop: int, room: Any, ends: Any) -> int:
    """The same for a file's bytes from `place` to `stop`, and in the file's own offsets."""
    count = held = base = 0
    size = _SHORT_BYTES
    while count < len(ends) and place + 12 <= stop:
        if place + 12 > held:
            length = min(stop - place, len(room) - 64) if size < _SHORT_BYTES else 12
            start = read_at(descriptor, place, length, room)
            if start < 0 or length < 12:
                break
            base, held = at.address(room) + start - place, place + length
        size = _size_at(base + place, stop - place)
        if not size:
            break
        ends[count] = place = place + size
        count += 1
    return count

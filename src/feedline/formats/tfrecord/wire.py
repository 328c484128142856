"""Finding the features of many records at once, with one cursor for each record.

Only the encoding that protobuf's own writers produce is followed. Any other record is marked
`odd` and left to protobuf.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.memory_pool import empty
from feedline.core.ragged import Indices, edges, ranges
from feedline.jit.loading import Kernel

Buffer: TypeAlias = NDArray[np.uint8]
Mask: TypeAlias = NDArray[np.bool_]

_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A
"""The tags of fields 1 to 3, where they hold bytes or a message."""
_MOST_NAMES = 4096
KERNEL = Kernel("feedline.formats.tfrecord.kernel")


@dataclass(frozen=True)
class Lists:
    """One feature of each record: where its packed numbers, or its one bytes value, lie.

    `kinds` has the list's field number, 0 if it is absent or empty, and -1 if it is in pieces.
    """

    kinds: NDArray[np.int8]
    starts: Indices
    sizes: Indices

    @classmethod
    def absent(cls, count: int) -> Lists:
        return cls(np.zeros(count, np.int8), np.zeros(count, np.int64), np.zeros(count, np.int64))


def _field(buffer: Buffer, at: Indices) -> tuple[Buffer, Indices, Indices]:
    """The tag of the field at each cursor, and where its content starts and stops."""
    tags, byte = buffer.take(at, mode="clip"), buffer[1:].take(at, mode="clip")
    starts, sizes = at + 2, (byte & 127).astype(np.int64)
    for shift in (7, 14, 21, 28):
        more = byte > 127
        if not more.any():
            return tags, starts, starts + sizes
        byte = buffer.take(starts, mode="clip") * more
        sizes |= (byte & 127).astype(np.int64) << shift
        starts += more
    return tags * (byte < 128), starts, starts + sizes


def find(buffer: Buffer, starts: Indices, stops: Indices) -> tuple[dict[bytes, Lists], Mask]:
    """The features in these payloads by name, and which records are odd."""
    found: dict[bytes, Lists] = {}
    tags, at, ends = _field(buffer, starts)
    odd = (tags != _FIRST) | (ends != stops)
    rows, going = np.arange(len(starts)), ~odd & (at < stops)
    while going.any():
        if not going.all():
            rows, at, stops = rows[going], at[going], stops[going]
        sound, keys, key_sizes, lists, at = _entry(buffer, at, stops)
        left = sound.copy()
        while left.any() and len(found) < _MOST_NAMES:
            first = int(left.argmax())
            name = buffer[keys[first] : keys[first] + key_sizes[first]].tobytes()
            same = _matching(buffer, keys, left & (key_sizes == len(name)), name)
            if name.decode(errors="replace").encode() != name:
                sound &= ~same
            elif name not in found and len(same) == len(starts) and same.all():
                found[name] = lists
            else:
                into = found.setdefault(name, Lists.absent(len(starts)))
                picked = np.flatnonzero(same)
                into.kinds[rows[picked]] = lists.kinds[picked]
                into.starts[rows[picked]] = lists.starts[picked]
                into.sizes[rows[picked]] = lists.sizes[picked]
            left &= ~same
        sound &= ~left
        odd[rows[~sound]] = True
        going = sound & (at < stops)
    return found, odd


def _entry(
    buffer: Buffer, at: Indices, limits: Indices
) -> tuple[Mask, Indices, Indices, Lists, Indices]:
    """One entry of each record's map: whether it is sound, its key, its list, and its end."""
    tags, at, stops = _field(buffer, at)
    sound = (tags == _FIRST) & (stops <= limits)
    tags, keys, key_stops = _field(buffer, at)
    sound &= tags == _FIRST
    tags, at, ends = _field(buffer, key_stops)
    sound &= (tags == _SECOND) & (ends == stops)
    blank = at == stops
    kinds, at, ends = _field(buffer, at)
    sound &= blank | (
        (ends == stops) & ((kinds == _FIRST) | (kinds == _SECOND) | (kinds == _THIRD))
    )
    blank |= at == stops
    tags, at, ends = _field(buffer, at)
    whole = (tags == _FIRST) & (ends == stops) & ~blank
    blank |= whole & (at == stops) & (kinds != _FIRST)
    numbers = (kinds >> 3).view(np.int8)
    numbers[~whole] = -1
    numbers[blank] = 0
    return sound, keys, key_stops - keys, Lists(numbers, at, (stops - at) * whole), stops


def _matching(buffer: Buffer, keys: Indices, candidates: Mask, name: bytes) -> Mask:
    if len(name) <= 8:
        for offset, byte in enumerate(name):
            candidates &= buffer[offset:].take(keys, mode="clip") == byte
    else:
        rows = np.flatnonzero(candidates)
        candidates[rows] = _windows(buffer, len(name))[keys[rows]] == np.void(name)
    return candidates


def _windows(buffer: Buffer, width: int) -> Any:
    return np.ndarray(len(buffer) - width + 1, f"V{width}", buffer.data, strides=(1,))


def table(buffer: Buffer, starts: Indices, width: int) -> Buffer:
    """`width` bytes from each start, as rows."""
    if not width or not len(starts):
        return np.zeros((len(starts), width), np.uint8)
    rows: Buffer
    if kernel := KERNEL.get(worthwhile=False):
        rows = empty((len(starts), width), np.dtype(np.uint8))
        kernel.copy_rows(buffer, np.ascontiguousarray(starts), rows)
    else:
        rows = _windows(buffer, width)[starts].view(np.uint8).reshape(-1, width)
    return rows


def joined(buffer: Buffer, starts: Indices, sizes: Indices) -> Buffer:
    """These spans, one after the other."""
    if sizes.sum() <= 128 * len(sizes):
        return buffer.take(ranges(starts, sizes))
    spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
    return np.concatenate([buffer[start:stop] for start, stop in spans])


def varints(buffer: Buffer, starts: Indices, sizes: Indices) -> tuple[Indices, Indices]:
    """The numbers in these spans, and how many each has: -1, and none, if it is malformed."""
    if sizes.max(initial=0) <= 2 and sizes.all():
        low, last = buffer.take(starts), buffer.take(starts + sizes - 1)
        if ((last < 128) & ((low > 127) == (sizes == 2))).all():
            values = (low & 127) | last.astype(np.int64) << 7 * (sizes - 1)
            return values, np.ones(len(sizes), np.int64)
    malformed = (sizes > 0) & (buffer.take(starts + sizes - 1, mode="clip") > 127)
    data = joined(buffer, starts, sizes * ~malformed)
    stops = np.flatnonzero(data < 128) + 1
    widths = np.diff(stops, prepend=0)
    limits = edges(sizes * ~malformed)
    if widths.max(initial=0) > 10:
        malformed[np.searchsorted(limits, stops[widths > 10]) - 1] = True
        values, counts = varints(buffer, starts, sizes * ~malformed)
    else:
        firsts = stops - widths
        values = (data[firsts] & 127).astype(np.int64)
        for place in range(1, widths.max(initial=0)):
            digits = (data[place:].take(firsts, mode="clip") & 127) * (widths > place)
            values |= digits.astype(np.int64) << 7 * place
        counts = np.diff(np.searchsorted(stops, limits, "right"))
    counts[malformed] = -1
    return values, counts

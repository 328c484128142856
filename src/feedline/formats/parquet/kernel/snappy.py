"""Snappy's raw format. No wheel offers it as a C function."""

from __future__ import annotations

import numpy as np

from feedline.formats.parquet.kernel.integers import little_endian, varint
from feedline.jit.addresses import Bytes, byte, get8, get32, move, within
from feedline.jit.compiling import compiled, inlined

_LITERAL, _NEAR = 0, 1
_MARGIN = 80
_RARE = 255


def _meaning(tag: int) -> tuple[int, int, int]:
    """Its length or `_RARE`, the high part of its distance, and the mask of the rest."""
    kind, length = tag & 3, (tag >> 2) + 1
    if kind == _NEAR:
        return (tag >> 2 & 7) + 4, tag >> 5 << 8, 0xFF
    rare = kind == 3 or (kind == _LITERAL and length > 60)
    return _RARE if rare else length, 0, 0 if kind == _LITERAL else 0xFFFF


_LENGTHS, _HIGHS, _MASKS = np.array([_meaning(tag) for tag in range(256)], np.uint16).T.copy()


@inlined
def _copy(target: Bytes, to: int, source: Bytes, at: int, length: int) -> None:
    move(within(target, to, length), within(source, at, length), length)


@inlined
def _common_tags(data: Bytes, at: int, out: Bytes, done: int) -> tuple[int, int]:
    """Stops near either end, or at a tag that needs care.

    Whether a tag is a literal or a match cannot be predicted, so both take the same steps.
    """
    while at + _MARGIN <= len(data) and done + _MARGIN <= len(out):
        here, to = within(data, at, _MARGIN), within(out, done, _MARGIN)
        tag = np.uint64(get8(here))
        kind, length = np.int64(tag) & 3, np.int64(_LENGTHS[tag])
        back = np.int64(_HIGHS[tag]) + (get32(here + 1) & np.int64(_MASKS[tag]))
        literal = -np.int64(kind == _LITERAL)
        if (length == _RARE) | (back > done) | (back < length & ~literal):
            break
        source = (here + 1) & literal | (to - back) & ~literal
        move(to, source, 16)  # What follows overwrites the excess.
        if length > 16:
            move(to + 16, source + 16, 48)
        at += 1 + int(((np.int64(tag) >> 2) + 1) & literal | kind)
        done += int(length)
    return at, done


@compiled
def decompress(data: Bytes, out: Bytes) -> bool:
    """Fills all of `out`."""
    size, at = varint(data, 0)
    done = 0
    while size == len(out) and at < len(data):
        at, done = _common_tags(data, at, out, done)
        tag = byte(data, at)
        kind, length, at = tag & 3, (tag >> 2) + 1, at + 1
        if kind == _LITERAL:
            if length > 60:
                length, at = little_endian(data, at, length - 60) + 1, at + length - 60
            if length <= 0 or at + length > len(data) or done + length > size:
                return False
            _copy(out, done, data, at, length)
            at, done = at + length, done + length
            continue
        extra = 4 if kind == 3 else kind
        back, at = little_endian(data, at, extra), at + extra
        if kind == _NEAR:
            length, back = (tag >> 2 & 7) + 4, tag >> 5 << 8 | back
        if back <= 0 or back > done or done + length > size:
            return False
        start, end = done - back, done + length
        while done < end:  # A match may repeat itself. Each copy then doubles the pattern.
            step = min(done - start, end - done)
            if step <= 16 and done + 16 <= size:
                _copy(out, done, out, start, 16)
            else:
                _copy(out, done, out, start, step)
            done += step
    return done == size == len(out)

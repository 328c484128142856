"""From a page, once it is decompressed, to its place in the column."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline.formats.parquet.kernel import levels
from feedline.formats.parquet.kernel.integers import little_endian
from feedline.formats.parquet.kernel.runs import look_up, unpack
from feedline.formats.parquet.slots import Leaf, Target, Type
from feedline.jit.addresses import (
    Bytes,
    byte,
    copy,
    get32,
    get64,
    move,
    part,
    put32,
    put64,
    view,
    within,
)
from feedline.jit.compiling import compiled
from feedline.jit.utf8 import is_utf8

PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY = 0, 2, 3, 8
Row = NDArray[np.int64]


@compiled
def end_of_words(target: Row) -> int:
    ends = view(target[Target.ENDS_AT], target[Target.ENDS_ROOM])
    return int(get64(within(ends, 8 * target[Target.ENDS] - 8, 8)))


@compiled
def add_words(page: Bytes, target: Row, codes: Bytes) -> bool:
    """Appends all of the page's byte arrays to the words, and fills `codes` with their numbers.

    The page may lie in the words' own room, behind the last one.
    """
    words = view(target[Target.WORDS_AT], target[Target.WORDS_ROOM])
    ends = view(target[Target.ENDS_AT], target[Target.ENDS_ROOM])
    count, known, at = len(codes) >> 2, target[Target.ENDS], 0
    if 8 * (known + count) > len(ends) or known + count >> 31:
        return False
    first = end = end_of_words(target)
    for number in range(count):
        length = get32(within(page, at, 4)) if at + 4 <= len(page) else len(page)
        at += 4
        if at + length > len(page) or end + length > len(words):
            return False
        if target[Target.UTF8] and length and byte(page, at) >> 6 == 2:  # It splits a character.
            return False
        move(within(words, end, length), within(page, at, length), length)
        at, end = at + length, end + length
        put64(within(ends, 8 * (known + number), 8), end)
        put32(within(codes, 4 * number, 4), known + number - 1)
    target[Target.ENDS] += count
    return at == len(page) and (not target[Target.UTF8] or is_utf8(part(words, first, end - first)))


@compiled
def _read_values(
    page: Bytes, encoding: int, kind: int, dictionary: Bytes, target: Row, out: Bytes
) -> bool:
    if kind == Type.BOOLEAN:
        if encoding == PLAIN:
            return len(page) == (len(out) + 7) >> 3 and unpack(
                page, 1, part(levels.NUMBERS, 0, 2), 1, out
            )
        runs = part(page, 4, len(page) - 4)
        whole = encoding == RLE and little_endian(page, 0, 4) == len(runs)
        return whole and look_up(runs, 1, part(levels.NUMBERS, 0, 2), 1, out)
    if (encoding == RLE_DICTIONARY) | (encoding == PLAIN_DICTIONARY):
        runs = part(page, 1, len(page) - 1)
        return look_up(runs, byte(page, 0), dictionary, target[Target.WIDTH], out)
    if encoding != PLAIN:
        return False
    if kind == Type.BYTE_ARRAY:
        return add_words(page, target, out)
    if len(page) == len(out):
        copy(within(out, 0, len(out)), within(page, 0, len(out)), len(out))
    return len(page) == len(out)


@compiled
def add_page(
    repeats: Bytes,
    defines: Bytes,
    page: Bytes,
    count: int,
    encoding: int,
    dictionary: Bytes,
    leaf: Row,
    target: Row,
    scratch: Bytes,
) -> bool:
    """A data page of `count` levels. `scratch` has two bytes for each."""
    highest, width, done = leaf[Leaf.PRESENT], target[Target.WIDTH], target[Target.VALUES]
    found, present = part(scratch, 0, 0), count
    if highest and not levels.all_are(defines, highest, count):
        found = part(scratch, 0, count)
        present = levels.read_levels(defines, highest, found)
    if present < 0 or 2 * count > len(scratch):
        return False
    is_list = leaf[Leaf.EMPTY] >= 0
    if is_list:
        steps = part(scratch, count, count)
        starts = view(target[Target.ENDS_AT], target[Target.ENDS_ROOM])
        if levels.read_levels(repeats, 1, steps) < 0:
            return False
        lists = target[Target.ENDS]
        # A page may go on with the list before, unless that is empty or in another chunk.
        if steps[0] and not (lists and 0 <= get64(within(starts, 8 * lists - 8, 8)) < done):
            return False
        found = part(found, 0, count * (present < count))
        lists = levels.note_lists(steps, found, highest, leaf[Leaf.EMPTY], starts, lists, done)
        if lists < 0:
            return False
        target[Target.ENDS], count = lists, present
    out = part(
        view(target[Target.VALUES_AT], target[Target.VALUES_ROOM]), done * width, count * width
    )
    if len(out) < count * width or (present < count and not target[Target.NULLS]):
        return False
    if not _read_values(
        page, encoding, leaf[Leaf.TYPE], dictionary, target, part(out, 0, present * width)
    ):
        return False
    mask = part(view(target[Target.MASK_AT], target[Target.MASK_ROOM]), done, count)
    if present < count:
        levels.spread(out, width, present, found, highest, target[Target.FILL])
        for row in range(min(len(mask), len(found))):
            mask[row] = found[row] != highest
    else:
        for row in range(len(mask)):
            mask[row] = 0
    target[Target.VALUES] += count
    return True

"""From the pages of column chunks to their values."""

from __future__ import annotations

import numpy as np
from numba import types
from numpy.typing import NDArray

from feedline.core.compiling import compiled
from feedline.core.system_calls import nanoseconds, read_at
from feedline.formats.parquet.kernel import header
from feedline.formats.parquet.kernel.dictionary import GAP, place_of, stretches_start
from feedline.formats.parquet.kernel.integers import little_endian
from feedline.formats.parquet.kernel.memory import BYTES, Bytes, copy, part
from feedline.formats.parquet.kernel.runs import all_defined, look_up
from feedline.formats.parquet.kernel.snappy import decompress, is_one_literal

_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8

SIGNATURE = (
    types.int64,
    BYTES.copy(readonly=True),
    types.int64,
    types.int64[:, :, ::1],
    types.int64,
    types.int64[::1],
    BYTES,
    BYTES,
    types.int64[::1],
    types.boolean[:, ::1],
)


def decode_chunks(
    descriptor: int,
    data: Bytes,
    first: int,
    chunks: NDArray[np.int64],
    row: int,
    places: NDArray[np.int64],
    out: Bytes,
    scratch: Bytes,
    fields: NDArray[np.int64],
    taken: NDArray[np.bool_],
) -> int:
    """Decodes `chunks[group, column]`, and says in `taken` where that worked.

    With a `descriptor`, `data` is room into which each chunk is read, and the result is the
    nanoseconds that this took. With -1, `data` is the file from byte `first` on, and chunks
    outside it are passed over.

    A chunk is its offset and length in the file, its rows, the bytes of a value, whether the
    column is optional, and whether Snappy compressed it. Each column starts at one of the `places`
    in `out`, and the groups follow one another there from `row` on. `scratch` is room for a
    dictionary and a page, and `fields` for a header.
    """
    groups, count, size = chunks.shape
    if size != 6 or taken.shape != (groups, count) or len(places) != count:
        return 0
    reading = 0
    for group in range(groups if len(fields) == header.SLOTS and count else 0):
        for column in range(count):
            found = chunks[group, column]
            start, length, rows, width = found[0] - first, found[1], found[2], found[3]
            if descriptor >= 0 and length:
                reading -= nanoseconds()
                start = read_at(descriptor, found[0], length, data)
                reading += nanoseconds()
            chunk = part(data, start, length)
            values = part(out, places[column] + row * width, rows * width)
            if len(chunk) and len(values) and (width == 4 or width == 8):
                optional, snappy = found[4] != 0, found[5] != 0
                took = _decode_chunk(chunk, values, width, optional, snappy, scratch, fields)
                taken[group, column] = took
        row += chunks[group, 0, 2]
    return reading


@compiled
def _decode_chunk(
    chunk: Bytes,
    out: Bytes,
    width: int,
    optional: bool,
    snappy: bool,
    scratch: Bytes,
    fields: NDArray[np.int64],
) -> bool:
    dictionary = part(chunk, 0, 0)
    at = done = gap = 0
    while at < len(chunk):
        is_first = at == 0
        at = header.read_header(chunk, at, fields)
        page, size = part(chunk, at, fields[header.STORED_SIZE]), fields[header.SIZE]
        count, encoding, level_bytes = _contents(fields, optional)
        if not len(page) or count <= 0 or level_bytes >= len(page) or level_bytes >= size:
            return False
        at += len(page)
        is_dictionary = fields[header.TYPE] == _DICTIONARY_PAGE

        # Version 2 keeps its levels outside the compressed bytes.
        levels, size = part(page, 0, level_bytes), size - level_bytes
        page = part(page, level_bytes, len(page) - level_bytes)
        if snappy and fields[header.V2_COMPRESSED] != 0:
            start = stretches_start(page, size) if is_dictionary else -1
            if is_one_literal(page, size):
                page = part(page, len(page) - size, size)
            elif start >= 0:
                page, gap = part(page, start, len(page) - start), GAP
            else:
                packed, page = page, part(scratch, 0 if gap else len(dictionary), size)
                if not decompress(packed, page):
                    return False
        if len(page) != place_of(size - 1, gap * is_dictionary) + 1:
            return False

        if is_dictionary:
            if not is_first or size != count * width:
                return False
            dictionary = page
            continue

        if optional and fields[header.TYPE] == _DATA_PAGE:
            levels = part(page, 4, little_endian(page, 0, 4))
            page = part(page, 4 + len(levels), size - 4 - len(levels))
        values = part(out, done, count * width)
        if not len(values) or (optional and not all_defined(levels, count)):
            return False
        if encoding == _PLAIN and len(page) == len(values):
            copy(values, 0, page, 0, len(values))
        elif encoding != _RLE_DICTIONARY or not look_up(page, dictionary, gap, width, values):
            return False
        done += len(values)
    return done == len(out)


@compiled
def _contents(fields: NDArray[np.int64], optional: bool) -> tuple[int, int, int]:
    """A page's count of values (-1 to refuse it), its encoding, and its bytes of outer levels."""
    kind, count, encoding, level_bytes = fields[header.TYPE], -1, -1, 0
    # Each is 1 or -1, and exactly one must be there.
    sound = fields[header.V1] + fields[header.V2] + fields[header.DICTIONARY] == -1
    sound &= fields[header.NULLS] <= 0
    if kind == _DICTIONARY_PAGE:
        count, encoding = fields[header.DICTIONARY_VALUES], fields[header.DICTIONARY_ENCODING]
        sound &= (encoding == _PLAIN) | (encoding == _PLAIN_DICTIONARY)
    elif kind == _DATA_PAGE:
        count, encoding = fields[header.V1_VALUES], fields[header.V1_ENCODING]
        levels = fields[header.V1_DEFINITION_ENCODING]
        sound &= levels == _RLE if optional else levels >= 0
        sound &= fields[header.V1_REPETITION_ENCODING] >= 0
    elif kind == _DATA_PAGE_V2:
        count, encoding = fields[header.V2_VALUES], fields[header.V2_ENCODING]
        level_bytes = fields[header.V2_DEFINITION_BYTES]
        sound &= level_bytes > 0 if optional else level_bytes == 0
        sound &= (fields[header.V2_ROWS] == count) & (fields[header.V2_NULLS] == 0)
        sound &= fields[header.V2_REPETITION_BYTES] == 0
    if encoding == _PLAIN_DICTIONARY:
        encoding = _RLE_DICTIONARY
    return count if sound else -1, encoding, level_bytes

"""Walking through column chunks page by page: headers, checksums and decompression."""

from __future__ import annotations

import numpy as np
from numba import types
from numpy.typing import NDArray

from feedline.formats.parquet.kernel import header, snappy
from feedline.formats.parquet.kernel.integers import little_endian
from feedline.formats.parquet.kernel.values import (
    PLAIN,
    PLAIN_DICTIONARY,
    RLE,
    Row,
    add_page,
    add_words,
    end_of_words,
)
from feedline.formats.parquet.slots import Chunk, Codec, Leaf, Target, Type
from feedline.jit.addresses import BYTES, Bytes, address, call, get64, part, view, within
from feedline.jit.compiling import compiled, inlined

_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_CRC32, _CREATE, _ZSTD, _FREE, _CONTEXT = range(5)
_TABLES, _TABLE, _ROW = types.int64[:, :, ::1], types.int64[:, ::1], types.int64[::1]
SIGNATURE = (_TABLES, _TABLES, _TABLE, _TABLE, BYTES, _ROW, _ROW)


def decode_chunks(
    chunks: NDArray[np.int64],
    leaves: NDArray[np.int64],
    parts: NDArray[np.int64],
    targets: NDArray[np.int64],
    scratch: Bytes,
    fields: Row,
    library: Row,
) -> None:
    """Appends `chunks[group, column]` to `targets[column]` if that is TAKEN, or else clears that.

    `parts` are the files' bytes in memory, each as group, offset, address and length, by group.
    `scratch` holds a chunk's uncompressed size and two bytes for each value, and `fields` a page
    header. `library` has the addresses of `native.crc32` and `native.zstd`, and a spare slot.
    """
    first = stop = 0
    for group in range(len(chunks)):
        first = stop
        while stop < len(parts) and parts[stop, 0] == group:
            stop += 1
        for column in range(len(targets)):
            chunk, target = chunks[group, column], targets[column]
            start, data = chunk[Chunk.DATA_OFFSET], view(0, 0)
            if 0 < chunk[Chunk.DICTIONARY_OFFSET] < start:
                start = chunk[Chunk.DICTIONARY_OFFSET]
            for number in range(first, stop):
                if parts[number, 1] <= start:
                    held = view(parts[number, 2], parts[number, 3])
                    data = part(held, start - parts[number, 1], chunk[Chunk.STORED_SIZE])
            if target[Target.TAKEN]:
                leaf = leaves[group, column]
                target[Target.TAKEN] = _add_chunk(
                    data, chunk, leaf, target, scratch, fields, library
                )
    if library[_CONTEXT]:
        call(library[_FREE], library[_CONTEXT], 0, 0, 0, 0)


@compiled
def _add_chunk(
    data: Bytes, chunk: Row, leaf: Row, target: Row, scratch: Bytes, fields: Row, library: Row
) -> bool:
    is_list, left, at = leaf[Leaf.EMPTY] >= 0, chunk[Chunk.VALUES], 0
    lists, values = target[Target.ENDS], target[Target.VALUES]
    levels, dictionary = part(scratch, 0, 2 * left), view(0, 0)
    scratch = part(scratch, len(levels), len(scratch) - len(levels))
    while at < len(data):
        is_first = at == 0
        at = header.read_header(data, at, fields)
        page, size = part(data, at, fields[header.STORED_SIZE]), fields[header.SIZE]
        count, encoding, outer = _contents(fields, leaf[Leaf.PRESENT] > 0, is_list)
        if at < 0 or len(page) != fields[header.STORED_SIZE] or count < 0:
            return False
        if not 0 <= outer <= min(len(page), size):
            return False
        at += len(page)
        if fields[header.CHECKSUM] >= 0 and _crc32(page, library) != fields[header.CHECKSUM]:
            return False

        # Version 2 keeps its levels outside the compressed bytes.
        repeats = part(page, 0, fields[header.V2_REPETITION_BYTES])
        defines = part(page, len(repeats), fields[header.V2_DEFINITION_BYTES])
        page, size = part(page, outer, len(page) - outer), size - outer
        if chunk[Chunk.CODEC] != Codec.UNCOMPRESSED and fields[header.V2_COMPRESSED] != 0:
            packed, page = page, part(scratch, 0, size)
            if leaf[Leaf.TYPE] == Type.BYTE_ARRAY:
                # The words then only close ranks, in memory that is still in the cache.
                words = view(target[Target.WORDS_AT], target[Target.WORDS_ROOM])
                page = part(words, end_of_words(target), size)
            if not _decompress(chunk[Chunk.CODEC], packed, page, library):
                return False
        if len(page) != size:
            return False

        if fields[header.TYPE] == _DICTIONARY_PAGE:
            dictionary = page
            if leaf[Leaf.TYPE] == Type.BYTE_ARRAY:
                # The words leave, and their numbers take their place. No word is shorter.
                dictionary = part(scratch, 0, 4 * count)
                if len(dictionary) < 4 * count or not add_words(page, target, dictionary):
                    return False
            if not is_first or len(dictionary) != count * target[Target.WIDTH]:
                return False
            scratch = part(scratch, len(dictionary), len(scratch) - len(dictionary))
            continue
        if not count:
            continue
        if fields[header.TYPE] == _DATA_PAGE:
            if is_list:
                repeats, page = _prefixed(page)
            if leaf[Leaf.PRESENT]:
                defines, page = _prefixed(page)
        left -= count
        if left < 0 or not add_page(
            repeats, defines, page, count, encoding, dictionary, leaf, target, levels
        ):
            return False
    if is_list:
        starts = view(target[Target.ENDS_AT], target[Target.ENDS_ROOM])
        if target[Target.ENDS] - lists != chunk[Chunk.ROWS] or target[Target.ENDS] == lists:
            return False
        return bool(left == 0 and get64(within(starts, 8 * lists, 8)) == values)
    return bool(left == 0 and target[Target.VALUES] - values == chunk[Chunk.ROWS])


@inlined
def _prefixed(page: Bytes) -> tuple[Bytes, Bytes]:
    """The bytes whose length stands first, and the rest."""
    own = part(page, 4, little_endian(page, 0, 4))
    return own, part(page, 4 + len(own), len(page) - 4 - len(own))


@inlined
def _crc32(page: Bytes, library: Row) -> int:
    if not library[_CRC32]:
        return -1
    return int(call(library[_CRC32], 0, address(page), len(page), 0, 0) & 0xFFFFFFFF)


@compiled
def _decompress(codec: int, data: Bytes, out: Bytes, library: Row) -> bool:
    if codec == Codec.SNAPPY:
        return snappy.decompress(data, out)
    if codec != Codec.ZSTD or not library[_ZSTD]:
        return False
    if not library[_CONTEXT]:
        library[_CONTEXT] = call(library[_CREATE], 0, 0, 0, 0, 0)
    if not library[_CONTEXT]:
        return False
    made = call(library[_ZSTD], library[_CONTEXT], address(out), len(out), address(data), len(data))
    return bool(made == len(out))


@compiled
def _contents(fields: Row, optional: bool, is_list: bool) -> tuple[int, int, int]:
    """A page's count of values (-1 to refuse it), its encoding, and its bytes of outer levels."""
    kind, count, encoding, outer = fields[header.TYPE], -1, -1, 0
    # Each is 1 or -1, and exactly one must be there.
    sound = fields[header.V1] + fields[header.V2] + fields[header.DICTIONARY] == -1
    if kind == _DICTIONARY_PAGE:
        count, encoding = fields[header.DICTIONARY_VALUES], fields[header.DICTIONARY_ENCODING]
        sound &= (encoding == PLAIN) | (encoding == PLAIN_DICTIONARY)
    elif kind == _DATA_PAGE:
        count, encoding = fields[header.V1_VALUES], fields[header.V1_ENCODING]
        defines = fields[header.V1_DEFINITION_ENCODING]
        repeats = fields[header.V1_REPETITION_ENCODING]
        sound &= defines == RLE if optional else defines >= 0
        sound &= repeats == RLE if is_list else repeats >= 0
    elif kind == _DATA_PAGE_V2:
        count, encoding = fields[header.V2_VALUES], fields[header.V2_ENCODING]
        defines, repeats = fields[header.V2_DEFINITION_BYTES], fields[header.V2_REPETITION_BYTES]
        sound &= (defines >= 0) & (repeats >= 0)
        sound &= count == 0 or ((defines > 0) == optional) & ((repeats > 0) == is_list)
        sound &= (fields[header.V2_ROWS] >= 0) & (0 <= fields[header.V2_NULLS] <= count)
        outer = defines + repeats
    return count if sound else -1, encoding, outer

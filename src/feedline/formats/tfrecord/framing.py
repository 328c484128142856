"""A record is its length, that length's checksum, the payload, and the payload's checksum."""

from __future__ import annotations

import array
import os
import struct
from typing import Any

import numpy as np
from google_crc32c import value as crc32c

from feedline.core.errors import BadSampleError, DataError
from feedline.core.memory_pool import empty
from feedline.core.ragged import Indices
from feedline.core.storage_interface import File
from feedline.formats.records import Fetched, Framing
from feedline.formats.tfrecord.wire import KERNEL
from feedline.stores import gzipped
from feedline.stores.header_scan import Forward
from feedline.stores.index_cache import Found
from feedline.stores.place import resolve

HEAD, TAIL = 12, 4
_HEADER = struct.Struct("<QI")
_MASK = 0xA282EAD8
_RESET = 0x9BE09BAB
"""A message, and then its CRC xor this, leave the CRC register as it was at the start."""
LEAST_RECORDS = 100_000
"""From this many on, the kernel repays its loading."""
ROOM_BYTES = 128 << 10
"""The kernel reads this much at a time, which stays in the second-level cache."""
_SHORT_BYTES = 16 << 10
_STRETCH_BYTES, _STRETCH_RECORDS = 16 << 20, 1 << 16
_RUN = 8
"""After this many records of one length, those that follow are compared all at once."""


def _masked(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + _MASK) & 0xFFFFFFFF


def framed(payload: bytes) -> bytes:
    length = len(payload).to_bytes(8, "little")
    head, tail = (_masked(part).to_bytes(4, "little") for part in (length, payload))
    return b"".join([length, head, payload, tail])


def record_size(head: bytes) -> int | None:
    """The size of the record that starts with these bytes, or None if none does."""
    if len(head) < HEAD:
        return None
    length, checksum = _HEADER.unpack_from(head)
    return HEAD + length + TAIL if _masked(head[:8]) == checksum else None


def payload_of(record: bytes) -> bytes:
    size = record_size(record)
    if size is None:
        raise BadSampleError("the checksum of the record's length is wrong")
    if size != len(record):
        raise BadSampleError(f"the record has {len(record):,} bytes, and its header says {size:,}")
    payload = record[HEAD:-TAIL]
    if _masked(payload) != int.from_bytes(record[-TAIL:], "little"):
        raise BadSampleError("the record's checksum is wrong")
    return payload


def all_sound(fetched: Fetched) -> bool:
    """Whether both checksums of every record are right.

    A call for each record would cost more than the rest of the read. So each stored checksum is
    turned into the four bytes that reset the CRC if it is right, and one call covers them all.
    """
    buffer, starts, sizes = fetched.buffer, fetched.starts, fetched.sizes
    if fetched.bad or not len(starts):
        return not fetched.bad
    # As plain bytes, because NumPy is slow with numbers that are not aligned.
    words: Any = np.ndarray(len(buffer) - 3, "V4", buffer.data, strides=(1,))
    places = np.column_stack([starts + 8, starts + sizes - TAIL]).reshape(-1)
    stored = words[places]
    rotated = stored.view("<u4") - np.uint32(_MASK)
    resets = (rotated << 15 | rotated >> 17) ^ np.uint32(_RESET)
    words[places] = resets.astype("<u4", copy=False).view("V4")
    sound: bool = crc32c(buffer) == 0
    words[places] = stored
    return sound


def starts_zipped(head: bytes) -> bool:
    """Whether it is gzip or zlib. A record of 559,903 bytes starts as gzip does."""
    return (head.startswith(gzipped.MAGIC) or gzipped.is_zlib(head)) and record_size(head) is None


def is_zipped(file: File) -> bool:
    return starts_zipped(file.read(0, min(file.size, HEAD)))


def _walk(kernel: Any, content: Forward, offset: int, size: int) -> Indices:
    """Where the records after `offset` end, for as far as the kernel gets in one go."""
    ends, file = empty([_STRETCH_RECORDS], np.dtype(np.int64)), content.local
    if file is not None:
        room = empty([ROOM_BYTES], np.dtype(np.uint8))
        return ends[: file.lend(kernel.walk_file, offset, file.size, room, ends)]
    if size >= _SHORT_BYTES:  # What lies between such headers is not worth fetching.
        return ends[:0]
    stretch = content.stretch(offset, min(_STRETCH_BYTES, _STRETCH_RECORDS * size))
    found: Indices = offset + ends[: kernel.walk(stretch, ends)]
    return found


def _scan(content: Forward) -> Found:
    limits = array.array("q", [0])
    offset = repeats = size = 0
    previous = b""
    while True:
        if size and (kernel := KERNEL.get(len(limits) > LEAST_RECORDS)):
            limits.frombytes(_walk(kernel, content, offset, size).tobytes())
            offset = limits[-1]
        data, at = content.window(offset, HEAD)
        head = data[at : at + HEAD]
        if head == previous and head:
            repeats += 1
        else:
            previous, repeats, size = head, 0, record_size(head) or 0
            if not size or offset + size >= 1 << 61:
                break
        if repeats < _RUN:
            limits.append(offset := offset + size)
            continue
        count = min(4 * repeats, (len(data) - at - HEAD) // size + 1)
        same = np.ndarray(count, f"V{HEAD}", data, at, (size,)) == np.void(head)
        count = count if same.all() else int(same.argmin())
        limits.frombytes((offset + size * np.arange(1, count + 1)).tobytes())
        offset, repeats = limits[-1], repeats + count
    total, cut = content.finish()
    if head and not offset and not size:
        raise BadSampleError("it is no TFRecord file, or its first bytes are damaged")
    damage = None
    if offset > total:
        limits.pop()
    if offset > total or (head and size):
        damage = f"the file is cut off: it ends at byte {total:,}, inside this record"
    elif len(head) == HEAD:
        damage = (
            "the checksum of the record's length is wrong, so the "
            f"{total - offset:,} bytes from there on cannot be read"
        )
    elif head or cut:
        damage = f"the file is cut off at byte {total:,}"
    return np.frombuffer(limits, np.int64), {"damage": damage}


FRAMING = Framing("tfrecord 1", "record", is_zipped, _scan, compiled=True)


def record_spans(path: str | os.PathLike[str]) -> Indices:
    """Each record's (offset, length) with its framing: the lines of DALI's index file.

    In a gzip file they count inflated bytes.
    """
    place = resolve([path])
    index = FRAMING.index(place.store.file(place.roots[0]))
    if damage := index.notes["damage"]:
        raise DataError(f"{path}: {damage}. Write it again, or leave it out.")
    return np.column_stack([index.table[:-1], np.diff(index.table)])

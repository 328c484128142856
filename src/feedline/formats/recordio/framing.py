"""A record is one or more parts: the magic number, a flag and a length, and padded content."""

from __future__ import annotations

import array
import contextlib
import functools
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.arguments import format_bytes
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.ragged import Indices
from feedline.core.storage_interface import File
from feedline.formats.recordio import MAGIC
from feedline.formats.records import Framing
from feedline.stores.compressed import HEAD_BYTES, compression_of
from feedline.stores.header_scan import Forward
from feedline.stores.index_cache import Found

Buffer: TypeAlias = NDArray[np.uint8]

HEAD = 8
LENGTH_BITS = 29
LONGEST_PART = (1 << LENGTH_BITS) - 1
MOST_BYTES = 256 << 20
"""The limit on a record, unless the user sets another."""
FOREIGN = "it is no RecordIO file, or its first bytes are damaged"
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEADER = struct.Struct("<4sI")


class Damage(Exception):
    """No record can be found from here on. `header` says that a header is wrong or incomplete."""

    def __init__(self, cause: str, header: bool = False) -> None:
        super().__init__(cause)
        self.header = header


class TooLargeError(DataError):
    def __init__(self, name: str, number: int, most: int) -> None:
        super().__init__(name, number, most)

    def __str__(self) -> str:
        name, number, most = self.args
        return (
            f"{name}, record {number}: its header asks for more than {format_bytes(most)}. "
            "If the file is sound, raise max_record_size."
        )


def cut_off(total: int, header: bool = False) -> Damage:
    return Damage(f"the file is cut off: it ends at byte {total:,}, inside this record", header)


def framed(payload: bytes) -> bytes:
    parts = [payload[at : at + LONGEST_PART] for at in range(0, len(payload) or 1, LONGEST_PART)]
    flags = [_FIRST, *[_MIDDLE] * (len(parts) - 2), _LAST] if len(parts) > 1 else [_WHOLE]
    return b"".join(
        _HEADER.pack(MAGIC, flag << LENGTH_BITS | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def record_end(head_at: Callable[[int], Any], start: int, limit: int) -> int:
    """Where the record at `start` ends, or some place past `limit`. Only headers are looked at."""
    at = start
    while at <= limit:
        head = head_at(at)
        if len(head) < HEAD:
            raise Damage(f"the file is cut off before byte {at + HEAD:,}, inside this record", True)
        magic, word = _HEADER.unpack(head)
        flag = word >> LENGTH_BITS
        if magic != MAGIC:
            raise Damage(f"the magic number at byte {at:,} is wrong, so the rest is lost", True)
        if flag > _LAST or (flag in (_WHOLE, _FIRST)) != (at == start):
            raise Damage(f"the part at byte {at:,} is out of order, so the rest is lost")
        at += HEAD + ((word & LONGEST_PART) + 3 & ~3)
        if flag in (_WHOLE, _LAST):
            break
    return at


def payload_of(record: bytes, glue: bytes = b"") -> bytes:
    """The parts' content, joined by `glue`. MXNet cuts the magic number out between parts."""
    parts, at = [], 0
    while at < len(record):
        length = int.from_bytes(record[at + 4 : at + HEAD], "little") & LONGEST_PART
        parts.append(record[at + HEAD : at + HEAD + length])
        at += HEAD + (length + 3 & ~3)
    return glue.join(parts)


def limits_in(data: Buffer) -> Indices:
    """Where the sound records that lie wholly in `data` start, and where the last one ends."""
    limits = _unsplit(data[: len(data) & ~3].view("<u4"))
    view, at, more = data.data, int(limits[-1]), []
    with contextlib.suppress(Damage):
        while (at := record_end(lambda at: view[at : at + HEAD], at, len(data))) <= len(data):
            more.append(at)
    return np.append(limits, more) if more else limits


def _unsplit(words: NDArray[np.uint32]) -> Indices:
    """The limits of the first records, for as long as they can be found all at once."""
    magic = int.from_bytes(MAGIC, "little")
    step = 2 + (int(words[1]) + 3) // 4 if len(words) > 1 and words[0] == magic else 0
    if not step or words[1] > LONGEST_PART or 16 * step > len(words):
        return np.zeros(1, np.int64)
    count = len(words) // step
    heads = np.ndarray(count, "V8", words.data, strides=(4 * step,))
    if heads[-1] == heads[0] and (heads.copy().view("<u8") == heads[:1].copy().view("<u8")).all():
        return np.arange(0, 4 * step * count + 1, 4 * step)
    # The content may hold the magic number too, so each record must end where the next starts.
    starts = np.flatnonzero(words[:-1] == magic)
    lengths = words[starts + 1].astype(np.int64)
    ends = starts + 2 + (lengths + 3 >> 2)
    sound = (lengths <= LONGEST_PART) & (ends <= len(words))
    sound[1:] &= starts[1:] == ends[:-1]
    return np.append(0, 4 * ends[: len(ends) if sound.all() else sound.argmin()])


def compression(file: File) -> str:
    return compression_of(file.read(0, min(file.size, HEAD_BYTES)))


def _is_zipped(file: File) -> bool:
    if (kind := compression(file)) not in ("none", "gzip"):
        raise UsageError(
            f"{file.path} is compressed with {kind}, so it can only be read from start to end. "
            "For a length, a shuffle, ranks or a resume, unpack it or use gzip."
        )
    return kind == "gzip"


def _scan(most: int, content: Forward) -> Found:
    limits, damage = array.array("q", [0]), None
    try:
        while True:
            start = limits[-1]
            data, at = content.window(start, HEAD)
            if at >= len(data):
                break
            found = limits_in(np.frombuffer(data, np.uint8)[at : at + most])[1:]
            if len(found):
                limits.frombytes((start + found).tobytes())
                continue
            if not start and not MAGIC.startswith(data[:4]):
                raise BadSampleError(FOREIGN)
            end = record_end(lambda at: content.peek(at, HEAD), start, start + most)
            if not content.peek(end - 1, 1):
                raise cut_off(content.finish()[0])
            if end - start > most:
                raise TooLargeError(content.path, len(limits) - 1, most)
            limits.append(end)
    except Damage as error:
        damage = str(error)
    total, cut = content.finish()
    if cut and not damage:
        damage = f"the file is cut off at byte {total:,}"
    return np.frombuffer(limits, np.int64), {"damage": damage}


def framing(most: int) -> Framing:
    """For records of at most `most` bytes."""
    return Framing(f"recordio 1 {most}", "record", _is_zipped, functools.partial(_scan, most))

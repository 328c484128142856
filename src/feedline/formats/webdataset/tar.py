"""Walking a tar file's headers. `tarfile` is slow at it, and takes a damaged one for the end."""

from __future__ import annotations

import array
import functools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.storage_interface import File
from feedline.formats.records import Framing
from feedline.stores import gzipped
from feedline.stores.header_scan import Forward
from feedline.stores.index_cache import Found

BLOCK = 512
_ZEROS = bytes(BLOCK)
_MOST_NOTE_BYTES = 1 << 20
_REGULAR, _LINKS, _SPARSE = b"0\x007", b"12", ord("S")
_WITHOUT_DATA = b"123456"
_LONG_NAME, _PAX = ord("L"), ord("x")
_ABOUT_THE_NEXT = b"LKxg"
_METADATA = re.compile(r"__[^/]*__($|/)")


class Walk:
    """Iterate it for each regular member's name, offset and size. `offset` is the next header."""

    def __init__(self, peek: Callable[[int, int], bytes]) -> None:
        self._peek = peek
        self.offset = 0
        self.links = 0

    def __iter__(self) -> Iterator[tuple[str, int, int]]:
        notes: dict[bytes, bytes] = {}
        while (header := self._peek(self.offset, BLOCK)) and header != _ZEROS:
            try:
                size, kind, start = _size(header), header[156], self.offset + BLOCK
                if kind in _ABOUT_THE_NEXT:
                    notes |= self._notes(kind, start, size)
                    self.offset = start + size + -size % BLOCK
                    continue
                size = 0 if kind in _WITHOUT_DATA else int(notes.get(b"size", size))
                if not 0 <= size < 1 << 60:
                    raise ValueError
            except ValueError:
                state = "damaged" if len(header) == BLOCK else "cut off"
                raise BadSampleError(f"a tar header is {state}") from None
            if kind == _SPARSE or (notes and any(key.startswith(b"GNU.sparse") for key in notes)):
                raise BadSampleError("a member is sparse. Pack the files without --sparse")
            name = notes.get(b"path") or _name(header)
            notes, self.offset = {}, start + size + -size % BLOCK
            self.links += kind in _LINKS
            if kind in _REGULAR:
                yield name.decode(errors="surrogateescape"), start, size
        if notes:
            raise BadSampleError("a tar header is cut off")

    def _notes(self, kind: int, start: int, size: int) -> dict[bytes, bytes]:
        if not 0 <= size <= _MOST_NOTE_BYTES:
            raise ValueError
        data, notes = self._peek(start, size), {}
        if kind == _LONG_NAME:
            return {b"path": data.partition(b"\0")[0]}
        while kind == _PAX and data:
            digits = data[:20].partition(b" ")[0]
            if not len(digits) + 1 < (length := int(digits)) <= len(data):
                raise ValueError
            key, _, value = data[len(digits) + 1 : length - 1].partition(b"=")
            notes[key], data = value, data[length:]
        return notes


def _size(header: bytes) -> int:
    """Raises ValueError unless the header is whole and its checksum is right."""
    field = header[148:156]
    # Adler-32's lower half is one more than the sum of the bytes, modulo 65521.
    total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(field) + 8 * ord(" ")
    if len(header) < BLOCK or (total - int(field.partition(b"\0")[0], 8)) % 65521:
        raise ValueError
    if header[124] == 0x80:
        return int.from_bytes(header[125:136])
    return int(header[124:136].partition(b"\0")[0].strip() or b"0", 8)


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[257:263] == b"ustar\0":
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def split(name: str, last_dot: bool = False) -> tuple[str, str] | None:
    """A member's key and extension, or None if it belongs to no sample."""
    last = name.rfind("/") + 1
    dot = name.find(".", last)
    if dot <= last or (name.startswith("__") and _METADATA.match(name)):
        return None
    dot = name.rfind(".") if last_dot else dot
    return name[:dot], name[dot + 1 :]


def _scan(singly: bool, content: Forward) -> Found:
    """A record is a run of members with one key, or `singly` one member, whose name is noted."""
    names = []
    walk, limits = Walk(content.peek), array.array("q", [0])
    counts: Counter[str] = Counter()
    key, own, damage = None, set[str](), None
    try:
        for name, _, _ in walk:
            if (parts := split(name)) is None:
                continue
            if singly:
                names.append(name)
            if singly or parts[0] != key:
                counts.update(own)
                key, own = parts[0], set()
                limits.append(0)
            own.add(parts[1])
            limits[-1] = walk.offset
        if not (end := content.peek(walk.offset, 4 * BLOCK)):
            damage = "the file is cut off"
        elif any(end):
            damage = "a tar header is blank, and more follows it"
    except BadSampleError as error:
        if error.file is not None:  # It is gzip's, so nothing in the file can be trusted.
            raise
        damage = error.cause
    total, cut = content.finish()
    if damage and not walk.offset:
        raise BadSampleError(f"it is no tar file ({damage})")
    damage = damage or ("the file is cut off" if cut else None)
    if damage:
        # The last sample may have had more members.
        if len(limits) > 1:
            limits.pop()
        damage += f", so the {total - limits[-1]:,} bytes from this sample on cannot be read"
    # A damaged sample's members are columns too, but say nothing of which are ever missing.
    counts.update(dict.fromkeys(own, 0 if damage else 1))
    notes = {"damage": damage, "members": dict(sorted(counts.items())), "links": walk.links}
    return np.frombuffer(limits, np.int64), notes | {"names": names[: len(limits) - 1]}


def _is_zipped(file: File) -> bool:
    return file.read(0, min(file.size, 3)) == gzipped.MAGIC


FRAMING = Framing("webdataset 1", "entry", _is_zipped, functools.partial(_scan, False))
MEMBERS = Framing("tar members 1", "member", _is_zipped, functools.partial(_scan, True))

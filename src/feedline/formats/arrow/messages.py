"""Where an IPC file's messages lie and what they hold, which pyarrow tells only by reading them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from feedline.core.storage_interface import File

SCHEMA, DICTIONARY, BATCH = 1, 2, 3
MAGIC = b"ARROW1"
_CONTINUATION = b"\xff" * 4
_MOST_METADATA_BYTES = 256 << 20


@dataclass(frozen=True)
class _Table:
    """A FlatBuffers table. Fields are numbered as in Arrow's Message.fbs and File.fbs."""

    data: bytes
    at: int = 0

    def _unpack(self, code: str, at: int) -> int:
        if at < 0:
            raise ValueError("an offset is negative")
        return int(struct.unpack_from(f"<{code}", self.data, at)[0])

    def follow(self, at: int = 0) -> _Table:
        return _Table(self.data, at + self._unpack("I", at))

    def place(self, field: int) -> int:
        """0 if the field is absent."""
        index, slot = self.at - self._unpack("i", self.at), 4 + 2 * field
        offset = self._unpack("H", index + slot) if slot < self._unpack("H", index) else 0
        return offset and self.at + offset

    def number(self, field: int, code: str) -> int:
        at = self.place(field)
        return at and self._unpack(code, at)

    def table(self, field: int) -> _Table:
        if not self.place(field):
            raise ValueError("a part of the metadata is absent")
        return self.follow(self.place(field))

    def structs(self, field: int, codes: str) -> list[tuple[int, ...]]:
        if not self.place(field):
            return []
        start = self.table(field).at
        size = self._unpack("I", start) * struct.calcsize(f"<{codes}")
        if start + 4 + size > len(self.data):
            raise ValueError("a list is longer than the metadata")
        return list(struct.iter_unpack(f"<{codes}", self.data[start + 4 : start + 4 + size]))


@dataclass(frozen=True, slots=True)
class Message:
    """`nulls` has a count for each array, children included, that has any."""

    kind: int
    span: tuple[int, int]
    rows: int = 0
    nulls: dict[int, int] | None = None
    transformed: bool = False
    """Whether it is compressed or, for a schema, big-endian."""
    dictionary: int = 0
    delta: bool = False


def _read(file: File, offset: int, length: int) -> bytes:
    if not 0 <= length <= _MOST_METADATA_BYTES or not 0 <= offset <= file.size - length:
        raise ValueError(f"{length:,} bytes of metadata at byte {offset:,} do not fit the file")
    return file.read(offset, length)


def _message(file: File, offset: int) -> Message | None:
    """None at the mark that ends a stream."""
    head = _read(file, offset, min(8, max(4, file.size - offset)))
    # Before Arrow 0.15 a message started with its length.
    prefix = 8 if head.startswith(_CONTINUATION) else 4
    (length,) = struct.unpack_from("<i", head, prefix - 4)
    if not length:
        return None
    root = _Table(_read(file, offset + prefix, length)).follow()
    kind, header, body = root.number(1, "B"), root.table(2), root.number(3, "q")
    span = (offset, prefix + length + body)
    if body < 0 or sum(span) > file.size:
        raise ValueError(f"the message at byte {offset:,} ends after the file")
    if kind == SCHEMA:
        return Message(kind, span, transformed=bool(header.number(0, "h")))
    batch = header.table(1) if kind == DICTIONARY else header
    if kind not in (DICTIONARY, BATCH) or (rows := batch.number(0, "q")) < 0:
        raise ValueError(f"the message at byte {offset:,} is no record batch")
    nodes = batch.structs(1, "qq")
    if kind == BATCH and nodes and nodes[0][0] != rows:
        raise ValueError(f"the batch at byte {offset:,} disagrees with itself on its length")
    nulls = {n: count for n, (_, count) in enumerate(nodes) if count} or None
    about = (
        (header.number(0, "q"), bool(header.number(2, "B"))) if kind == DICTIONARY else (0, False)
    )
    return Message(kind, span, rows, nulls, bool(batch.place(3)), *about)


def stream_messages(file: File) -> Iterator[Message]:
    offset = 0
    while offset < file.size and (message := _message(file, offset)) is not None:
        yield message
        offset = sum(message.span)
    if file.size - offset > 8 and any(file.read(offset + 4, min(4096, file.size - offset - 4))):
        raise ValueError(f"the stream ends at byte {offset:,}, and more follows")


def file_messages(file: File) -> Iterator[Message]:
    """The footer comes first, in the place of the schema."""
    length, magic = struct.unpack("<i6s", _read(file, file.size - 10, 10))
    if magic != MAGIC:
        raise ValueError("it has no footer")
    start = file.size - 10 - length
    footer = _Table(_read(file, start, length)).follow()
    yield Message(SCHEMA, (start, length + 10), transformed=bool(footer.table(1).number(0, "h")))
    for field, kind in ((2, DICTIONARY), (3, BATCH)):
        for offset, metadata, body in footer.structs(field, "qi4xq"):
            message = _message(file, offset)
            if message is None or (message.kind, message.span[1]) != (kind, metadata + body):
                raise ValueError(f"the footer is wrong about byte {offset:,}")
            yield message

"""Compressed streams."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, cast

from feedline.core.errors import DataError, UsageError, explain
from feedline.core.storage_interface import is_hidden
from feedline.stores.seekable import RawReader

_MAGICS = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK\x03\x04",
}
HEAD_BYTES = 10


class InflateError(DataError):
    """A compressed stream is damaged or cut off."""


def compression_of(head: bytes) -> str:
    """The kind of compression that a file's first `HEAD_BYTES` show."""
    return next((kind for kind, magic in _MAGICS.items() if re.match(magic, head)), "none")


class Rejoined(RawReader):
    """A stream with the bytes that were already read from it put back in front."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = head
        self._rest = rest

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            head, self._head = self._head, b""
            return head + self._rest.read()
        head, self._head = self._head[:size], self._head[size:]
        return head + self._rest.read(size - len(head))


class _Inflated(RawReader):
    """A decompressor whose failures become InflateError."""

    def __init__(self, inflater: Any, kind: str, name: str) -> None:
        self._inflater = inflater
        self._kind = kind
        self._name = name

    def read(self, size: int | None = -1) -> bytes:
        most = None if size is None or size < 0 else size
        return cast(bytes, self._explained(self._inflater.read, most))

    def readinto(self, buffer: Any) -> int:
        return int(self._explained(self._inflater.readinto, buffer))

    def _explained(self, read: Callable[[Any], Any], argument: Any) -> Any:
        import zipfile
        import zlib

        try:
            return read(argument)
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
            raise InflateError(
                f"{self._name}: its {self._kind} stream is damaged or cut off ({explain(error)}). "
                "Copy or compress it again."
            ) from None


@contextlib.contextmanager
def decompressed(raw: BinaryIO, kind: str, name: str) -> Iterator[BinaryIO]:
    """Decompress a stream. "gzip" also reads zlib, and all but "zip" read several members."""
    if kind == "infer":
        head = raw.read(HEAD_BYTES)
        kind = compression_of(head)
        if raw.seekable():
            raw.seek(0)
        else:
            raw = cast(BinaryIO, Rejoined(head, raw))
    if kind == "none":
        yield raw
        return
    with _only_member(raw, name) if kind == "zip" else _inflater(raw, kind) as inflater:
        yield cast(BinaryIO, _Inflated(inflater, kind, name))


def _inflater(raw: BinaryIO, kind: str) -> Any:
    import pyarrow as pa

    stream = pa.PythonFile(raw, "r")
    if raw.seekable():  # Arrow reads 64 KiB at a time, and would wait for the GIL for each.
        stream = pa.BufferedInputStream(stream, 1 << 20)
    return pa.CompressedInputStream(stream, {"bzip2": "bz2"}.get(kind, kind))


def _only_member(raw: BinaryIO, name: str) -> Any:
    import zipfile

    if not raw.seekable():
        raise UsageError(f"{name} is a zip archive, which a pipe cannot carry. Use gzip or zstd.")
    try:
        archive = zipfile.ZipFile(raw)
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not any(map(is_hidden, member.filename.split("/")))
        ]
        if len(members) != 1:
            raise DataError(f"{name} holds {len(members)} files. Unpack it, or zip each alone.")
        return archive.open(members[0])
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        raise InflateError(f"{name} cannot be unzipped ({explain(error)}). Zip it again.") from None

"""Dividing a stream of Parquet files, as a pipe gives them, into one record for each."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator

from feedline.compat.mlio.enums import Numbered
from feedline.compat.mlio.errors import CorruptFooterError, CorruptHeaderError
from feedline.compat.mlio.streams import InputStream, read_some

_MAGIC = b"PAR1"
_READ_BYTES = 1 << 20


class RecordKind(Numbered):
    COMPLETE = 0
    BEGIN = 1
    MIDDLE = 2
    END = 3


class Record(bytes):
    kind = RecordKind.COMPLETE


class RecordReader(Iterator[Record]):
    @abstractmethod
    def read_record(self) -> Record | None:
        """None at the end."""

    @abstractmethod
    def peek_record(self) -> Record | None:
        """What `read_record` returns next."""

    def __next__(self) -> Record:
        if (record := self.read_record()) is None:
            raise StopIteration
        return record


class ParquetRecordReader(RecordReader):
    def __init__(self, stream: InputStream) -> None:
        self._stream = stream
        self._held = bytearray()
        self._offset = 0
        self._peeked: Record | None = None

    def read_record(self) -> Record | None:
        record, self._peeked = self.peek_record(), None
        return record

    def peek_record(self) -> Record | None:
        if self._peeked is None and self._holds(1):
            end = self._end()
            self._peeked = Record(memoryview(self._held)[:end])
            del self._held[:end]
            self._offset += end
        return self._peeked

    def _holds(self, size: int) -> bool:
        while len(self._held) < size and (more := read_some(self._stream, _READ_BYTES)):
            self._held += more
        return len(self._held) >= size

    def _end(self) -> int:
        held, start = self._held, 9
        if not self._holds(4) or not held.startswith(_MAGIC):
            raise CorruptHeaderError(f"No Parquet file starts at byte {self._offset:,}.")
        while True:
            if (at := held.find(_MAGIC, start)) < 0:
                start = max(start, len(held) - 3)
                if not self._holds(len(held) + 1):
                    raise CorruptFooterError(
                        f"The Parquet file at byte {self._offset:,} is cut off: it has no footer."
                    )
                continue
            start = at + 1
            # A footer is a Thrift structure that starts with the version, and then its length.
            footer = at - 4 - int.from_bytes(held[at - 4 : at], "little")
            if footer >= 4 and held[footer] == 0x15 and not held[at - 5]:
                self._holds(at + 8)
                # A value may be a Parquet file too, but no other follows it at once.
                if held[at + 4 : at + 8] in (b"", _MAGIC):
                    return at + 4

"""Requests to object stores and the bytes received, of a process and all of its workers."""

from __future__ import annotations

import os
import struct
import tempfile
import threading
from pathlib import Path
from typing import TypeVar

from feedline.api.dataset import Dataset
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source, Times
from feedline.sources.mapped import ColumnMap, MappedSource
from feedline.stores.remote import traffic

T = TypeVar("T")

_COUNTS = struct.Struct("<QQ")
_writing = threading.Lock()


class Counted(MappedSource):
    """Each process counts only its own traffic, so a worker leaves its counts in a file."""

    def __init__(self, inner: Source, scratch: Path) -> None:
        super().__init__(inner, ColumnMap(inner.schema))
        self._folder = Path(tempfile.mkdtemp(prefix="traffic-", dir=scratch))
        self._owner = os.getpid()

    def _noted(self, result: T) -> T:
        if os.getpid() != self._owner:
            with _writing:
                file = os.open(self._folder / str(os.getpid()), os.O_WRONLY | os.O_CREAT, 0o600)
                os.write(file, _COUNTS.pack(*traffic()))
                os.close(file)
        return result

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        return self._noted(self.inner.read_blocks(blocks, times))

    def read_plain(self, index: int) -> Sample:
        return self._noted(self.inner.read_plain(index))

    def read_plain_block(self, block: int) -> Rows:
        return self._noted(self.inner.read_plain_block(block))

    def totals(self) -> tuple[int, int]:
        """Requests and bytes so far."""
        noted = [file.read_bytes() for file in self._folder.iterdir()]
        counts = [traffic(), *map(_COUNTS.unpack, filter(None, noted))]
        return sum(each[0] for each in counts), sum(each[1] for each in counts)


def counted(data: Dataset, scratch: Path) -> Dataset:
    view = data._view.over(Counted(data._view.source, scratch))
    return Dataset(view, data.format, data._roots)

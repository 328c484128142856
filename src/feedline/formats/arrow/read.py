"""Arrow IPC files as a source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from feedline.core.per_process_value import Lazy
from feedline.formats.arrow import ARROW_SUFFIXES
from feedline.formats.arrow.ipc import IpcFile
from feedline.formats.base import Request, estimated_sample_bytes
from feedline.formats.tables.source import TableSource


class ArrowSource(TableSource[IpcFile]):
    plain_reader = "pyarrow.ipc"

    def __init__(
        self, request: Request, *, union: bool = False, nested: Sequence[str] = ()
    ) -> None:
        files = request.files("Arrow", ARROW_SUFFIXES)
        tables = files.open_each(IpcFile)
        super().__init__(request, files, tables, union, nested)
        stored = sum(table.file.size for table in tables) // max(1, len(self))
        self.sample_bytes = estimated_sample_bytes(self.schema, stored)
        self._readers = [Lazy(table.plain_batches, handle=True) for table in tables]

    def plain_table(self, file: int, group: int) -> Any:
        batch = self._readers[file].get()(group)
        batch.validate(full=True)  # Damaged offsets would lead outside the mapping.
        return batch

    def close(self) -> None:
        super().close()
        for reader in self._readers:
            reader.drop()

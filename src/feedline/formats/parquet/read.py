"""Parquet files as a source."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from feedline.core import arguments
from feedline.core.schema import Column
from feedline.core.source import read_late
from feedline.formats.base import Request
from feedline.formats.detect import PARQUET_SUFFIXES
from feedline.formats.parquet.flat_columns import FlatColumns
from feedline.formats.parquet.footer import Footer
from feedline.formats.tables.source import Group, TableSource
from feedline.stores.seekable import Excerpt

_MOST_READ_SCALE = 4


class ParquetSource(TableSource[Footer]):
    plain_reader = "pyarrow.parquet"

    def __init__(
        self,
        request: Request,
        *,
        union: bool = False,
        nested: Sequence[str] = (),
        row_group_cache_size: int = 4,
    ) -> None:
        files = request.files("Parquet", PARQUET_SUFFIXES)
        super().__init__(request, files, files.open_each(Footer), union, nested)
        self.sample_bytes = sum(c.nbytes or self._loose_bytes(n, c) for n, c in self.schema.items())
        self.cached_blocks = arguments.integer("row_group_cache_size", row_group_cache_size)
        self._flat = FlatColumns(self._tables, self.schema)
        # Python's work for a read grows with the columns, and the kernel joins groups for free.
        self.read_scale = min(_MOST_READ_SCALE, max(1, self._flat.count // 8))

    def _loose_bytes(self, name: str, column: Column) -> int:
        """A varying column's bytes in one sample, by the first row group."""
        if name in self._partitions or not len(self._groups):
            return 64
        number, group, rows = self._groups[0].tolist()
        footer = self._tables[number]
        chunks = [footer.metadata.row_group(group).column(leaf) for leaf in footer.leaves([name])]
        each = column.dtype.itemsize if column.kind == "ragged" else 32 * (column.kind == "nested")
        return int(
            64 + sum(max(c.total_uncompressed_size, c.num_values * each) for c in chunks) // rows
        )

    def fetch_from(self, file: int, groups: Sequence[int]) -> list[Any]:
        if self._flat.reads_itself(file):
            return self._tables[file].fetch(groups, [])
        return super().fetch_from(file, groups)

    def decode_directly(self, groups: Sequence[Group]) -> dict[str, Any]:
        return self._flat.decode(groups)

    def runs(self, groups: Sequence[Group]) -> list[list[Group]]:
        return [list(run) for _, run in itertools.groupby(groups, operator.attrgetter("file"))]

    def read_run(self, run: Sequence[Group], leaves: Sequence[int]) -> Any:
        footer, numbers = self._tables[run[0].file], [group.number for group in run]
        buffers = [group.buffer for group in run]
        if not buffers[0].parts:  # Only now is it known what the kernel has left.
            buffers = read_late(functools.partial(footer.fetch, numbers), leaves)
        parts = sorted((p for buffer in buffers for p in buffer.parts), key=operator.itemgetter(0))
        return footer.read_groups(Excerpt(buffers[0].file, parts), numbers, leaves)

    def plain_table(self, file: int, group: int) -> Any:
        return self._tables[file].read_plain(group, self._stored)

"""Parquet files as a source."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Sequence
from typing import Any

from feedline.core import arguments
from feedline.core.schema import Column
from feedline.core.source import Hints
from feedline.formats.base import Request
from feedline.formats.parquet import PARQUET_SUFFIXES
from feedline.formats.parquet.compiled_columns import CompiledColumns
from feedline.formats.parquet.footer import KERNEL, Footer, Siblings
from feedline.formats.tables.source import Group, TableSource

KERNEL_BYTES = 64 << 20
"""Loading the cached kernel takes 0.25 to 0.5 s, which a few epochs over this much repay."""
_FILE_BYTES = 64 << 10
"""For each file, pyarrow costs as much more than the kernel as it does for this many bytes."""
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
        int96_unit: str | None = None,
    ) -> None:
        if int96_unit is not None:
            arguments.choice("int96_unit", int96_unit, ("ms", "us", "ns"))
        files = request.files("Parquet", PARQUET_SUFFIXES)
        siblings = Siblings(KERNEL.get() if _is_worthwhile(len(files) * _FILE_BYTES) else None)
        footers = files.open_each(
            functools.partial(Footer, siblings=siblings, int96_unit=int96_unit)
        )
        super().__init__(request, files, footers, union, nested)
        self.sample_bytes = sum(c.nbytes or self._loose_bytes(n, c) for n, c in self.schema.items())
        cached = arguments.integer("row_group_cache_size", row_group_cache_size)
        self._compiled = CompiledColumns(footers, self.schema)
        work = len(self) * self.sample_bytes + len(files) * _FILE_BYTES
        self._uses_kernel = _is_worthwhile(work) and len(self._compiled) > 0
        # Python's work for a read grows with the columns, and the kernel joins groups for free.
        scale = min(_MOST_READ_SCALE, len(self._compiled) // 8) if self._uses_kernel else 1
        self.hints = Hints(read_scale=max(1, scale), cached_blocks=cached)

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

    def decode_directly(self, groups: Sequence[Group]) -> dict[str, Any]:
        kernel = KERNEL.get() if self._uses_kernel else None
        return self._compiled.decode(groups, kernel) if kernel else {}

    def runs(self, groups: Sequence[Group]) -> list[list[Group]]:
        return [list(run) for _, run in itertools.groupby(groups, operator.attrgetter("file"))]

    def plain_table(self, file: int, group: int) -> Any:
        return self._tables[file].read_plain(group, self._stored)


def _is_worthwhile(work: int) -> bool:
    return work >= KERNEL_BYTES and sys.byteorder == "little"

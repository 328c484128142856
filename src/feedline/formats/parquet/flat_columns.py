"""Handing a data set's flat numeric columns to the compiled kernel."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.kernels import Kernel
from feedline.core.memory import empty, spaced
from feedline.core.schema import Schema
from feedline.core.source import note_reading
from feedline.formats.parquet.footer import Footer
from feedline.formats.parquet.offer import Offer, offer_of, physical_type
from feedline.formats.tables.source import Group
from feedline.stores.local import LocalFile

LEAST_VALUES = 50_000_000
"""Loading the cached kernel takes 0.25 to 0.5 s, and it saves about 2.5 ns a value. So a data set
of this many values repays the load in two to four epochs."""

KERNEL = Kernel("feedline.formats.parquet.kernel")
_PATIENCE = 4
"""A refused chunk is read twice. So a column is no longer offered once the kernel has refused this
many more of its chunks than it took, as it does with nulls or checksums."""
_BYTE = np.dtype(np.uint8)


class FlatColumns:
    """The kernel reads a local file by itself, a chunk at a time, which then stays in the cache."""

    def __init__(self, footers: Sequence[Footer], schema: Schema) -> None:
        self._footers, self._schema = footers, schema
        self._flat = {name: column for name, column in schema.items() if physical_type(column)}
        self._widths = np.array([column.dtype.itemsize for column in self._flat.values()])
        self._masked = [name for name, column in self._flat.items() if column.nullable]
        values = sum(f.metadata.num_rows * len(f.fields.keys() & self._flat) for f in footers)
        worthwhile = values >= LEAST_VALUES and sys.byteorder == "little"
        self.count = len(self._flat) * worthwhile
        """How many columns the kernel may take. None, unless the data is large enough."""
        self._offers: dict[int, Offer | None] = {}
        self._credit = np.full(len(self._flat), _PATIENCE)
        self._layout: tuple[Any, Any] = (None, None)

    def reads_itself(self, file: int) -> bool:
        """This also makes the file's offer, so it comes before `decode`."""
        footer = self._footers[file]
        if self.count and file not in self._offers and (kernel := KERNEL.get()) is not None:
            self._offers[file] = offer_of(footer, self._flat, kernel)
        return self._offers.get(file) is not None and isinstance(footer.file, LocalFile)

    def decode(self, groups: Sequence[Group]) -> dict[str, Any]:
        """The columns that the kernel took in all of these groups. The others are for pyarrow."""
        if not all(self._offers.get(group.file) for group in groups) or KERNEL.get() is None:
            return {}
        rows, layout = sum(group.rows for group in groups), self._layout
        wanted = self._credit > 0
        if layout[0] != (key := (rows, wanted.tobytes())):
            layout = self._layout = key, spaced(rows * self._widths * wanted)
        places = layout[1]
        out, taken = empty([places[-1]], _BYTE), np.zeros((len(groups), len(self._flat)), bool)
        done = row = 0
        for _, equal in itertools.groupby(groups, operator.attrgetter("file")):
            own = list(equal)
            self._decode_file(own, wanted, row, places[:-1], out, taken[done : done + len(own)])
            done, row = done + len(own), row + sum(group.rows for group in own)
        whole: Any = taken.all(axis=0)
        found = zip(self._flat.items(), places.tolist(), whole.tolist(), strict=False)
        decoded: dict[str, Any] = {
            name: np.ndarray(rows, column.dtype, out, place)
            for (name, column), place, took in found
            if took
        }
        for name in filter(decoded.__contains__, self._masked):
            decoded[name] = np.ma.MaskedArray(decoded[name], np.zeros(rows, bool))
        return decoded

    def _decode_file(
        self, groups: Sequence[Group], wanted: Any, row: int, places: Any, out: Any, taken: Any
    ) -> None:
        kernel, offer = KERNEL.get(), self._offers[groups[0].file]
        assert offer is not None
        file, chunks = groups[0].buffer.file, offer.chunks[[group.number for group in groups]]
        chunks[..., 1] *= wanted
        spare = empty([offer.scratch + offer.room * isinstance(file, LocalFile)], _BYTE)
        rest = places, out, spare[: offer.scratch], np.empty(kernel.header.SLOTS, np.int64)
        if isinstance(file, LocalFile):
            room = spare[offer.scratch :]
            note_reading(file.lend(kernel.decode_chunks, room, 0, chunks, row, *rest, taken) / 1e9)
            self._credit += (2 * taken - (chunks[..., 1] > 0)).sum(axis=0)
            return
        for number, group in enumerate(groups):
            one = slice(number, number + 1)
            for first, data in group.buffer.parts:
                kernel.decode_chunks(-1, data, first, chunks[one], row, *rest, taken[one])
            row += group.rows

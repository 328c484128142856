"""What a Parquet file's footer says."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.ragged import Indices
from feedline.core.storage_interface import File
from feedline.formats.parquet.fields import Field, fields_of
from feedline.formats.parquet.int96 import require_unwrapped
from feedline.formats.parquet.slots import Chunk
from feedline.formats.tables.features import Features, features_of
from feedline.jit.loading import Kernel
from feedline.stores.seekable import Excerpt

KERNEL = Kernel("feedline.formats.parquet.kernel")
_MOST_GUESSED = 512 << 10
_MOST_REPEATED = 64 << 10
_LEAST_CHUNK_BYTES = 16
"""No chunk takes less of a footer."""
_NULLS = int(Chunk.NULLS)
_PLACE = [int(Chunk.DATA_OFFSET), int(Chunk.DICTIONARY_OFFSET), int(Chunk.STORED_SIZE)]


@dataclass
class Siblings:
    """A cache that the footers of one data set share, so that opening each file costs little.

    With a `kernel`, pyarrow parses only the first of the footers that differ in their rows alone.
    """

    kernel: Any = None
    guess: int = 0
    """How many bytes hold a footer like the last one."""
    leaves: int = 0
    known: dict[bytes, Footer] = field(default_factory=dict)


class Footer:
    def __init__(
        self, file: File, siblings: Siblings | None = None, int96_unit: str | None = None
    ) -> None:
        siblings = siblings or Siblings()
        self.file, self._unit = file, int96_unit
        self._encoded = _read(file, siblings.guess)
        siblings.guess = min(_MOST_REPEATED, len(self._encoded) * 33 // 32)
        self.chunks: Indices | None = None
        """The slots of `Chunk` by group and leaf, once the kernel has listed them."""
        self._leaves, self._listed = siblings.leaves, False
        common = self._list(siblings.kernel) if siblings.kernel else None
        if common and (model := siblings.known.get(common)):
            self.fields: Mapping[str, Field] = model.fields
            self._counted: frozenset[int] = model._counted
            self.features: Features = model.features
            self._int96: frozenset[int] = model._int96
            return
        reader = self._parse()
        self.metadata, self.chunks, self._listed = reader.metadata, None, False
        self._leaves = siblings.leaves = self.metadata.num_columns
        with self._parsing():
            self.fields = fields_of(self.metadata, reader.schema_arrow, file.path)
            self.features = features_of(reader.schema_arrow)
            stored = (self.metadata.schema.column(n).physical_type for n in range(self._leaves))
            self._int96 = frozenset(n for n, kind in enumerate(stored) if kind == "INT96")
        self._counted = frozenset()
        """The leaves whose null counts pyarrow believes from this writer."""
        if siblings.kernel and (common := self._list(siblings.kernel)):
            leaves = range(self._leaves)
            self._counted = frozenset(n for n in leaves if self._nulls(0, n) is not None)
            siblings.known[common] = self

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except (pa.ArrowException, OSError, ValueError, IndexError) as error:
            raise DataError(f"{self.file.path} has a damaged footer ({explain(error)}).") from None

    def _parse(self) -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._parsing():
            return pq.ParquetFile(
                pa.BufferReader(self._encoded), coerce_int96_timestamp_unit=self._unit
            )

    @cached_property
    def metadata(self) -> Any:
        return self._parse().metadata

    def _list(self, kernel: Any) -> bytes | None:
        """Fills in `chunks`, and returns the footer without what it says of rows."""
        body, leaves = self._encoded[:-8], max(1, self._leaves)
        table = np.full((len(body) // _LEAST_CHUNK_BYTES // leaves, leaves, Chunk.SLOTS), -1)
        stack = np.empty((kernel.footer.DEPTH, 3), np.int64)
        groups, start, end = kernel.list_chunks(np.frombuffer(body, np.uint8), table, stack)
        self.chunks, self._listed = None if groups < 0 else table[:groups].copy(), True
        return None if groups < 0 else b"%d %b%b" % (start, body[:start], body[end:])

    def listed(self, kernel: Any) -> Indices | None:
        """The table of `chunks`, listed on first use. None if the kernel refuses the footer."""
        if not self._listed:
            self._list(kernel)
        return self.chunks

    def group_sizes(self) -> list[int]:
        if self.chunks is not None:
            return self.chunks[:, 0, 0].tolist()  # type: ignore[no-any-return]
        return [self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)]

    def leaves(self, names: Sequence[str]) -> list[int]:
        fields = self.fields
        return sorted([leaf for name in names if name in fields for leaf in fields[name].leaves])

    def spans(self, group: int, leaves: Sequence[int]) -> list[tuple[int, int]]:
        """The (offset, length) that hold these leaves of a row group, with neighbours joined."""
        size = self.file.size
        chunks = [
            (dictionary if 0 < dictionary < (data or size) else data or size, length)
            for data, dictionary, length in self._places(group, leaves)
        ]
        joined: list[tuple[int, int]] = []
        first = end = -1
        for start, length in sorted(chunks):
            if start != end:
                joined.append((first, end - first))
                first = start
            end = start + length
        return [*joined, (first, end - first)][1:]

    def _places(self, group: int, leaves: Sequence[int]) -> Iterable[Any]:
        if self.chunks is not None:
            return map(self.chunks[group].take(_PLACE, axis=1).tolist().__getitem__, leaves)
        return (
            (c.data_page_offset, c.dictionary_page_offset or 0, c.total_compressed_size)
            for c in map(self.metadata.row_group(group).column, leaves)
        )

    def fetch(self, groups: Sequence[int], leaves: Sequence[int]) -> list[Excerpt]:
        if not leaves:
            return [Excerpt(self.file, [])] * len(groups)
        spans = [self.spans(group, leaves) for group in groups]
        loaded = iter(self.file.load([span for own in spans for span in own]))
        return [Excerpt(self.file, [(start, next(loaded)) for start, _ in own]) for own in spans]

    def null_count(self, group: int, name: str) -> int | None:
        """None if the file does not say. An empty list counts as a null here."""
        leaf = self.fields[name].leaves[0]
        if self.chunks is not None and leaf in self._counted:
            count: int = self.chunks.item(group, leaf, _NULLS)
            if count >= 0:
                return count
        return self._nulls(group, leaf)

    def _nulls(self, group: int, leaf: int) -> int | None:
        declared = self.metadata.schema.column(leaf)
        if not declared.max_definition_level:
            return 0
        chunk = self.metadata.row_group(group).column(leaf)
        if chunk.physical_type != declared.physical_type:  # Its `statistics` would abort too.
            raise DataError(
                f"{self.file.path} has a damaged footer ({declared.path!r} has two types)."
            )
        statistics = chunk.statistics
        return (
            statistics.null_count if statistics is not None and statistics.has_null_count else None
        )

    @contextlib.contextmanager
    def decoding(self, group: int) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = f"row group {group} is damaged ({explain(error)})"
            raise BadSampleError(cause, self.file.path) from None

    def read(self, buffers: Sequence[Excerpt], groups: Sequence[int], leaves: Sequence[int]) -> Any:
        """One table of these leaves. Arrow's pool stays idle, since our threads do the work."""
        parts = sorted((part for buffer in buffers for part in buffer.parts), key=itemgetter(0))
        buffer = Excerpt(self.file, parts)
        table = self._read_groups(buffer, groups, leaves, self._unit)
        if self._int96.intersection(leaves) and self._unit is None:
            require_unwrapped(table, lambda: self._read_groups(buffer, groups, leaves, "ms"))
        return table

    def _read_groups(
        self, buffer: Excerpt, groups: Sequence[int], leaves: Sequence[int], unit: str | None
    ) -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        reader = pq.ParquetReader()
        reader.open(
            pa.PythonFile(buffer.reader(), "r"),
            metadata=self.metadata,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=unit,
        )
        tables = []
        for group in groups:  # Read as one, a surplus value in a group would shift all later ones.
            tables.append(reader.read_row_group(group, column_indices=leaves, use_threads=False))
            if leaves and tables[-1].num_rows != self.metadata.row_group(group).num_rows:
                raise ValueError("it has fewer rows than the footer says")
        return pa.concat_tables(tables)

    def read_plain(self, group: int, names: Sequence[str]) -> Any:
        """A table with at least these columns, as pyarrow's own users read it."""
        import pyarrow.parquet as pq

        tops = list(dict.fromkeys(self.fields[n].path[0] for n in names if n in self.fields))
        native, joined = self.file.native(), self.file.remote
        options = {"pre_buffer": joined, "coerce_int96_timestamp_unit": self._unit}
        with pq.ParquetFile(native, metadata=self.metadata, **options) as file:
            return file.read_row_group(group, tops, use_threads=False)


def _read(file: File, guess: int) -> bytes:
    """The footer, with its length and the magic number."""
    # A guess at its size often saves a round trip, and wastes at most a thousandth.
    guess = min(file.size, max(8, guess, file.remote * min(_MOST_GUESSED, file.size // 1024)))
    tail = file.read(file.size - guess, guess)
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if tail[-4:] != b"PAR1" or length + 4 > file.size:
        what = "encrypted" if tail[-4:] == b"PARE" else "no Parquet file, or is cut off"
        raise DataError(f"{file.path} is {what}. Write it again, or leave it out.")
    head = file.read(file.size - length, length - guess) if length > guess else b""
    return head + tail[-length:]

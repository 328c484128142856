"""What a Parquet file's footer says."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.ragged import Indices
from feedline.core.schema import Column
from feedline.core.store import File
from feedline.formats.tables.arrow_columns import column_of, flat_fields
from feedline.stores.seekable import Excerpt

_MOST_GUESSED = 512 << 10


@dataclass(frozen=True)
class Field:
    """A column: its `path` through structs, and the `leaves` that Parquet stores it in."""

    path: tuple[str, ...]
    column: Column
    leaves: range


def _leaf_count(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(n).type) for n in range(kind.num_fields)) or 1


class Footer:
    def __init__(self, file: File) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self.file = file
        # A guess at the footer's size often saves a round trip, and wastes at most a thousandth.
        guess = min(file.size, max(8, file.remote * min(_MOST_GUESSED, file.size // 1024)))
        tail = file.read(file.size - guess, guess)
        length = int.from_bytes(tail[-8:-4], "little") + 8
        if tail[-4:] != b"PAR1" or length + 4 > file.size:
            what = "encrypted" if tail[-4:] == b"PARE" else "no Parquet file, or is cut off"
            raise DataError(f"{file.path} is {what}. Write it again, or leave it out.")
        try:
            encoded = file.read(file.size - length, max(0, length - guess)) + tail[-length:]
            reader = pq.ParquetFile(pa.BufferReader(encoded))
            self.metadata, schema = reader.metadata, reader.schema_arrow
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{file.path} has a damaged footer ({explain(error)}).") from None
        self.encoded = encoded[:-8]
        self.places: Indices | None = None
        """Each chunk's (offset, length) by group and leaf, once a kernel has listed them."""
        self.fields: dict[str, Field] = {}
        leaf = 0
        for path, kind in flat_fields(schema):
            name, leaves = ".".join(path), range(leaf, leaf := leaf + _leaf_count(kind))
            if name in self.fields:
                raise DataError(f"{file.path} has two columns named {name!r}. Rename one.")
            self.fields[name] = Field(path, column_of(kind), leaves)

    def group_sizes(self) -> list[int]:
        return [self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)]

    def leaves(self, names: Sequence[str]) -> list[int]:
        return sorted(
            leaf for name in names if name in self.fields for leaf in self.fields[name].leaves
        )

    def spans(self, group: int, leaves: Sequence[int]) -> list[tuple[int, int]]:
        """The (offset, length) that hold these leaves of a row group, with neighbours joined."""
        joined: list[tuple[int, int]] = []
        first = end = -1
        for start, length in sorted(self._chunks(group, leaves)):
            if start != end:
                joined.append((first, end - first))
                first = start
            end = start + length
        return [*joined, (first, end - first)][1:]

    def _chunks(self, group: int, leaves: Sequence[int]) -> Iterable[Any]:
        if self.places is not None:
            return map(self.places[group].tolist().__getitem__, leaves)
        size = self.file.size
        return (
            (
                min(c.dictionary_page_offset or size, c.data_page_offset or size),
                c.total_compressed_size,
            )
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
        declared = self.metadata.schema.column(leaf)
        if not declared.max_definition_level:
            return 0
        chunk = self.metadata.row_group(group).column(leaf)
        if chunk.physical_type != declared.physical_type:  # Its `statistics` would abort too.
            raise DataError(f"{self.file.path} has a damaged footer ({name!r} has two types).")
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

    def read(self, buffer: Excerpt, group: int, leaves: Sequence[int]) -> Any:
        return self.read_groups(buffer, [group], leaves)

    def read_groups(self, buffer: Excerpt, groups: Sequence[int], leaves: Sequence[int]) -> Any:
        """One table of these leaves. Arrow's pool stays idle, since our threads do the work."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        reader = pq.ParquetReader()
        reader.open(
            pa.PythonFile(buffer.reader(), "r"),
            metadata=self.metadata,
            pre_buffer=False,
            page_checksum_verification=True,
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
        with pq.ParquetFile(native, metadata=self.metadata, pre_buffer=joined) as file:
            return file.read_row_group(group, tops, use_threads=False)

"""What a Parquet file's footer says."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.schema import Column
from feedline.core.store import File
from feedline.formats.tables.arrow_columns import column_of, flat_fields

_MOST_GUESSED = 512 << 10
_KNOWN_CODEC = re.compile(rb"\x15[\0\2\4\6\x08\x0a\x0c\x0e](?:\x16[\x80-\xff]*[\0-\x7f]){3}")
"""In Thrift's compact protocol: a chunk's codec, and its count and two sizes that follow."""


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
        # Asked for a chunk's `compression` that it does not know, pyarrow aborts the process.
        chunks = self.metadata.num_row_groups * self.metadata.num_columns
        self.codecs_are_known: bool = len(_KNOWN_CODEC.findall(encoded)) == chunks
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
        chunks, spans = self.metadata.row_group(group), []
        for chunk in map(chunks.column, leaves):
            start = min(
                chunk.dictionary_page_offset or self.file.size,
                chunk.data_page_offset or self.file.size,
            )
            spans.append((start, chunk.total_compressed_size))
        joined: list[tuple[int, int]] = []
        for start, length in sorted(spans):
            if joined and sum(joined[-1]) == start:
                start, before = joined.pop()
                length += before
            joined.append((start, length))
        return joined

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

    def read(self, buffer: Any, group: int, leaves: Sequence[int]) -> Any:
        """A table of these leaves. Arrow's pool stays idle, since our threads do the work."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        reader = pq.ParquetReader()
        reader.open(
            pa.BufferReader(buffer),
            metadata=self.metadata,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        table = reader.read_row_group(group, column_indices=leaves, use_threads=False)
        if leaves and table.num_rows != self.metadata.row_group(group).num_rows:
            raise ValueError("it has fewer rows than the footer says")
        return table

    def read_plain(self, group: int, names: Sequence[str]) -> Any:
        """A table with at least these columns, as pyarrow's own users read it."""
        import pyarrow.parquet as pq

        tops = list(dict.fromkeys(self.fields[n].path[0] for n in names if n in self.fields))
        native, joined = self.file.native(), self.file.remote
        with pq.ParquetFile(native, metadata=self.metadata, pre_buffer=joined) as file:
            return file.read_row_group(group, tops, use_threads=False)

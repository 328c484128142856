"""One Arrow IPC file or stream, read a record batch at a time."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.schema import Column
from feedline.core.storage_interface import File
from feedline.formats.arrow import messages
from feedline.formats.arrow.messages import Message
from feedline.formats.tables.arrow_columns import column_of, flat_fields
from feedline.formats.tables.features import features_of
from feedline.stores.seekable import Excerpt


@dataclass(frozen=True)
class Field:
    """A column: its `path` through structs, under the `top`-th field, and that field's arrays."""

    path: tuple[str, ...]
    column: Column
    top: int
    arrays: range


def _array_count(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return 1 + sum(_array_count(kind.field(n).type) for n in range(kind.num_fields))


class IpcFile:
    def __init__(self, file: File) -> None:
        import pyarrow as pa

        self.file = file
        magic = file.read(0, min(file.size, 6))
        if magic.startswith(b"FEA1"):
            raise DataError(f"{file.path} is Feather v1. Write it again with pyarrow.feather.")
        self._is_stream = magic != messages.MAGIC
        try:
            walk = messages.stream_messages if self._is_stream else messages.file_messages
            self._head, *rest = walk(file)
            self._find_batches(rest)
            self._schema = self._reader(self._load([[self._head.span]])[0]).schema
            self._find_fields()
            self.features = features_of(self._schema)
        except (pa.ArrowException, OSError, ValueError, struct.error) as error:
            raise DataError(
                f"{file.path} is no Arrow file, or is cut off or damaged ({explain(error)}). "
                "Write it again, or leave it out."
            ) from None

    def _find_fields(self) -> None:
        self.fields: dict[str, Field] = {}
        first = 0
        for top, field in enumerate(self._schema):
            arrays = range(first, first := first + _array_count(field.type))
            for path, kind in flat_fields([field]):
                name = ".".join(path)
                if name in self.fields or self._schema.get_field_index(field.name) != top:
                    raise DataError(f"{self.file.path} has two columns named {name!r}. Rename one.")
                self.fields[name] = Field(path, column_of(kind), top, arrays)

    def _find_batches(self, found: Sequence[Message]) -> None:
        self.batches: list[Message] = []
        self._dictionaries: list[tuple[Message, ...]] = []
        """The dictionaries in force for each batch. A stream may replace or extend them."""
        live: tuple[Message, ...] = ()
        for message in found:
            if message.kind == messages.BATCH:
                self.batches.append(message)
                self._dictionaries.append(live)
            elif message.kind == messages.DICTIONARY:
                kept = (m for m in live if message.delta or m.dictionary != message.dictionary)
                live = (*kept, message)
            else:
                raise ValueError("it has a second schema")

    def group_sizes(self) -> list[int]:
        return [batch.rows for batch in self.batches]

    def leaves(self, names: Sequence[str]) -> list[int]:
        return sorted({self.fields[name].top for name in names if name in self.fields})

    def spans(self, group: int, leaves: Sequence[int]) -> list[tuple[int, int]]:
        needed = [self.batches[group]]
        if not self._stands_alone(group):
            needed = [self._head, *self._dictionaries[group], *needed]
        return [message.span for message in needed]

    def fetch(self, groups: Sequence[int], leaves: Sequence[int]) -> list[Any]:
        return self._load([self.spans(group, leaves) for group in groups])

    def _load(self, wanted: Sequence[Sequence[tuple[int, int]]]) -> list[Excerpt]:
        spans = sorted({span for own in wanted for span in own})
        loaded = dict(zip(spans, self.file.load(spans), strict=True))
        return [Excerpt(self.file, [(s[0], loaded[s]) for s in sorted(own)]) for own in wanted]

    def _stands_alone(self, group: int) -> bool:
        transformed = self._head.transformed or self.batches[group].transformed
        return not transformed and not self._dictionaries[group]

    def null_count(self, group: int, name: str) -> int | None:
        """None if only the values can tell."""
        field, nulls = self.fields[name], self.batches[group].nulls or {}
        if field.arrays[0] in nulls:
            return nulls[field.arrays[0]]
        inside = any(array in field.arrays for array in nulls)
        return None if inside or any(m.nulls for m in self._dictionaries[group]) else 0

    @contextlib.contextmanager
    def decoding(self, group: int) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        # A damaged length of compressed data shows as Arrow's own MemoryError.
        except (pa.ArrowException, OSError, ValueError, OverflowError, EOFError) as error:
            cause = f"record batch {group} is damaged ({explain(error)})"
            raise BadSampleError(cause, self.file.path) from None

    def _reader(self, buffer: Excerpt, leaves: Any = None) -> Any:
        import pyarrow as pa

        # Arrow's pool stays idle, since our threads do the work.
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=leaves or None)
        if not self._is_stream:
            return pa.ipc.open_file(pa.PythonFile(buffer.reader(), "r"), options=options)
        return pa.ipc.open_stream(b"".join(data.data for _, data in buffer.parts), options=options)

    def read(self, buffers: Sequence[Excerpt], groups: Sequence[int], leaves: Sequence[int]) -> Any:
        """These top-level fields of one batch, checked so that damaged offsets lead nowhere."""
        import pyarrow as pa

        (buffer,), (group,) = buffers, groups
        if self._stands_alone(group):
            message = pa.py_buffer(buffer.parts[0][1].data.toreadonly())
            batch = pa.ipc.read_record_batch(message, self._schema).select(leaves)
        else:
            reader = self._reader(buffer, list(leaves))
            batch = reader.read_next_batch() if self._is_stream else reader.get_batch(group)
        batch.validate()
        as_bytes = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
        for array in batch.columns:  # UTF-8 is checked later, where each category comes once.
            plain = isinstance(array, pa.StringArray | pa.LargeStringArray)
            (array.view(as_bytes[array.type]) if plain else array).validate(full=True)
        return batch

    def plain_batches(self) -> Any:
        """A function from a batch's number to the batch, with pyarrow alone on a mapping."""
        import pyarrow as pa

        native = self.file.native()
        if isinstance(native, str) and not self._is_stream:
            return pa.ipc.open_file(pa.memory_map(native)).get_batch
        if isinstance(native, str) and not any(batch.transformed for batch in self.batches):
            return list(pa.ipc.open_stream(pa.memory_map(native))).__getitem__
        # What is compressed or remote has no mapping, and must not be read whole.
        tops = range(len(self._schema))
        return lambda group: self.read(self.fetch([group], tops), [group], tops)

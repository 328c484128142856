"""Files of records that follow one another, plain or gzip, read as one numbered sequence."""

from __future__ import annotations

import bisect
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline.core.block_layout import Blocks
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, DataError, StorageError, explain
from feedline.core.memory_pool import empty
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, edges, run_starts
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import spread
from feedline.core.storage_interface import File
from feedline.formats.memory_limit import fits, require_room
from feedline.stores.gzipped import Gzipped
from feedline.stores.header_scan import Forward, kernel_readable
from feedline.stores.index_cache import Found, Index
from feedline.stores.local import Handle, LocalFile
from feedline.stores.place import Files
from feedline.stores.ranged import each

_BLOCK_BYTES = 256 * 1024
_GZIP_BLOCK_BYTES = 1 << 20
_ALONE_BYTES = 32 * 1024
_MOST_MARKS = 512
_LEAST_SPACING = 256 * 1024


@dataclass(frozen=True)
class Framing:
    """How a format's files divide into records.

    `scan` gives where each sound record starts and the last one ends. Its note `damage` says
    why the rest of the file cannot be read, and that rest counts as one more record, a bad one.
    """

    name: str
    unit: str
    is_zipped: Callable[[File], bool]
    scan: Callable[[Forward], Found]
    compiled: bool = False
    """Whether a long scan runs without the GIL, so that files are best scanned side by side."""

    def index(self, file: File) -> Index:
        def scan() -> Found:
            zipped = self.is_zipped(file)
            try:
                limits, notes = self.scan(Forward(file, zipped))
            except BadSampleError as error:
                raise DataError(
                    f"{file.path}: {error.cause}. Write it again, or leave it out."
                ) from None
            if notes["damage"]:
                limits = np.append(limits, limits[-1])
            totals = {"zipped": zipped, "count": len(limits) - 1, "bytes": int(limits[-1])}
            return limits, notes | totals

        return Index(file, self.name, scan)


class RecordParser(Protocol):
    @property
    def schema(self) -> Schema: ...

    def sample(self, record: bytes) -> Sample: ...


@dataclass(frozen=True)
class Fetched:
    """The records `indices`, which fill `buffer` in some order. Those in `bad` have no bytes."""

    indices: Indices
    buffer: NDArray[np.uint8]
    starts: Indices
    sizes: Indices
    bad: dict[int, BadSampleError]
    locate: Callable[[int], tuple[str, str]]
    """From a record's index to its file and position."""

    def record(self, row: int) -> bytes:
        if row in self.bad:
            raise self.bad[row]
        start = self.starts[row]
        return self.buffer[start : start + self.sizes[row]].tobytes()

    def placed(self, cause: str, row: int) -> BadSampleError:
        return BadSampleError(cause, *self.locate(int(self.indices[row])))

    def parsed(self, parser: RecordParser, rows: Sequence[int] | None = None) -> Rows:
        """These rows, or all, parsed one record at a time."""
        rows = range(len(self.indices)) if rows is None else rows

        def samples() -> Iterator[Sample | BadSampleError]:
            for row in rows:
                try:
                    yield parser.sample(self.record(row))
                except BadSampleError as error:
                    yield self.placed(error.cause, row)

        return collate(parser.schema, samples(), len(rows))

    def completed(self, columns: dict[str, Any], odd: Any, parser: RecordParser) -> Rows:
        """The `columns` of a fast path, with the rows that it marked as `odd` parsed instead."""
        count = len(odd)
        if not odd.any():
            return Rows(columns, count)
        rest = self.parsed(parser, np.flatnonzero(odd).tolist())
        order = np.where(odd, count - 1 + np.cumsum(odd), np.arange(count))
        return rest if odd.all() else Rows.join([Rows(columns, count), rest]).take(order)


def locate_in_stream(name: str, number: int) -> tuple[str, str]:
    return name, f"record {number}"


class _Shard:
    def __init__(self, file: File, index: Index, spacing: int) -> None:
        self.file = file
        self.index = index
        self.gzipped = Gzipped(file, spacing) if index.notes["zipped"] else None
        self.local = kernel_readable(file, index.notes["zipped"])
        self.handle = Lazy(functools.partial(_open, file), handle=True)

    def read_into(self, offsets: Indices, sizes: Indices, out: NDArray[np.uint8]) -> None:
        if self.gzipped is None:
            self.file.gather(0, self.file.size, offsets, sizes, out[:, None])
            return
        runs = run_starts(offsets, sizes)
        limits = itertools.pairwise([*edges(sizes)[runs].tolist(), len(out)])
        for offset, (start, stop) in sorted(zip(offsets[runs].tolist(), limits, strict=True)):
            out.data[start:stop] = self.read(offset, stop - start)

    def read(self, offset: int, size: int) -> bytes:
        try:
            if self.gzipped is not None:
                data = self.gzipped.read_up_to(offset, size)
            elif (handle := self.handle.get()) is not None:
                data = os.pread(handle.fileno(), size, offset)
            else:
                data = self.file.read(offset, size)
        except OSError as error:
            raise StorageError(f"{self.file.path} cannot be read: {explain(error)}.") from error
        if len(data) < size:
            raise StorageError(f"{self.file.path} has changed since it was opened. Open it again.")
        return data


def _open(file: File) -> Any:
    native = file.native()
    return Handle(native) if isinstance(native, str) else None


class Records:
    """The records of several files, numbered through. Each file is scanned once for its index."""

    def __init__(self, files: Files, framing: Framing) -> None:
        self.files = files
        self._unit = framing.unit
        opened, indexes = zip(
            *files.open_each(lambda f: (f, framing.index(f)), slow=framing.compiled), strict=True
        )
        self.notes = [index.notes for index in indexes]
        self.nbytes: int = sum(notes["bytes"] for notes in self.notes)
        self.zipped = any(notes["zipped"] for notes in self.notes)
        spacing = max(_LEAST_SPACING, self.nbytes // _MOST_MARKS)
        self._shards = [_Shard(*pair, spacing) for pair in zip(opened, indexes, strict=True)]
        self.local = all(shard.local for shard in self._shards)
        self._firsts = edges([notes["count"] for notes in self.notes])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def _owners(self, indices: Indices) -> list[tuple[int, Any]]:
        """The files that hold these records: each one's number, and its rows of `indices`."""
        if not len(indices):
            return []
        ends = np.array([indices.min(), indices.max()])
        low, high = (np.searchsorted(self._firsts, ends, "right") - 1).tolist()
        if low == high:
            return [(low, slice(None))]
        owners = np.searchsorted(self._firsts, indices, "right") - 1
        return [(owner, np.flatnonzero(owners == owner)) for owner in np.unique(owners).tolist()]

    def _spans(self, owner: int, indices: Indices) -> tuple[Indices, Indices]:
        """The offsets and sizes of records that all lie in this file."""
        limits, own = self._shards[owner].index.table, indices - self._firsts[owner]
        offsets = limits[own]
        return offsets, limits[own + 1] - offsets

    def by_local_file(self, indices: Indices) -> Iterator[tuple[LocalFile, Indices]]:
        """For each file, its records' offsets, sizes and rows. All files must be `local`."""
        for owner, rows in self._owners(indices):
            file = self._shards[owner].local
            assert file is not None
            places = np.arange(len(indices)) if isinstance(rows, slice) else rows
            yield file, np.array([*self._spans(owner, indices[rows]), places])

    def fetch(self, indices: Indices) -> Fetched:
        """Read records into one buffer."""
        offsets, sizes, starts = np.empty((3, len(indices)), np.int64)
        owners = self._owners(indices)
        for owner, rows in owners:
            offsets[rows], sizes[rows] = self._spans(owner, indices[rows])
        bad = {row: self._damage(int(indices[row])) for row in np.flatnonzero(sizes == 0).tolist()}
        if not fits(total := int(sizes.sum())):
            require_room(total, ", ".join(self.locate(int(indices[sizes.argmax()]))))
        buffer, filled = empty([total], np.dtype(np.uint8)), 0
        reads = []
        for owner, rows in owners:
            places = edges(sizes[rows]) + filled
            starts[rows], filled = places[:-1], places[-1]
            if filled > places[0]:
                out = buffer[places[0] : filled]
                reads.append((self._shards[owner], offsets[rows], sizes[rows], out))
        each(lambda read: _Shard.read_into(*read), reads, self.files.store.remote)
        return Fetched(indices, buffer, starts, sizes, bad, self.locate)

    def _find(self, index: int) -> tuple[_Shard, int]:
        owner = bisect.bisect_right(self._firsts.data, index) - 1
        return self._shards[owner], index - self._firsts.item(owner)

    def read(self, index: int) -> bytes:
        """One record, through an open handle."""
        shard, number = self._find(index)
        start, stop = shard.index.table[number : number + 2].tolist()
        if start == stop:
            raise self._damage(index)
        if not fits(stop - start):
            require_room(stop - start, ", ".join(self.locate(index)))
        return shard.read(start, stop - start)

    def _damage(self, index: int) -> BadSampleError:
        return BadSampleError(self._find(index)[0].index.notes["damage"], *self.locate(index))

    def placed(self, error: BadSampleError, index: int) -> BadSampleError:
        return BadSampleError(error.cause, *self.locate(index))

    def locate(self, index: int) -> tuple[str, str]:
        shard, number = self._find(index)
        return shard.file.path, f"{self._unit} {number}"

    def paths(self, indices: Indices) -> Iterator[str]:
        return (self._shards[owner].file.path for owner, _ in self._owners(indices))

    def probes(self, most_bytes: int, most_records: int) -> Iterator[Indices]:
        """Runs of records to learn a schema from: all records if they are few."""
        count = min(most_records, max(16, most_bytes * len(self) // max(1, self.nbytes)))
        if count >= len(self):
            yield np.arange(len(self))
        elif self.zipped:  # Only a file's start is cheap to reach.
            owners = spread(len(self._shards), 16)
            for first, stop in (self._firsts[owner : owner + 2] for owner in owners):
                yield np.arange(first, min(stop, first + count // len(owners)))
        else:
            run = count // 16
            for first in spread(len(self) - run + 1, 16):
                yield np.arange(first, first + run)

    def close(self) -> None:
        for shard in self._shards:
            shard.file.close()
            shard.handle.drop()
            if shard.gzipped is not None:
                shard.gzipped.close()


def blocks_of(side_by_side: Sequence[Records]) -> Blocks:
    """Blocks of a power of two of records, so that common batches end where a block ends."""
    count = len(side_by_side[0])
    size = max(1, sum(records.nbytes for records in side_by_side) // max(1, count))
    if any(records.zipped for records in side_by_side):
        return Blocks(count, 1 << max(2, _GZIP_BLOCK_BYTES // size).bit_length() - 1)
    return Blocks(
        count, 1 if size >= _ALONE_BYTES else 1 << (_BLOCK_BYTES // size).bit_length() - 1
    )

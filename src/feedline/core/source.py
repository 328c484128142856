"""What a source of samples offers: the contract between formats and all that reads them."""

from __future__ import annotations

import bisect
import contextlib
import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from feedline.core.block_layout import Blocks, Read
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, listing
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema

READ_BYTES = 2 << 20
"""Small blocks are read together, up to about this much."""
LABELS = ("label", "labels")
"""The columns whose numbers a source's `classes` name."""
Names = tuple[str, ...]


@dataclass(frozen=True)
class Hints:
    """How a source is best read. No hint changes a batch."""

    remote: bool = False
    """Fetching mostly waits for a network."""
    holds_gil: bool = False
    """Reading is mostly Python code, which worker processes should run themselves."""
    user_code: bool = False
    """Reading runs the user's code, which may not be thread-safe or give the same values twice."""
    read_scale: int = 1
    """How many times `READ_BYTES` a read from a local store should be."""
    cached_blocks: int = 4
    """How many decoded blocks to keep for access by index."""
    extra_readers: int = 0
    """Threads beyond one for each core, where each spends part of its time queueing for the GIL."""

    @classmethod
    def merged(cls, parts: Iterable[Hints]) -> Hints:
        """Each hint is the largest that any part gives."""
        return cls(*map(max, zip(*map(astuple, set(parts)), strict=True)))


@dataclass(frozen=True)
class Meaning:
    """What a file says that a column's numbers or axes stand for. Joined parts must `agree`."""

    column: str
    said: Any
    shown: str
    trouble: str
    """What would come of a difference, and the cure. It also tells the kinds of meaning apart."""
    agree: Callable[[Any, Any], bool] = operator.eq
    classes: Names | None = None
    """The name for each number, if the column is a label."""

    @classmethod
    def of_classes(cls, column: str, found: list[Names], own: Names | None) -> Meaning:
        """`found` are the names in the column, and in the lists and fields within it."""
        shown = "the classes " + " and ".join(map(listing, found))
        cure = "Leave it out with columns=, or renumber it."
        trouble = f"the same number means different things. {cure}"
        return cls(column, found, shown, trouble, classes=own)


@dataclass
class Times:
    """Seconds spent in each stage, summed over workers."""

    fetch: float = 0.0
    decode: float = 0.0
    transform: float = 0.0

    @contextlib.contextmanager
    def fetching(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.fetch += time.perf_counter() - started

    def add(self, other: Times) -> None:
        self.fetch += other.fetch
        self.decode += other.decode
        self.transform += other.transform


class BaseSource(ABC):
    """What a `Source` and a `StreamingSource` share. It knows nothing of order or threads.

    A source is thread-safe, gives the same values for the same request, can be pickled,
    and works in a forked child. Damage raises BadSampleError or is named in `Rows.bad`; a
    failure of the storage raises StorageError.
    """

    schema: Schema
    sample_bytes: int
    """About how much memory a sample takes as `decode` returns it. It sizes shuffle windows,
    and so it must not depend on the machine or on where the data lies."""
    hints: Hints = Hints()
    classes: tuple[str, ...] | None = None
    vocabulary: Mapping[str, Sequence[str]] = MappingProxyType({})
    """For each column of codes, the text that they stand for."""
    meanings: Sequence[Meaning] = ()

    @abstractmethod
    def decode(self, fetched: Any) -> Rows:
        """All samples that were fetched, in that order, in writable memory of their own."""

    @abstractmethod
    def locate(self, index: int) -> tuple[str, str | None]:
        """The file that holds a sample, and its position there."""

    def close(self) -> None:
        """Release handles and mappings. The next read opens them again."""


class StreamingSource(BaseSource):
    """Samples that can be read from start to end without an index.

    A pipe is only this. Files whose length costs a pass are also a `Source`, whose `blocks` is a
    cached property.
    """

    @abstractmethod
    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        """Do the I/O for all samples in stored order, in parts that `decode` takes.

        Bad samples carry their own place. After a `preview`, the next pass starts at the same
        sample, in a pipe too.
        """


class Source(BaseSource):
    """Samples in blocks that can be read in any order."""

    blocks: Blocks
    plain_reader: str = "Python"
    """The library behind `read_plain`."""

    def __len__(self) -> int:
        return self.blocks.samples

    @abstractmethod
    def fetch(self, blocks: Indices) -> Any:
        """Do the I/O for these blocks, which come in any order and may repeat."""

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        """Fetch and decode. A source that does both in one pass overrides this."""
        started = time.perf_counter()
        fetched = self.fetch(blocks)
        times.fetch += time.perf_counter() - started
        return decode(self, fetched, times)

    @abstractmethod
    def read_plain(self, index: int) -> Sample:
        """One sample through the format's own library: the oracle, and the rivals' reader."""

    def read_plain_block(self, block: int) -> Rows:
        """A whole block through the format's own library, as a rival would read it."""
        members = self.blocks.members(np.array([block])).tolist()
        return collate(self.schema, map(self.read_plain, members), len(members))

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that other data is unlikely to share, and that a move or a copy keeps."""

    def paths(self, blocks: Indices) -> Iterator[str]:
        """The files that reading these blocks touches. A file may come more than once."""
        return iter(())

    def first_of_each_file(self) -> Indices:
        """The index at which each file's samples start."""
        firsts, at = [], 0
        while at < len(self):
            firsts.append(at)
            file, step = self.locate(at)[0], 1
            while at + step < len(self) and self.locate(at + step)[0] == file:
                step *= 2
            span = range(at + step // 2, min(len(self), at + step))
            at = span.start + bisect.bisect(span, False, key=lambda n: self.locate(n)[0] != file)
        return np.array(firsts, np.int64)


def decode(source: BaseSource, fetched: Any, times: Times) -> Rows:
    started = time.perf_counter()
    rows = source.decode(fetched)
    times.decode += time.perf_counter() - started
    return rows


def read(source: Source, request: Read, times: Times | None = None) -> Rows:
    """The requested rows. Damage spoils only the samples of the block that holds it."""
    if not len(request.blocks):
        return Rows.filler(source.schema, 0)
    rows = _read_around_damage(source, request.blocks, times or Times())
    if (keep := request.keep) is None:
        return rows
    if not isinstance(keep, slice) and any(c.kind == "nested" for c in source.schema.values()):
        repeats = len(np.unique(keep)) < request.size
        return rows.take(keep).detached() if repeats else rows.take(keep)
    return rows.take(keep)


def read_whole_blocks(source: Source, first: int, stop: int) -> Rows:
    return _read_around_damage(source, np.arange(first, min(stop, source.blocks.count)), Times())


def block_runs(source: Source, nbytes: int = READ_BYTES) -> list[tuple[int, int]]:
    """All blocks in stored order, as the first and the stop of runs of about `nbytes`."""
    step = max(1, nbytes // max(1, source.sample_bytes * source.blocks.largest))
    return [(first, first + step) for first in range(0, source.blocks.count, step)]


def read_all(source: Source, nbytes: int = READ_BYTES) -> Rows:
    """In parts, so that the stored bytes are not all held as well."""
    parts = [read_whole_blocks(source, *run) for run in block_runs(source, nbytes)]
    return Rows.join(parts) if parts else Rows.filler(source.schema, 0)


def _read_around_damage(source: Source, blocks: Indices, times: Times) -> Rows:
    try:
        return source.read_blocks(blocks, times)
    except BadSampleError as error:
        if len(blocks) == 1:
            size = int(source.blocks.sizes(blocks)[0])
            return Rows.failed(source.schema, size, error.with_traceback(None))
    halves = np.array_split(blocks, 2)
    return Rows.join([_read_around_damage(source, half, times) for half in halves])


def spread(count: int, most: int) -> list[int]:
    """Up to `most` positions, evenly from the first to the last of `count`."""
    if count <= most:
        return list(range(count))
    return [step * (count - 1) // max(1, most - 1) for step in range(most)]

"""The contract between formats and everything that reads them."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from feedline.core.blocks import Blocks, Read
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, NoLengthError
from feedline.core.ragged import Indices
from feedline.core.rows import Rows, Sample
from feedline.core.schema import Schema

T = TypeVar("T")
R = TypeVar("R")

READ_BYTES = 2 << 20
"""Small blocks are read together, up to about this much."""


class Source(ABC):
    """Samples in storage. A source knows its schema and blocks, and nothing of order or threads.

    A source is thread-safe, gives the same values for the same request, can be pickled,
    and works in a forked child. Damage raises BadSampleError or is named in `Rows.bad`; a
    failure of the storage raises StorageError.
    """

    schema: Schema
    blocks: Blocks
    sample_bytes: int
    """About how much memory a sample takes as `decode` returns it. It sizes shuffle windows,
    and so it must not depend on the machine or on where the data lies."""
    classes: tuple[str, ...] | None = None
    vocabulary: Mapping[str, Sequence[str]] = MappingProxyType({})
    """For each column of codes, the text that they stand for."""
    plain_reader: str = "Python"
    """The library behind `read_plain`."""
    cached_blocks: int = 4
    """How many decoded blocks to keep for access by index."""
    read_scale: int = 1
    """How many times `READ_BYTES` a read from a local store should be."""
    thread_safe: bool = True
    """False for users' own code, which threads take turns at unless the user asks for workers."""
    holds_gil: bool = False
    """Whether reading is mostly Python code, which worker processes should run themselves."""
    remote: bool = False
    """Whether fetching mostly waits for a network."""
    details: Mapping[str, str] = MappingProxyType({})
    """What was detected in the files, for `feedline inspect`."""
    annotations: Rows | None = None
    """All samples without their images, where the source holds them in memory anyway."""
    indexed: bool = True
    """False if `blocks` costs a pass over the data, and is a cached property. Such a source has
    `pieces`, which serves a plain epoch on one rank."""
    pipe: bool = False
    """Whether there are only `pieces`, so that `blocks` raises NoLengthError."""

    def __len__(self) -> int:
        return self.blocks.samples

    @abstractmethod
    def fetch(self, blocks: Indices) -> Any:
        """Do the I/O for these blocks, which come in any order and may repeat.

        Reading a local file may be left to `decode`, which then calls `note_reading`.
        """

    def pieces(self, preview: bool = False) -> Generator[Any, None, None]:
        """Do the I/O for all samples in stored order, in parts that `decode` takes.

        Without `indexed`, this touches no `blocks`, and bad samples carry their own place. After
        a `preview`, the next pass starts at the same sample, in a pipe too.
        """
        step = max(1, READ_BYTES // max(1, self.sample_bytes * self.blocks.largest))
        for first in range(0, self.blocks.count, step):
            yield self.fetch(np.arange(first, min(self.blocks.count, first + step)))

    @abstractmethod
    def decode(self, fetched: Any) -> Rows:
        """All samples of the fetched blocks, in that order, in writable memory of their own."""

    @abstractmethod
    def read_plain(self, index: int) -> Sample:
        """One sample through the format's own library: the oracle, and the rivals' reader."""

    def read_plain_block(self, block: int) -> Rows:
        """A whole block through the format's own library, as a rival would read it."""
        members = self.blocks.members(np.array([block])).tolist()
        return collate(self.schema, map(self.read_plain, members), len(members))

    @abstractmethod
    def locate(self, index: int) -> tuple[str, str | None]:
        """The file that holds a sample, and its position there."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that other data is unlikely to share, and that a move or a copy keeps."""

    def paths(self, blocks: Indices) -> Iterator[str]:
        """The files that reading these blocks touches. A file may come more than once."""
        return iter(())

    def doubts(self) -> Iterator[str]:
        """What is legal in the format and may still be damage. This may take long."""
        return iter(())

    def close(self) -> None:
        """Release handles and mappings. The next read opens them again."""


class Piped(Source):
    """The base for a format's source on pipes, which writes only `pieces` and `decode`."""

    indexed = False
    pipe = True

    def __init__(self, name: str) -> None:
        self.name = name

    def _refusal(self) -> NoLengthError:
        return NoLengthError(
            f"{self.name} is a pipe, which has no length, no access by index and no resume. "
            "Loop over a Loader, or save the data as a file."
        )

    @property
    def blocks(self) -> Blocks:  # type: ignore[override]
        raise self._refusal()

    @abstractmethod
    def pieces(self, preview: bool = False) -> Generator[Any, None, None]: ...

    def fetch(self, blocks: Indices) -> Any:
        raise self._refusal()

    def read_plain(self, index: int) -> Sample:
        raise self._refusal()

    def fingerprint(self) -> str:
        raise self._refusal()

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.name, None


@dataclass
class Times:
    """Seconds spent in each stage, summed over workers."""

    fetch: float = 0.0
    decode: float = 0.0
    transform: float = 0.0

    def add(self, other: Times) -> None:
        self.fetch += other.fetch
        self.decode += other.decode
        self.transform += other.transform


class _Reading(threading.local):
    seconds = 0.0


_reading = _Reading()


def note_reading(seconds: float) -> None:
    """So much of this thread's `decode` went into I/O, and counts as fetching."""
    _reading.seconds += seconds


def read_late(read: Callable[[T], R], item: T) -> R:
    """I/O that `fetch` left to `decode`."""
    started = time.perf_counter()
    try:
        return read(item)
    finally:
        note_reading(time.perf_counter() - started)


def decode(source: Source, fetched: Any, times: Times) -> Rows:
    before, started = _reading.seconds, time.perf_counter()
    rows = source.decode(fetched)
    reading = _reading.seconds - before
    times.fetch += reading
    times.decode += max(0.0, time.perf_counter() - started - reading)
    return rows


def read(source: Source, request: Read, times: Times | None = None) -> Rows:
    """Fetch and decode. Damage spoils only the samples of the block that holds it."""
    if not len(request.blocks):
        return Rows.filler(source.schema, 0)
    rows = _read_blocks(source, request.blocks, times or Times())
    return rows if request.keep is None else rows.take(request.keep)


def _read_blocks(source: Source, blocks: Indices, times: Times) -> Rows:
    try:
        started = time.perf_counter()
        fetched = source.fetch(blocks)
        times.fetch += time.perf_counter() - started
        return decode(source, fetched, times)
    except BadSampleError as error:
        if len(blocks) == 1:
            size = int(source.blocks.sizes(blocks)[0])
            return Rows.failed(source.schema, size, error.with_traceback(None))
    return Rows.join([_read_blocks(source, half, times) for half in np.array_split(blocks, 2)])


def spread(count: int, most: int) -> list[int]:
    """Up to `most` positions, evenly from the first to the last of `count`."""
    if count <= most:
        return list(range(count))
    return [step * (count - 1) // max(1, most - 1) for step in range(most)]

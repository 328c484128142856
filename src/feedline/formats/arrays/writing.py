"""How the writers of array formats chunk their columns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import IO, Any

from feedline.core.arguments import integer
from feedline.core.rows_by_column import Rows
from feedline.formats.arrays.source import stays_in_memory
from feedline.formats.base import Output

_CHUNK_BYTES = 256 * 1024
_SAMPLE_ALONE_BYTES = 64 * 1024


def chunk_rows(output: Output, given: int | None) -> dict[str, int]:
    """Large samples get a chunk each, so that they can be shuffled freely."""
    fixed = {n: c.nbytes for n, c in output.schema.items() if c.form == "dense"}
    rest = (output.sample_bytes - sum(fixed.values())) // max(1, len(output.schema) - len(fixed))
    sizes = {name: max(1, fixed.get(name, rest)) for name in output.schema}

    def fitting(size: int) -> int:
        return 1 if size >= _SAMPLE_ALONE_BYTES else 1 << int(math.log2(_CHUNK_BYTES // size))

    rows = fitting(max(sizes.values())) if given is None else integer("chunk_rows", given, 1)
    light = stays_in_memory(sizes, output.samples)
    limit = max(1, output.samples)
    return {
        name: min(limit, fitting(size) if name in light else rows) for name, size in sizes.items()
    }


def placed(output: Output) -> Iterator[tuple[slice, Rows]]:
    """Each chunk of the output, with the rows of the whole that it fills."""
    start = 0
    for rows in output.chunks:
        yield slice(start, start + rows.size), rows
        start += rows.size


class GuardedFile:
    """A file that keeps a failed write to itself, for libraries that cannot recover from one.

    `check` raises the first failure.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self._failure is None:
                rest = rest[self._stream.write(rest) :]
        except OSError as error:
            self._failure = error
        return size

    def truncate(self, size: int) -> int:
        try:
            self._stream.truncate(size)
        except OSError as error:
            self._failure = self._failure or error
        return size

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

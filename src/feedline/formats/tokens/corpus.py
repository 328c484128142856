"""Files of token ids as one run of tokens, which the flat and the Megatron source share."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import PositionError
from feedline.core.memory_pool import empty
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, copy_runs, edges, ranges
from feedline.core.source import Source
from feedline.core.storage_interface import File
from feedline.stores.local import LocalFile
from feedline.stores.mapped_file import MappedFile
from feedline.stores.place import Files
from feedline.stores.ranged import each

_LONG_RUN_BYTES = 64 << 10
"""From here on, a system call for each run costs less than the page faults of a mapping."""


class TokenFile:
    """`count` ids from byte `start` to the end of a file."""

    def __init__(self, file: File, dtype: np.dtype[Any], start: int = 0) -> None:
        self.file, self.dtype, self.start = file, dtype, start
        self.count = (file.size - start) // dtype.itemsize
        self._mapping = Lazy(functools.partial(MappedFile, file), handle=True)

    def runs(self, starts: Indices, counts: Indices) -> NDArray[Any]:
        """The `counts` ids from each of `starts` on, joined. They must lie inside the file."""
        places = edges(counts)
        out = empty([int(places[-1])], self.dtype)
        if not len(out):
            return out
        if type(self.file) is LocalFile and out.nbytes < _LONG_RUN_BYTES * len(counts):
            mapping = self._mapping.get()
            tokens = mapping.bytes[self.start :].view(self.dtype)
            mapping.copy(copy_runs, out, places[:-1], tokens, starts, counts)
        else:
            rows = out.view(np.uint8).reshape(len(out), -1)
            self.file.gather(self.start, self.count, starts[counts > 0], counts[counts > 0], rows)
        return out

    def plain(self, start: int, count: int) -> NDArray[Any]:
        size = self.dtype.itemsize
        return np.frombuffer(self.file.read(self.start + start * size, count * size), self.dtype)

    def close(self) -> None:
        self._mapping.drop()
        self.file.close()


class Corpus(Source):
    """`token_count` tokens, numbered through all files. File n starts at sample `firsts[n]`."""

    plain_reader = "numpy"
    unit: str
    """What messages call a sample."""

    def __init__(
        self, files: Files, parts: Sequence[TokenFile], samples: Sequence[int], dtype: np.dtype[Any]
    ) -> None:
        self._files, self._parts, self._dtype = files, parts, dtype
        self._firsts, self._first_tokens = edges(samples), edges([part.count for part in parts])
        self.token_count = int(self._first_tokens[-1])

    @abstractmethod
    def lengths(self) -> Any:
        """Each sequence's count of tokens."""

    def token_runs(self, column: str, starts: Indices, counts: Indices) -> NDArray[Any]:
        """The `counts` tokens from each of `starts` on, joined. A run may span files."""
        if not len(starts):
            return np.empty(0, self._dtype)
        starts, counts = np.asarray(starts, np.int64), np.asarray(counts, np.int64)
        if min(starts.min(), counts.min()) < 0 or (starts + counts).max() > self.token_count:
            raise PositionError(
                f"{self._files.path(0)}: a run lies outside the {self.token_count:,} tokens. "
                "Check the files with `feedline inspect --check`."
            )
        if len(self._parts) == 1:
            return self._parts[0].runs(starts, counts).astype(self._dtype, copy=False)
        numbers, starts, counts = self._cut_at_files(starts, counts)
        places = edges(counts)
        out = empty([int(places[-1])], self._dtype)

        def fill(number: int) -> None:
            own = np.flatnonzero(numbers == number)
            found = self._parts[number].runs(starts[own], counts[own]).astype(out.dtype, copy=False)
            copy_runs(out, places[own], found, edges(counts[own])[:-1], counts[own])

        each(fill, np.unique(numbers).tolist(), self._files.store.remote)
        return out

    def _cut_at_files(self, starts: Indices, counts: Indices) -> tuple[Indices, Indices, Indices]:
        """Runs that each lie in one file: its number, the start in it, and the count."""
        limits = self._first_tokens
        starts, stops = starts[counts > 0], (starts + counts)[counts > 0]
        firsts = limits.searchsorted(starts, "right") - 1
        spanned = limits.searchsorted(stops) - firsts
        numbers = ranges(firsts, spanned)
        starts = np.maximum(starts.repeat(spanned), limits[numbers])
        stops = np.minimum(stops.repeat(spanned), limits[numbers + 1])
        return numbers, starts - limits[numbers], stops - starts

    def _files_of(self, indices: Indices) -> Indices:
        return self._firsts.searchsorted(indices, "right") - 1

    def _find(self, index: int) -> tuple[int, int]:
        """A sample's file, and its number there."""
        number = int(self._files_of(np.array([index]))[0])
        return number, index - int(self._firsts[number])

    def locate(self, index: int) -> tuple[str, str | None]:
        number, own = self._find(index)
        return self._parts[number].file.path, f"{self.unit} {own}"

    def fingerprint(self) -> str:
        return f"{self._files.fingerprint()} {len(self)} {self._dtype}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return (self._parts[n].file.path for n in np.unique(self._files_of(blocks)).tolist())

    def first_of_each_file(self) -> Indices:
        return np.unique(self._firsts)[:-1]

    def close(self) -> None:
        for part in self._parts:
            part.close()

"""Finding and opening a workload's files."""

from __future__ import annotations

import itertools
import posixpath
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from feedline.compat.dlio.workload import Phase, Workload
from feedline.core.block_layout import Blocks
from feedline.core.errors import DataError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows import Rows, Sample
from feedline.core.source import Times
from feedline.formats.base import Request
from feedline.formats.parquet import PARQUET_SUFFIXES
from feedline.formats.parquet.read import ParquetSource
from feedline.order.permutation import shuffled
from feedline.sources.derived import Derived
from feedline.stores.file_names import Names
from feedline.stores.place import Files, Place, store_for

_GENERATE = "Check the path, or make the files with ++workload.workflow.generate_data=True."


@dataclass(frozen=True)
class _Chosen(Place):
    """Files that are listed already. As roots, each would cost a request."""

    chosen: Files

    @cached_property
    def files(self) -> Files:
        return self.chosen


class Metered(ParquetSource):
    """Parquet files that count the bytes of the column chunks that are fetched."""

    def __init__(self, files: Files, columns: list[str] | None) -> None:
        super().__init__(Request(_Chosen(files.store, [files.base], files.base, files), columns))
        self.hints = replace(self.hints, remote=files.store.remote)
        self.file_rows = np.diff(self._file_starts)
        self.block_files = self._groups[:, 0]
        self._fetched: deque[int] = deque()

    def fetch(self, blocks: Indices) -> Any:
        fetched = super().fetch(blocks)
        for file, group, _ in self._groups[blocks].tolist():
            table = self._tables[file]
            self._fetched.append(sum(n for _, n in table.spans(group, table.leaves(self._stored))))
        return fetched

    def take_fetched_bytes(self) -> int:
        """Since the last call."""
        return sum(self._fetched.popleft() for _ in range(len(self._fetched)))


class FilesShuffled(Derived):
    """The files in another order, each with its rows as they are stored."""

    def __init__(self, inner: Metered, key: int) -> None:
        super().__init__(inner)
        self.inner = inner
        turns = shuffled(len(inner.file_rows), key)
        self._ids = np.argsort(turns[inner.block_files], kind="stable")
        self.blocks = Blocks.of_sizes(inner.blocks.sizes(self._ids))

    def _stored_index(self, index: int) -> int:
        block = self.blocks.holding(np.array([index]))
        shift = self.inner.blocks.starts(self._ids[block]) - self.blocks.starts(block)
        return index + int(shift[0])

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        return self.inner.read_blocks(self._ids[blocks], times)

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def read_plain(self, index: int) -> Sample:
        return self.inner.read_plain(self._stored_index(index))

    def read_plain_block(self, block: int) -> Rows:
        return self.inner.read_plain_block(int(self._ids[block]))

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self.inner.paths(self._ids[blocks])

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.inner.locate(self._stored_index(index))


def files_of(workload: Workload, phase: Phase) -> Files:
    store, top = store_for(workload.storage.folder, workload.storage.options)
    folder = posixpath.join(top, phase.folder)
    if phase is workload.train and store.kind(folder) != "folder":
        folder = top
    kind = store.kind(folder)
    if kind is None:
        raise UsageError(f"{folder} does not exist. {_GENERATE}")
    place = Place(store, [folder], folder)
    if not len(place.files):
        raise DataError(f"{folder} is empty. {_GENERATE}")
    files = Request(place, None).files("Parquet", PARQUET_SUFFIXES)
    if folder == top:
        files = files.where(lambda name: not name.startswith(f"{workload.evaluation.folder}/"))
    if len(files) < (phase.files or 1) or phase.files == 0:
        wanted = f"dataset.num_files_{phase.name}"
        raise UsageError(
            f"{folder} holds {len(files):,} Parquet files, and {wanted} is {phase.files}. "
            "Correct it, or leave it out to read all files."
        )
    return Files(store, files.base, Names(itertools.islice(files.names, phase.files)))


def open_phase(workload: Workload, phase: Phase) -> Metered:
    files = files_of(workload, phase)
    source = Metered(files, workload.columns)
    for path, rows in zip(files, source.file_rows.tolist(), strict=True):
        require_rows(workload, path, rows)
    return source


def require_rows(workload: Workload, path: str, rows: int) -> None:
    if workload.samples_per_file not in (None, rows):
        raise DataError(
            f"{path} has {rows:,} rows, and num_samples_per_file says "
            f"{workload.samples_per_file:,}. Correct it, or leave it out: files may differ."
        )

"""Finding and opening a workload's files."""

from __future__ import annotations

import itertools
import posixpath
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from feedline.compat.dlio.file_types import FILE_TYPES
from feedline.compat.dlio.sources import OPENERS
from feedline.compat.dlio.workload import Phase, Workload
from feedline.core.block_layout import Blocks
from feedline.core.errors import DataError, UsageError
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source, Times
from feedline.formats.base import Request
from feedline.formats.images.format import ImageFiles
from feedline.formats.parquet.read import ParquetSource
from feedline.formats.sample_files import SampleFiles
from feedline.order.permutation import Permutation, shuffled
from feedline.sources.derived import Derived
from feedline.sources.mapped import ColumnMap, MappedSource, unmapped
from feedline.stores.file_names import Names
from feedline.stores.place import Files, Place, store_for
from feedline.stores.ranged import each

_GENERATE = "Check the path, or make the files with ++workload.workflow.generate_data=True."


class Metered(MappedSource):
    """A phase's files as a source that counts the stored bytes of each block that is read."""

    def __init__(self, inner: Source, files: Files) -> None:
        super().__init__(inner, ColumnMap(inner.schema))
        self.files = files
        self.hints = replace(self.hints, remote=files.store.remote)
        self.file_starts = _file_starts(inner, files)
        self._fetched: deque[float] = deque()

    @cached_property
    def _file_edges(self) -> tuple[Any, Any]:
        """Where each file starts, in samples and in bytes."""
        store = self.files.store
        sizes = each(lambda path: store.size(path) or 0, self.files, store.remote)
        return self.file_starts.astype(float), edges(sizes).astype(float)

    def stored_bytes(self, blocks: Indices | None = None) -> float:
        """Of these blocks, or of all. Outside Parquet, a sample has an even share of its file."""
        inner = self.inner
        if isinstance(inner, ParquetSource):
            groups = inner._groups if blocks is None else inner._groups[blocks]
            chunks = ((inner._tables[file], group) for file, group, _ in groups.tolist())
            return sum(n for t, g in chunks for _, n in t.spans(g, t.leaves(inner._stored)))
        if blocks is None:
            return float(self._file_edges[1][-1])
        starts = self.blocks.starts(blocks)
        before, after = np.interp([starts, starts + self.blocks.sizes(blocks)], *self._file_edges)
        return float((after - before).sum())

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        rows = self.inner.read_blocks(blocks, times)
        if not self.hints.remote:  # An object store's client counts for itself.
            self._fetched.append(self.stored_bytes(blocks))
        return rows

    def take_fetched_bytes(self) -> int:
        """Since the last call."""
        return round(sum(self._fetched.popleft() for _ in range(len(self._fetched))))


def _file_starts(source: Source, files: Files) -> Indices:
    """Each file's first sample, and the count of all."""
    if isinstance(source, ParquetSource):
        return np.asarray(source._file_starts)
    if isinstance(unmapped(source), SampleFiles | ImageFiles):
        return np.arange(len(files) + 1)
    firsts = source.first_of_each_file()
    if len(firsts) < len(files):
        filled = {source.locate(first)[0] for first in firsts.tolist()}
        empty = next(path for path in files if path not in filled)
        raise DataError(f"{empty} holds no sample. Remove it, or generate it again.")
    return np.append(firsts, len(source))


def in_order(files: Metered, key: int | None, by_file: bool, samples: int | None) -> Source:
    """The blocks that an epoch of `samples` samples needs, so that none is read ahead in vain.

    With a key they are shuffled: singly, or `by_file` with each file's blocks as stored.
    """
    blocks = files.blocks
    if samples is None or samples >= len(files):
        if key is None or not by_file:
            return files
        samples = len(files)
    most = min(blocks.count, samples)
    if key is None:
        ids = np.arange(most)
    elif by_file:
        owners = np.searchsorted(files.file_starts, blocks.starts(np.arange(blocks.count)), "right")
        ids = np.argsort(shuffled(len(files.files), key)[owners - 1], kind="stable")
    else:
        ids = Permutation(blocks.count, key).between(0, most)
    return _ChosenBlocks(files, ids[: np.searchsorted(edges(blocks.sizes(ids)), samples)])


class _ChosenBlocks(Derived):
    def __init__(self, inner: Source, ids: Indices) -> None:
        super().__init__(inner)
        self.inner, self._ids = inner, ids
        self.blocks = Blocks.of_sizes(inner.blocks.sizes(ids))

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

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self.inner.paths(self._ids[blocks])

    def locate(self, index: int) -> tuple[str, str | None]:
        return self.inner.locate(self._stored_index(index))


def files_of(workload: Workload, phase: Phase) -> Files:
    store, top = store_for(workload.storage.folder, workload.storage.options)
    folder = posixpath.join(top, phase.folder)
    if phase is workload.train and store.kind(folder) != "folder":
        folder = top
    if store.kind(folder) is None:
        raise UsageError(f"{folder} does not exist. {_GENERATE}")
    place = Place(store, [folder], folder)
    if not len(place.files):
        raise DataError(f"{folder} is empty. {_GENERATE}")
    suffixes = FILE_TYPES[workload.format].suffixes
    if workload.format == "parquet":  # Its files are also known by their content.
        what, files = "Parquet", Request(place, None).files("Parquet", suffixes)
    else:
        what, files = workload.format, place.files.where(lambda n: n.lower().endswith(suffixes))
    if not len(files):
        raise UsageError(f"{folder} holds no {suffixes[0]} files. Check dataset.format.")
    if folder == top:
        files = files.where(lambda name: not name.startswith(f"{workload.evaluation.folder}/"))
    if len(files) < (phase.files or 1) or phase.files == 0:
        wanted = f"dataset.num_files_{phase.name}"
        raise UsageError(
            f"{folder} holds {len(files):,} {what} files, and {wanted} is {phase.files}. "
            "Correct it, or leave it out to read all files."
        )
    return Files(store, files.base, Names(itertools.islice(files.names, phase.files)))


def open_phase(workload: Workload, phase: Phase) -> Metered:
    files = files_of(workload, phase)
    source = Metered(OPENERS[workload.format](workload, files), files)
    for path, rows in zip(files, np.diff(source.file_starts).tolist(), strict=True):
        require_rows(workload, path, rows)
    if not files.store.remote:
        source.stored_bytes(np.arange(0))  # The files' sizes are asked for before the timing.
    return source


def require_rows(workload: Workload, path: str, rows: int) -> None:
    if workload.samples_per_file not in (None, rows):
        raise DataError(
            f"{path} has {rows:,} rows, and num_samples_per_file says "
            f"{workload.samples_per_file:,}. Correct it, or leave it out: files may differ."
        )

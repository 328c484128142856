"""DLIO's two Parquet readers."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.compat.dlio.data import Metered, open_phase, require_rows
from feedline.compat.dlio.rank import batches
from feedline.compat.dlio.workload import read_workload
from feedline.core.batch import Batch
from feedline.core.errors import PositionError, UsageError
from feedline.core.rows_by_column import Rows, Sample
from feedline.stores.place import local_path, store_for


class ParquetReader:
    """Rows of Parquet files on a local or network file system. It is thread-safe.

    `config` is a workload: its YAML file, or the same as a dict. The reader keeps the
    `row_group_cache_size` row groups that it used last, over all of its files.
    `open_file_map` has what `open` returned for each file that is open now.
    """

    _remote = False
    _files: Metered | None

    def __init__(self, config: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        self._workload = read_workload(config)
        if self._workload.storage.remote != self._remote:
            other = "ParquetReader" if self._remote else "ParquetReaderS3Iterable"
            raise UsageError(
                f"{type(self).__name__} does not read {self._workload.storage.folder}. "
                f"Use {other}, or change storage_type."
            )
        if (format := self._workload.format) != "parquet":
            raise UsageError(f"dataset.format is {format}, and this reader is for parquet.")
        self.finalize()

    def open(self, filename: str | os.PathLike[str]) -> Dataset:
        """Read a file's footer. A relative name starts at `storage_root`, or else `data_folder`."""
        name = os.fspath(filename)
        if (data := self.open_file_map.get(name)) is None:
            data = self.open_file_map[name] = self._opened(name)
        return data

    def _opened(self, name: str) -> Dataset:
        """Reuse the data set from an earlier `open`, unless it is a local file that has changed."""
        workload, (version, data) = self._workload, self._known.get(name, (None, None))
        if data is not None and self._remote:  # Asking would be a request for each sample.
            return data
        url = self._find(name)
        now = None if self._remote else _version(url)
        if data is None or now != version:
            options = workload.storage.options
            data = open_data(
                url, format="parquet", columns=workload.columns, storage_options=options
            )
            require_rows(workload, url, len(data))
            self._known[name] = now, data
        return data

    def _find(self, name: str) -> str:
        storage = self._workload.storage
        if "://" in name:
            return name
        if name.startswith("/") and not self._remote:
            return "direct://" * storage.folder.startswith("direct://") + name
        urls = [posixpath.join(top, name.lstrip("/")) for top in (storage.root, storage.folder)]
        for url in urls:
            store, path = store_for(url, storage.options)
            if store.kind(path) == "file":
                return url
        raise UsageError(f"Neither {urls[0]} nor {urls[1]} exists. Check the name.")

    def get_sample(self, filename: str | os.PathLike[str], sample_index: int) -> Sample:
        """A row of that file, by column. The file is opened if need be."""
        data, index = self.open(filename), operator.index(sample_index)
        if not 0 <= index < len(data):
            raise PositionError(f"{filename} has no row {index}: it has {len(data):,} rows.")
        blocks, wanted = data._view.source.blocks, np.array([index])
        block = blocks.holding(wanted)
        rows = self._group(data, int(block[0]))
        return rows.take(wanted - blocks.starts(block)).detached().sample(0)

    def close(self, filename: str | os.PathLike[str]) -> None:
        """The footer and the row groups are kept, since DLIO closes a file after each sample."""
        self.open_file_map.pop(os.fspath(filename), None)

    def read_index(self, global_sample_idx: int, step: int = 0) -> Sample:
        """A row of the training files, counted through all of them. `step` has no effect."""
        files, index = self._training(), operator.index(global_sample_idx)
        if not 0 <= index < len(files):
            raise PositionError(f"There is no row {index}: the files have {len(files):,} rows.")
        file = int(np.searchsorted(files.file_starts, index, "right")) - 1
        return self.get_sample(files.files.path(file), index - int(files.file_starts[file]))

    def next(self) -> Iterator[Batch]:
        """The batches of the next training epoch, as one accelerator would get them."""
        workload, epoch = self._workload, next(self._epochs)
        with batches(workload, workload.train, self._training(), epoch, 0, 1) as (_, stream):
            yield from stream

    def _training(self) -> Metered:
        if self._files is None:
            self._files = open_phase(self._workload, self._workload.train)
        return self._files

    def is_index_based(self) -> bool:
        return True

    def is_iterator_based(self) -> bool:
        return True

    def finalize(self) -> None:
        """Forget all files and row groups."""
        self.open_file_map: dict[str, Dataset | None] = {}
        self._known: dict[str, tuple[Any, Dataset]] = {}
        self._files = None
        self._epochs = itertools.count(1)
        self._group = functools.lru_cache(self._workload.row_group_cache_size)(_read_group)

    def __getstate__(self) -> Any:
        return self._workload

    def __setstate__(self, state: Any) -> None:
        self._workload = state
        self.finalize()


class ParquetReaderS3Iterable(ParquetReader):
    """The same for object storage, with ranged reads through the workload's `storage_library`."""

    _remote = True


def _version(url: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(local_path(url))
    except (OSError, UsageError):  # Opening it gives the reason.
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_group(data: Dataset, block: int) -> Rows:
    batch = data.take(data._view.source.blocks.members(np.array([block])))
    return Rows(dict(batch), batch.size)

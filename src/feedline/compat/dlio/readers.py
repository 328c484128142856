"""DLIO's two Parquet readers."""

from __future__ import annotations

import functools
import operator
import os
import posixpath
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.compat.dlio.data import require_rows
from feedline.compat.dlio.workload import read_workload
from feedline.core.errors import PositionError, UsageError
from feedline.core.rows import Rows, Sample
from feedline.stores.place import store_for


class ParquetReader:
    """Rows of Parquet files on a local or network file system. It is thread-safe.

    `config` is a workload: its YAML file, or the same as a dict. The reader keeps the
    `row_group_cache_size` row groups that it used last, over all of its files.
    """

    _remote = False

    def __init__(self, config: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        self._workload = read_workload(config)
        if self._workload.storage.remote != self._remote:
            other = "ParquetReader" if self._remote else "ParquetReaderS3Iterable"
            raise UsageError(
                f"{type(self).__name__} does not read {self._workload.storage.folder}. "
                f"Use {other}, or change storage_type."
            )
        self.finalize()

    def open(self, filename: str | os.PathLike[str]) -> Dataset:
        """Read a file's footer. A relative name starts at `storage_root`, or else `data_folder`."""
        name, workload = os.fspath(filename), self._workload
        if (data := self._open.get(name)) is None:
            url = self._find(name)
            data = open_data(
                url,
                format="parquet",
                columns=workload.columns,
                storage_options=workload.storage.options,
            )
            require_rows(workload, url, len(data))
            self._open[name] = data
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
        """Forget a file. It is read anew if it is opened again."""
        self._open.pop(os.fspath(filename), None)

    def finalize(self) -> None:
        """Forget all files and row groups."""
        self._open: dict[str, Dataset] = {}
        self._group = functools.lru_cache(self._workload.row_group_cache_size)(_read_group)

    def __getstate__(self) -> Any:
        return self._workload

    def __setstate__(self, state: Any) -> None:
        self._workload = state
        self.finalize()


class ParquetReaderS3Iterable(ParquetReader):
    """The same for object storage, with ranged reads through the workload's `storage_library`."""

    _remote = True


def _read_group(data: Dataset, block: int) -> Rows:
    batch = data.take(data._view.source.blocks.members(np.array([block])))
    return Rows(dict(batch), batch.size)

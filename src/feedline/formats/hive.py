"""Columns that stand in folder names, as in `year=2024/part-0.parquet`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from feedline.core import column_ops
from feedline.core.block_layout import Blocks
from feedline.core.errors import DataError, UsageError, listing, warn
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import TEXT, Column, array_column
from feedline.core.source import Source
from feedline.formats.base import Request
from feedline.sources.mapped import ColumnMap, mapped
from feedline.sources.zip import Zipped

_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Partition:
    """`values` has one entry for each file."""

    column: Column
    values: Any


def partitions(names: Sequence[str], base: str) -> dict[str, Partition]:
    found = list(map(_keys, names))
    for name, keys in zip(names, found, strict=True):
        if keys.keys() != found[0].keys():
            raise DataError(
                f"{base}: {name} and {names[0]} lie in different kinds of partition folders. "
                "Name the files of one kind with a glob."
            )
    return {
        key: _typed([None if keys[key] == _NULL else keys[key] for keys in found])
        for key in found[0]
    }


def _keys(name: str) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in name.split("/")[:-1] if "=" in folder)
    return {unquote(key): unquote(value) for key, _, value in pairs}


def _typed(texts: Sequence[str | None]) -> Partition:
    missing = [text is None for text in texts]
    # Codes such as 007 stay text.
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts if text is not None):
        numbers = np.array([int(text or 0) for text in texts], np.int64)
        column = replace(array_column(np.int64), nullable=any(missing))
        return Partition(column, np.ma.MaskedArray(numbers, missing) if any(missing) else numbers)
    return Partition(replace(TEXT, nullable=any(missing)), column_ops.objects(texts))


def open_partitioned(request: Request, open_format: Callable[[Request], Source]) -> Source:
    """For a format that knows no partitions. They are columns if the user asks for them."""
    files, wanted = request.place.files, request.columns
    folders = {name.rpartition("/")[0] for name in files.names if "=" in name}
    keys = dict.fromkeys(key for folder in sorted(folders) for key in _keys(f"{folder}/"))
    asked = [key for key in keys if (request.partitions if wanted is None else key in wanted)]
    if not asked or request.partitions is False:
        source = open_format(request)
        lost = [repr(key) for key in keys if key not in source.schema]
        if lost and wanted is None and request.partitions is None:
            warn(
                f"{request.place.label} has folders that give a value of {listing(lost)}, which "
                "is no column. Pass partitions=True for it, or partitions=False to do without."
            )
        return source
    try:
        source = open_format(request)
    except UsageError:
        others = [name for name in wanted or () if name not in keys]
        source = open_format(replace(request, columns=others or None))
    if added := [key for key in asked if key not in source.schema]:
        source = Zipped([source, _Columns(source, files.base, added)], [files.base, "its folders"])
    return mapped(source, ColumnMap({n: source.schema[n] for n in wanted or source.schema}))


class _Columns(Source):
    """The partition columns for the samples of another source."""

    sample_bytes = 0

    def __init__(self, beside: Source, base: str, names: Sequence[str]) -> None:
        self._starts, self._base = beside.first_of_each_file(), base
        paths = [beside.locate(first)[0][len(base) :] for first in self._starts.tolist()]
        found = partitions(paths, base)
        self._values = {name: found[name].values for name in names}
        self.schema = {name: found[name].column for name in names}
        self.blocks = Blocks(len(beside))

    def fetch(self, blocks: Indices) -> Any:
        return np.searchsorted(self._starts, blocks, "right") - 1

    def decode(self, fetched: Indices) -> Rows:
        return Rows({name: values[fetched] for name, values in self._values.items()}, len(fetched))

    def read_plain(self, index: int) -> Sample:
        return self.decode(self.fetch(np.array([index]))).sample(0)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._base, None

    def fingerprint(self) -> str:
        return ascii(list(self.schema))

    def first_of_each_file(self) -> Indices:
        return self._starts

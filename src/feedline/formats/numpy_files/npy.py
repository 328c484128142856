"""`npy`: one `.npy` file for each sample, in one folder for each column."""

from __future__ import annotations

import io
import itertools
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np

from feedline.core.errors import DataError
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, choose
from feedline.formats.base import Format, Output, Request, file_name, one_shard
from feedline.formats.npy_header import parse_array
from feedline.formats.sample_files import SampleFiles, numbered_samples
from feedline.stores.file_names import Names
from feedline.stores.place import Files


class NpyFiles(SampleFiles):
    plain_reader = "numpy.load"

    def __init__(self, request: Request, *, ragged: Sequence[str] = ()) -> None:
        groups = _by_column(request.files(".npy", [".npy"]))
        self._names = choose(groups, request.columns, request.place.label)
        for name in self._names[1:]:
            _require_same_names(groups[self._names[0]], groups[name])
        chosen = [groups[name] for name in self._names]
        super().__init__(replace(request, columns=self._names), chosen, ragged)
        self._chosen = False

    def parse(self, group: int, data: bytes) -> Sample:
        return {self._names[group]: parse_array(data)}

    def load(self, group: int, native: str | BinaryIO) -> Sample:
        return {self._names[group]: np.load(native, allow_pickle=False)}


def _by_column(files: Files) -> dict[str, Files]:
    if not any("/" in name for name in files.names):
        return {"data": files}
    groups = {}
    for folder, names in itertools.groupby(files.names, lambda name: name.rpartition("/")[0]):
        if not folder or unquote(folder) in groups:
            raise DataError(
                f"{files.base} holds .npy files both in folders and beside them. "
                "Name one folder, or the files with a glob."
            )
        inside = Names(name[len(folder) + 1 :] for name in names)
        groups[unquote(folder)] = Files(files.store, posixpath.join(files.base, folder), inside)
    return groups


def _require_same_names(first: Files, other: Files) -> None:
    if first.names.digest != other.names.digest:
        ours, theirs = next(
            p for p in itertools.zip_longest(first.names, other.names) if p[0] != p[1]
        )
        raise DataError(
            f"Each folder is a column, so their files must have the same names, but {first.base} "
            f"({len(first):,} files) has {ours or 'no more'} where {other.base} ({len(other):,}) "
            f"has {theirs or 'no more'}. Add what is missing, or choose folders with columns=."
        )


def write(output: Output) -> None:
    folders = {name: output.folder / file_name(name) for name in output.schema}
    for folder in folders.values():
        folder.mkdir()
    for stem, sample in numbered_samples(output):
        for name, value in sample.items():
            # Not to a real file, where NumPy would hide why a write failed.
            (folders[name] / f"{stem}.npy").write_bytes(npy_bytes(value))


def npy_bytes(value: object) -> bytes:
    out = io.BytesIO()
    np.save(out, np.asarray(value), allow_pickle=False)
    return out.getvalue()


def holds(column: Column) -> bool:
    return column.kind in ("array", "ragged") and not column.nullable


NPY = Format("npy", NpyFiles, write, holds, shards=one_shard)

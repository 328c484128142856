"""`npz`: one `.npz` archive for each sample."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from feedline.core.errors import BadSampleError, explain
from feedline.core.rows_by_column import Sample
from feedline.core.source import Hints
from feedline.formats.base import Format, Output, Request, one_shard
from feedline.formats.memory_limit import fits
from feedline.formats.npy_header import parse_array
from feedline.formats.numpy_files.npy import holds, npy_bytes
from feedline.formats.sample_files import SampleFiles, numbered_samples

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


def column_names(members: Sequence[str]) -> dict[str, str]:
    """Each column's member. NumPy calls a lone unnamed array `arr_0`."""
    names = {member[:-4]: member for member in members if member.endswith(".npy")}
    return {"data": "arr_0.npy"} if list(names) == ["arr_0"] else names


def member_info(archive: zipfile.ZipFile, member: str) -> zipfile.ZipInfo:
    info = archive.getinfo(member)
    if info.header_offset < 0:
        raise ValueError(f"{member!r} starts before the file")
    # zipfile inflates the other methods without a bound.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member!r} is compressed in a way that NumPy does not write")
    return info


def _member(archive: zipfile.ZipFile, member: str) -> Any:
    size = member_info(archive, member).file_size
    if not fits(size):
        raise BadSampleError(f"{member!r} inflates to {size:,} bytes, more than memory holds")
    with archive.open(member) as stream:
        # Without a size, zipfile inflates all that there is before it compares.
        return parse_array(stream.read(size))


class NpzFiles(SampleFiles):
    plain_reader = "numpy.load"
    hints = Hints(holds_gil=True)

    def __init__(self, request: Request, *, ragged: Sequence[str] = ()) -> None:
        self._wanted = request.columns
        self._as_named = request.stored is not None
        super().__init__(request, [request.files(".npz", [".npz"])], ragged)

    def _members(self, archive: zipfile.ZipFile) -> dict[str, str]:
        members = archive.namelist()
        names = {m[:-4]: m for m in members} if self._as_named else column_names(members)
        if self._wanted is None or not names.keys() >= set(self._wanted):
            return names
        return {name: names[name] for name in self._wanted}

    def parse(self, group: int, data: bytes) -> Sample:
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return {n: _member(archive, m) for n, m in self._members(archive).items()}
        except ZIP_ERRORS as error:
            raise BadSampleError(f"the archive is cut off or damaged ({explain(error)})") from None

    def load(self, group: int, native: str | BinaryIO) -> Sample:
        with np.load(native, allow_pickle=False) as archive:
            return {name: archive[member] for name, member in self._members(archive.zip).items()}


def write(output: Output, *, compress: bool = True) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    for stem, sample in numbered_samples(output):
        out = io.BytesIO()
        with zipfile.ZipFile(out, "w", method) as archive:
            for name, value in sample.items():
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), npy_bytes(value), method)
        (output.folder / f"{stem}.npz").write_bytes(out.getvalue())


NPZ = Format("npz", NpzFiles, write, holds, shards=one_shard)

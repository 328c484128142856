"""pyarrow and Polars on Parquet, one row group at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from feedline.bench.consumers.base import CannotRun, Work, files_of
from feedline.bench.consumers.data_libraries import read_loops
from feedline.bench.consumers.data_libraries.base import (
    ByParts,
    printed,
    require_dtypes,
    require_simple,
    stored,
)
from feedline.core.source import spread


def _parts(work: Work) -> list[Any]:
    source, starts, sizes, _ = stored(work)
    firsts = source.first_of_each_file()
    groups: dict[tuple[int, int], Any] = {}
    for first in np.unique(firsts[np.searchsorted(firsts, starts, "right") - 1]).tolist():
        file = source.locate(first)[0]
        groups |= {(first + part[2], part[3]): part for part in read_loops.row_groups([file])}
    try:
        return [groups[block] for block in zip(starts.tolist(), sizes.tolist(), strict=True)]
    except KeyError:
        raise CannotRun("its usual code reads whole row groups, and the subset has parts") from None


class _RowGroups(ByParts):
    reads = default_for = ("parquet",)
    shuffle = "row groups, then within each"
    read: ClassVar[Callable[..., dict[str, Any]]]

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._parts, columns = _parts(work), list(work.data.schema)
        self._read = functools.partial(type(self).read, columns=columns, zeros=stored(work)[3])

    @classmethod
    def prepare(cls, work: Work) -> None:
        import pyarrow.parquet as pq

        require_simple(work)
        rival, files = cls(work), files_of(stored(work)[0])
        # Files beyond the subset need the columns too, since the printed code reads all.
        used = {part[0] for part in rival._parts}
        for file in {files[n] for n in spread(len(files), 256)} | used:
            if lacking := set(work.data.schema) - set(pq.read_schema(file).names):
                raise CannotRun(f"its usual code finds no column {min(lacking)!r} in {file}")
        require_dtypes(work, rival._read(rival._parts[0]))

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [cores, 1]

    @classmethod
    def code(cls, work: Work, target: str | None) -> list[str]:
        if target is None:
            source, _, _, zeros = stored(work)
            files = repr(files_of(source))
        else:
            files, zeros = f"sorted(map(str, pathlib.Path({target!r}).rglob('*.parquet')))", []
        return [
            "import functools" + ", pathlib" * (target is not None),
            "",
            *printed(read_loops.row_groups, cls.read, read_loops.shuffled),
            f"parts = list(row_groups({files}))",
            f"read = functools.partial({cls.read.__name__}, "
            f"columns={list(work.data.schema)!r}, zeros={zeros!r})",
            cls.loop(work),
        ]


class PyArrow(_RowGroups):
    reader = "pyarrow's read_row_group"
    read = staticmethod(read_loops.read_pyarrow)


class Polars(_RowGroups):
    imports = ("polars",)
    extra = "peers"
    reader = "Polars' scan_parquet"
    read = staticmethod(read_loops.read_polars)

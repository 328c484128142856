"""TensorStore on Zarr, one chunk of rows at a time."""

from __future__ import annotations

import functools
from pathlib import Path

from feedline.bench.consumers.base import CannotRun, Work
from feedline.bench.consumers.data_libraries import read_loops
from feedline.bench.consumers.data_libraries.base import (
    ByParts,
    printed,
    require_dtypes,
    require_simple,
    stored,
)

_DRIVERS = {"zarr.json": "zarr3", ".zarray": "zarr"}


def _folders(work: Work) -> dict[str, tuple[str, str]]:
    """Each column's driver and array, in the data's one store."""
    source = stored(work)[0]
    if len(source.first_of_each_file()) > 1:
        raise CannotRun("its usual code reads one store")
    store, found = Path(source.locate(0)[0]), {}
    for name in work.data.schema:
        places = [store / name, *[store] * (len(work.data.schema) == 1)]
        arrays = [(d, str(p)) for p in places for n, d in _DRIVERS.items() if (p / n).exists()]
        if not arrays:
            raise CannotRun(f"its usual code finds no array {name!r} in {store}")
        found[name] = arrays[0]
    return found


class TensorStore(ByParts):
    imports = ("tensorstore",)
    extra = "peers"
    reads = default_for = ("zarr",)
    reader = "TensorStore"
    shuffle = "chunks, then within each"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        _, starts, sizes, _ = stored(work)
        self._parts = list(zip(starts.tolist(), (starts + sizes).tolist(), strict=True))
        arrays = read_loops.open_zarr(_folders(work))
        self._read = functools.partial(read_loops.read_tensorstore, arrays=arrays)

    @classmethod
    def prepare(cls, work: Work) -> None:
        require_simple(work, arrays=True)
        try:
            arrays = read_loops.open_zarr(_folders(work))
        except ValueError as error:
            raise CannotRun(f"TensorStore does not open it: {str(error)[:120]}") from None
        require_dtypes(work, read_loops.read_tensorstore((0, 1), arrays))

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [4 * cores, cores]

    @classmethod
    def code(cls, work: Work, target: str | None) -> list[str]:
        if target is None:
            folders = _folders(work)
        else:
            folders = {name: ("zarr3", f"{target}/{name}") for name in work.data.schema}
        return [
            "import functools",
            "",
            *printed(read_loops.open_zarr, read_loops.read_tensorstore, read_loops.shuffled),
            f"arrays = open_zarr({folders!r})",
            "rows = max(array.chunk_layout.read_chunk.shape[0] for array in arrays.values())",
            f"total = {len(work.data)}",
            "parts = [(start, min(total, start + rows)) for start in range(0, total, rows)]",
            "read = functools.partial(read_tensorstore, arrays=arrays)",
            cls.loop(work),
        ]

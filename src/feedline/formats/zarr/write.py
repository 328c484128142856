"""Writing a Zarr v3 group with one array for each column."""

from __future__ import annotations

import warnings
from typing import Any

from feedline.core.arguments import choice
from feedline.core.schema import BYTES, TEXT, Column
from feedline.formats.arrays import writing
from feedline.formats.base import Output, file_name, is_plain_array


def write(
    output: Output, *, compression: str | None = "zstd", chunk_rows: int | None = None
) -> None:
    from zarr import codecs

    compressors: dict[str, Any] = {
        "none": None,
        "zstd": codecs.ZstdCodec(checksum=True),
        "gzip": codecs.GzipCodec(level=4),
        "blosc": codecs.BloscCodec(cname="lz4", shuffle="shuffle"),
    }
    compressor = compressors[choice("compression", compression or "none", compressors)]
    rows_of = writing.chunk_rows(output, chunk_rows)
    try:
        arrays = _create_arrays(output, rows_of, compressor)
        for span, rows in writing.placed(output):
            for name, values in rows.columns.items():
                arrays[name][span] = values
    except BaseException:
        _await_writes()
        raise


def _create_arrays(output: Output, rows_of: dict[str, int], compressor: Any) -> dict[str, Any]:
    import zarr
    from zarr.dtype import VariableLengthBytes

    root = zarr.open_group(output.folder, mode="w-")
    arrays = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # zarr calls its own type for bytes unstable.
        for name, column in output.schema.items():
            loose: Any = {TEXT: str, BYTES: VariableLengthBytes()}.get(column)
            arrays[name] = root.create_array(
                file_name(name),
                shape=(output.samples, *column.dims),
                dtype=loose or column.dtype,
                chunks=(rows_of[name], *(max(1, size) for size in column.dims)),
                compressors=compressor,
                # With every chunk on disk, one that is absent is known to be lost.
                config={"write_empty_chunks": True},
            )
    return arrays


def _await_writes() -> None:
    """zarr's other writes go on after one has failed, and would put the removed folder back."""
    import asyncio

    from zarr.core.sync import sync

    async def others() -> None:
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.gather(*tasks, return_exceptions=True)

    sync(others())


def holds(column: Column) -> bool:
    return column in (TEXT, BYTES) or (
        is_plain_array(column)
        and column.dtype.kind in "biufc"
        and column.dtype.itemsize <= 16
        and column.dtype.char != "g"
    )

"""Writing HDF5: one file, with one array for each column."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.arguments import choice
from feedline.core.errors import DataError
from feedline.core.schema import TEXT, Column
from feedline.formats.arrays import writing
from feedline.formats.base import Output, file_name, is_plain_array, is_vector


def write(output: Output, *, compression: str | None = None, chunk_rows: int | None = None) -> None:
    """Contiguous unless it is compressed or `chunk_rows` is given."""
    import h5py

    if compression is not None:
        choice("compression", compression, ("none", "gzip", "lzf"))
    compression = None if compression == "none" else compression
    rows_of = writing.chunk_rows(output, chunk_rows)
    with contextlib.ExitStack() as stack:
        # Through a Python file: after a failed write of its own, HDF5 cannot close, and may crash.
        stream = stack.enter_context((output.folder / "data.h5").open("xb+", buffering=0))
        guarded = writing.GuardedFile(stream)
        stack.callback(guarded.check)  # A failed write is the cause of any later error.
        root = stack.enter_context(h5py.File(guarded, "w", track_order=True))
        datasets = {}
        for name, column in output.schema.items():
            shape, dtype, layout = [output.samples], column.dtype, {}
            if column.form == "dense":
                shape += column.dims
                if (compression or chunk_rows) and math.prod(shape):
                    layout = {"chunks": (rows_of[name], *column.dims), "compression": compression}
            else:
                dtype = h5py.string_dtype() if column == TEXT else h5py.vlen_dtype(dtype)
            datasets[name] = root.create_dataset(file_name(name), shape, dtype, **layout)
        for span, rows in writing.placed(output):
            for name, values in rows.columns.items():
                _write_rows(name, datasets[name], span, values)
            guarded.check()


def _write_rows(name: str, dataset: Any, span: slice, values: Any) -> None:
    if isinstance(values, np.ndarray):
        if values.dtype.hasobject and any("\0" in text for text in values):
            raise DataError(
                f"Column {name!r} has text with a NUL, which HDF5 cannot hold. "
                "Choose another format."
            )
        dataset[span] = values
    else:
        # Assignment would take samples of equal length for one two-dimensional array.
        dataset.write_direct(column_ops.objects(values).astype(dataset.dtype), dest_sel=span)


def holds(column: Column) -> bool:
    if is_plain_array(column):
        fields = [column.dtype[name].base for name in column.dtype.names or ()] or [column.dtype]
        return all(field.kind in "biufcSV" for field in fields)
    return column == TEXT or is_vector(column)

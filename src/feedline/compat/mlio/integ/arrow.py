"""Data stores and records as pyarrow's files."""

from __future__ import annotations

from typing import Any

from feedline.compat.mlio.parquet import Record
from feedline.compat.mlio.stores import DataStore
from feedline.compat.mlio.streams import as_stream_errors
from feedline.stores.streams import FileStream

__all__ = ["as_arrow_file"]


def as_arrow_file(source: DataStore | Record) -> Any:
    """A store that cannot seek is read into memory."""
    import pyarrow as pa

    if not isinstance(source, DataStore):
        return pa.BufferReader(source)
    with as_stream_errors():
        stream = source._stream()
        if isinstance(stream, FileStream) and stream.compression == "none":
            return pa.PythonFile(stream.open_raw(), "r")
        with stream.open() as content:
            return pa.BufferReader(content.read())

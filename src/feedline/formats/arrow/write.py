"""Writing Arrow IPC files."""

from __future__ import annotations

from feedline.core.arguments import choice, integer
from feedline.core.rows_by_column import Rows, regroup
from feedline.core.schema import Column
from feedline.formats.base import Output
from feedline.formats.tables import arrow_columns
from feedline.formats.tables.arrow_columns import to_table

_BATCH_BYTES = 2 << 20


def holds(column: Column) -> bool:
    """Lists of any size, because here they are read without decoding."""
    return arrow_columns.holds(column, most_values=2**31 - 1)


def write(output: Output, *, compression: str | None = None, batch_rows: int | None = None) -> None:
    import pyarrow as pa

    codec = choice("compression", compression or "none", ("none", "lz4", "zstd"))
    if batch_rows is None:
        # A power of two, so that common batch sizes end where a record batch ends.
        batch_rows = 1 << (min(_BATCH_BYTES // output.sample_bytes, 1 << 16) | 1).bit_length() - 1
    size = integer("batch_rows", batch_rows, 1)
    schema = to_table(Rows.filler(output.schema, 0), output.schema).schema
    options = pa.ipc.IpcWriteOptions(compression=None if codec == "none" else codec)
    with (
        (output.folder / output.shard.named("data", ".arrow")).open("xb") as file,
        pa.ipc.new_file(file, schema, options=options) as writer,
    ):
        for rows in regroup(output.chunks, size):
            writer.write_table(to_table(rows, output.schema))

"""Writing Parquet."""

from __future__ import annotations

from feedline.core.arguments import choice, integer
from feedline.core.rows_by_column import Rows, regroup
from feedline.formats.base import Output
from feedline.formats.tables.arrow_columns import to_table

_GROUP_BYTES = 8 << 20
_CODECS = ("none", "snappy", "lz4", "zstd", "gzip")


def write(
    output: Output, *, compression: str | None = "snappy", row_group_size: int | None = None
) -> None:
    import pyarrow.parquet as pq

    codec = choice("compression", compression or "none", _CODECS)
    if row_group_size is None:
        # A power of two, so that common batch sizes end where a row group ends.
        row_group_size = (
            1 << (min(_GROUP_BYTES // output.sample_bytes, 1 << 17) | 1).bit_length() - 1
        )
    size = integer("row_group_size", row_group_size, 1)
    schema = to_table(Rows.filler(output.schema, 0), output.schema).schema
    # Dictionaries of floats and blobs save nothing, and are slow to decode.
    repetitive = [
        name for name, c in output.schema.items() if c.kind == "text" or c.dtype.kind in "iu"
    ]
    with (
        (output.folder / output.shard.named("data", ".parquet")).open("xb") as file,
        pq.ParquetWriter(file, schema, compression=codec, use_dictionary=repetitive) as writer,
    ):
        for rows in regroup(output.chunks, size):
            writer.write_table(to_table(rows, output.schema), row_group_size=size)

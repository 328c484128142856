"""A Parquet table of 29 numeric columns, as batches of 1,024 rows of NumPy arrays."""

from __future__ import annotations

from pathlib import Path

from benchmarks import data
from benchmarks.row import Batches, Peer, Row, on_all_cores


def iter_batches(path: Path, setting: str) -> Batches:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path, memory_map="mapped" in setting, pre_buffer=False)
    names = file.schema_arrow.names
    for batch in file.iter_batches(1024, use_threads="threads" in setting):
        yield {name: column.to_numpy() for name, column in zip(names, batch.columns, strict=True)}


def decode_only(path: Path) -> None:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(path)

    def read(group: int) -> None:
        file = pq.ParquetFile(path, metadata=metadata, memory_map=True, pre_buffer=False)
        file.read_row_group(group, use_threads=False)

    on_all_cores(read, range(metadata.num_row_groups))


KERNEL = ["feedline.formats.parquet.kernel"]
PYARROW = [Peer("iter_batches", iter_batches, ("threads", "serial", "serial, mapped"))]
ROWS = [
    Row(
        9,
        "Parquet, 29 columns",
        data.parquet_table,
        {"batch_size": 1024},
        PYARROW,
        decode_only,
        must_reach=4,
        goal=8,
        imports=KERNEL,
    ),
    Row(
        11,
        "Parquet, Feedline shuffled",
        data.parquet_table,
        {"batch_size": 1024, "shuffle": True},
        PYARROW,
        decode_only,
        must_reach=1.5,
        goal=3,
        imports=KERNEL,
    ),
]

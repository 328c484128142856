"""The Parquet rows' table as 160 MB of CSV, as batches of 1,024 rows of NumPy arrays."""

from __future__ import annotations

from pathlib import Path

from benchmarks import data
from benchmarks.row import Batches, Peer, Row, read_only
from feedline.bench.synthetic import cached


def table() -> Path:
    import pyarrow.csv
    import pyarrow.parquet as pq

    def write(folder: Path) -> None:
        pyarrow.csv.write_csv(pq.read_table(data.parquet_table(16)), folder / "data.csv")

    return cached("benchmark-csv-16", write) / "data.csv"


def polars_streaming(path: Path, chunk_size: int | None) -> Batches:
    """Batches are slices of each chunk's arrays, which costs less than a frame for each."""
    import polars as pl

    for frame in pl.scan_csv(path).collect_batches(chunk_size=chunk_size, engine="streaming"):
        arrays = {column.name: column.to_numpy() for column in frame.get_columns()}
        for start in range(0, len(frame), 1024):
            yield {name: values[start : start + 1024] for name, values in arrays.items()}


ROWS = [
    Row(
        12,
        "CSV, 29 columns",
        table,
        {"batch_size": 1024},
        [Peer("Polars", polars_streaming, (1024, 8192, 32_768, 131_072), ["polars"])],
        read_only,
        must_reach=0.85,
        goal=1.2,
        imports=["feedline.formats.csv.kernel"],
    )
]

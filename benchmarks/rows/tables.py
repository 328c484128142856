"""A Parquet table of 29 numeric columns, as batches of 1,024 rows of NumPy arrays."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from benchmarks import data
from benchmarks.object_store import Remote, on_s3
from benchmarks.row import Batches, Peer, Row, on_all_cores
from feedline.stores.ranged import each

SIZE = 1024
CHOSEN = ["label", "x9", "x19"]
FRAMES = (1 << 15, 1 << 17)


def in_batches(tables: Iterable[dict[str, Any]]) -> Batches:
    """Large tables cut into views, which is several times quicker than small tables are."""
    for arrays in tables:
        for start in range(0, len(arrays["label"]), SIZE):
            yield {name: array[start : start + SIZE] for name, array in arrays.items()}


def from_arrow(batches: Iterable[Any]) -> Batches:
    return in_batches(
        {name: c.to_numpy() for name, c in zip(batch.schema.names, batch.columns, strict=True)}
        for batch in batches
    )


def from_frames(frames: Iterable[Any]) -> Batches:
    return in_batches({column.name: column.to_numpy() for column in frame} for frame in frames)


def iter_batches(path: Path, setting: tuple[int, str]) -> Batches:
    import pyarrow.parquet as pq

    rows, way = setting
    file = pq.ParquetFile(path, memory_map="mapped" in way, pre_buffer=False)
    return from_arrow(file.iter_batches(rows, use_threads="threads" in way))


def small_batches(path: Path, threads: bool) -> Batches:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path, pre_buffer=False)
    names = file.schema_arrow.names
    for batch in file.iter_batches(SIZE, use_threads=threads):
        yield {name: column.to_numpy() for name, column in zip(names, batch.columns, strict=True)}


def polars_streaming(path: Path, rows: int) -> Batches:
    import polars as pl

    return from_frames(pl.scan_parquet(path).collect_batches(chunk_size=rows))


def polars_on_s3(place: Remote, requests: int | None) -> Batches:
    """With this many requests at once. Left alone, Polars goes by the number of cores."""
    import polars as pl

    if requests:
        for name in ("POLARS_CONCURRENCY_BUDGET", "POLARS_ROW_GROUP_PREFETCH_SIZE"):
            os.environ[name] = str(requests)
    options = {f"aws_{name}": value for name, value in place.options.items()}
    scan = pl.scan_parquet(place.url, storage_options=options | {"aws_allow_http": "true"})
    return from_frames(scan.select(CHOSEN).collect_batches(chunk_size=FRAMES[0]))


@functools.cache
def _arrow_client(**options: Any) -> Any:
    """It outlives the warm-up, as Feedline's does."""
    import pyarrow.fs

    return pyarrow.fs.S3FileSystem(
        access_key=options["access_key_id"],
        secret_key=options["secret_access_key"],
        region=options["region"],
        endpoint_override=options["endpoint_url"],
    )


def arrow_on_s3(place: Remote, threads: int) -> Batches:
    """As a fragment, since a whole dataset would fetch the footer twice."""
    import pyarrow as pa
    import pyarrow.dataset as ds

    pa.set_io_thread_count(threads)
    ranges = pa.CacheOptions(hole_size_limit=8 << 10, lazy=False)
    reading = ds.ParquetFragmentScanOptions(pre_buffer=True, cache_options=ranges)
    file = _arrow_client(**place.options).open_input_file(place.url.removeprefix("s3://"))
    table = ds.ParquetFileFormat().make_fragment(file)
    return from_arrow(
        table.to_batches(columns=CHOSEN, fragment_scan_options=reading, batch_readahead=64)
    )


def decode_only(path: Path) -> None:
    """With Feedline's decoder, which is faster than pyarrow's and Polars'."""
    source = fl.open(path)._view.source
    blocks = list(np.arange(source.blocks.count)[:, None])
    on_all_cores(lambda block: source.decode(source.fetch(block)), blocks)


def fetch_only(place: Remote) -> None:
    source = fl.open(place.url, columns=CHOSEN, storage_options=place.options)._view.source
    each(source.fetch, np.array_split(np.arange(source.blocks.count), 3), remote=True)


KERNEL = ["feedline.formats.parquet.kernel", "feedline.loader.kernel"]
READS = [(1 << 17, "threads"), (1 << 17, "threads, mapped"), (1 << 19, "threads, mapped")]
PYARROW = [Peer("iter_batches", iter_batches, READS)]
USUAL = Peer("iter_batches(1024)", small_batches, [True, False])
table_row = functools.partial(Row, data=data.parquet_table, ceiling=decode_only, imports=KERNEL)
ROWS = [
    table_row(
        9,
        "Parquet, 29 columns",
        loader={"batch_size": SIZE},
        peers=PYARROW,
        must_reach=4,
        goal=8,
        usual=USUAL,
        cold=data.parquet_table,
    ),
    table_row(
        10,
        "Parquet, 29 columns",
        loader={"batch_size": SIZE},
        peers=[Peer("Polars", polars_streaming, FRAMES, ["polars"])],
        must_reach=0,
        goal=1.1,
    ),
    table_row(
        11,
        "Parquet, Feedline shuffled",
        loader={"batch_size": SIZE, "shuffle": True},
        peers=PYARROW,
        must_reach=1.5,
        goal=3,
        usual=USUAL,
    ),
    Row(
        16,
        "Parquet on S3 with 20 ms a request, 3 of 29 columns",
        data.parquet_table,
        {"batch_size": SIZE},
        [
            Peer(
                "pyarrow.dataset",
                arrow_on_s3,
                (64, 192),
                ["pyarrow.dataset", "pyarrow.fs"],
            ),
            Peer("Polars", polars_on_s3, (None, 64, 192), ["polars"]),
        ],
        fetch_only,
        must_reach=1,
        goal=1.5,
        open_options={"columns": CHOSEN},
        serve=on_s3,
    ),
]

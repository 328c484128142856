"""A Parquet table of 29 numeric columns, as batches of 1,024 rows of NumPy arrays."""

from __future__ import annotations

import functools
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


def from_arrow(batches: Iterable[Any]) -> Batches:
    names = None
    for batch in batches:
        names = names or batch.schema.names
        yield {name: column.to_numpy() for name, column in zip(names, batch.columns, strict=True)}


def from_frames(frames: Iterable[Any]) -> Batches:
    """Large frames cut into views, which is several times quicker than small frames are."""
    for frame in frames:
        arrays = {column.name: column.to_numpy() for column in frame}
        for start in range(0, frame.height, SIZE):
            yield {name: array[start : start + SIZE] for name, array in arrays.items()}


def iter_batches(path: Path, setting: str) -> Batches:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path, memory_map="mapped" in setting, pre_buffer=False)
    return from_arrow(file.iter_batches(SIZE, use_threads="threads" in setting))


def polars_streaming(path: Path, rows: int) -> Batches:
    import polars as pl

    return from_frames(pl.scan_parquet(path).collect_batches(chunk_size=rows))


def polars_on_s3(place: Remote, rows: int) -> Batches:
    import polars as pl

    options = {f"aws_{name}": value for name, value in place.options.items()}
    scan = pl.scan_parquet(place.url, storage_options=options | {"aws_allow_http": "true"})
    return from_frames(scan.select(CHOSEN).collect_batches(chunk_size=rows))


def arrow_on_s3(place: Remote, setting: tuple[int, int]) -> Batches:
    """With this many I/O threads, and holes of up to this many bytes read over."""
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.fs

    pa.set_io_thread_count(setting[0])
    files = pyarrow.fs.S3FileSystem(
        access_key=place.options["access_key_id"],
        secret_key=place.options["secret_access_key"],
        region=place.options["region"],
        endpoint_override=place.options["endpoint_url"],
    )
    ranges = pa.CacheOptions(hole_size_limit=setting[1], lazy=False)
    reading = ds.ParquetFragmentScanOptions(pre_buffer=True, cache_options=ranges)
    table = ds.dataset(place.url.removeprefix("s3://"), filesystem=files, format="parquet")
    groups = table.to_batches(columns=CHOSEN, fragment_scan_options=reading, batch_readahead=64)
    for arrays in from_arrow(groups):
        for start in range(0, len(arrays["label"]), SIZE):
            yield {name: array[start : start + SIZE] for name, array in arrays.items()}


def decode_only(path: Path) -> None:
    """With Feedline's decoder, which is faster than pyarrow's and Polars'."""
    source = fl.open(path)._view.source
    blocks = list(np.arange(source.blocks.count)[:, None])
    on_all_cores(lambda block: source.decode(source.fetch(block)), blocks)


def fetch_only(place: Remote) -> None:
    source = fl.open(place.url, columns=CHOSEN, storage_options=place.options)._view.source
    each(source.fetch, np.arange(source.blocks.count)[:, None], remote=True)


KERNEL = ["feedline.formats.parquet.kernel", "feedline.loader.kernel"]
PYARROW = [Peer("iter_batches", iter_batches, ("threads", "serial", "serial, mapped"))]
FRAMES = (1 << 15, 1 << 17)
table_row = functools.partial(Row, data=data.parquet_table, ceiling=decode_only, imports=KERNEL)
ROWS = [
    table_row(
        9,
        "Parquet, 29 columns",
        loader={"batch_size": SIZE},
        peers=PYARROW,
        must_reach=4,
        goal=8,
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
                [(8, 8 << 10), (64, 8 << 10), (192, 8 << 10)],
                ["pyarrow.dataset", "pyarrow.fs"],
            ),
            Peer("Polars", polars_on_s3, FRAMES, ["polars"]),
        ],
        fetch_only,
        must_reach=1,
        goal=1.5,
        open_options={"columns": CHOSEN},
        serve=on_s3,
    ),
]

"""Tables in other libraries, as the batches that Feedline gives.

These hold NumPy arrays, with -1 for a missing integer and objects for text. A list is its values
and offsets. Each peer reads large tables and cuts them into views, and makes one `str` for each
category.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.row import Batches, Epochs, in_order

CATEGORIES = ("country", "device", "city", "lang")
FILL = {"quantity": -1, "age": -1}


def _values(name: str, column: Any) -> Any:
    import pyarrow as pa

    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if name in CATEGORIES:
        coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        words, codes = np.append(coded.dictionary.to_numpy(False), None), coded.indices
        return words.take(
            (codes.fill_null(len(words) - 1) if codes.null_count else codes).to_numpy()
        )
    if name == "tokens":
        return column.values.to_numpy(), column.offsets.to_numpy()
    if name == "embedding":
        return column.flatten().to_numpy().reshape(len(column), -1)
    return (column.fill_null(FILL[name]) if name in FILL else column).to_numpy(False)


def arrays_of(table: Any) -> dict[str, Any]:
    return {n: _values(n, c) for n, c in zip(table.schema.names, table.columns, strict=True)}


def in_batches(tables: Iterable[dict[str, Any]], size: int) -> Batches:
    for table in tables:
        values, offsets = table.pop("tokens", (None, None))
        for start in range(0, len(next(iter(table.values()))), size):
            batch = {name: array[start : start + size] for name, array in table.items()}
            if values is not None:
                limits = offsets[start : start + size + 1]
                batch["tokens"] = values[limits[0] : limits[-1]], limits - limits[0]
            yield batch


def _opener(path: Path) -> tuple[Any, Any]:
    import pyarrow.parquet as pq

    footer = pq.read_metadata(path)
    coded = [name for name in footer.schema.names if name in CATEGORIES]
    options = {"memory_map": True, "pre_buffer": False, "read_dictionary": coded}
    return footer, functools.partial(pq.ParquetFile, path, metadata=footer, **options)


def pyarrow_parquet(size: int, path: Path, threads: int) -> Batches:
    """A row group for each of our threads, or with 0, Arrow's own threads for the columns."""
    footer, opened = _opener(path)

    def read(group: int) -> dict[str, Any]:
        return arrays_of(opened().read_row_group(group, use_threads=False))

    def tables() -> Iterable[dict[str, Any]]:
        if threads:
            return in_order(read, range(footer.num_row_groups), threads)
        return map(arrays_of, opened().iter_batches(footer.row_group(0).num_rows))

    return Epochs(lambda: in_batches(tables(), size))


def pyarrow_take(size: int, path: Path, setting: tuple[int, int]) -> Batches:
    """Each epoch reads the whole table, and threads `take` so many rows at a time."""
    (threads, rows), opened = setting, _opener(path)[1]

    def epoch() -> Batches:
        table = opened().read().unify_dictionaries().combine_chunks()
        order = np.random.default_rng().permutation(len(table))
        shares = (order[first : first + rows] for first in range(0, len(order), rows))
        return in_batches(in_order(lambda own: arrays_of(table.take(own)), shares, threads), size)

    return Epochs(epoch)


def _streamed(scan: Any, size: int, rows: int, cast: bool) -> Batches:
    import polars as pl

    names = scan.collect_schema().names()
    scan = scan.with_columns(pl.col(n).fill_null(FILL[n]) for n in names if n in FILL)
    scan = scan.with_columns(
        pl.col(n).cast(pl.Categorical) for n in CATEGORIES if cast and n in names
    )
    by_arrow = [name for name in names if name in (*CATEGORIES, "tokens")]

    def arrays(frame: Any) -> dict[str, Any]:
        plain = {column.name: column.to_numpy() for column in frame if column.name not in by_arrow}
        return plain | (arrays_of(frame.select(by_arrow).to_arrow()) if by_arrow else {})

    def frames() -> Any:
        return scan.collect_batches(chunk_size=rows, engine="streaming")

    return Epochs(lambda: in_batches(map(arrays, frames()), size))


def polars_parquet(size: int, path: Path, setting: tuple[int, bool]) -> Batches:
    """With so many rows at a time, and with or without a cast to categories."""
    import polars as pl

    return _streamed(pl.scan_parquet(path), size, *setting)


def polars_csv(size: int, path: Path, rows: int) -> Batches:
    import polars as pl

    kinds = {"time": pl.Datetime("us"), "day": pl.Date} | dict.fromkeys(
        CATEGORIES[:3], pl.Categorical
    )
    return _streamed(pl.scan_csv(path, schema_overrides=kinds), size, rows, False)


def pyarrow_csv(size: int, path: Path, whole: bool) -> Batches:
    import pyarrow as pa
    from pyarrow import csv

    kinds = dict.fromkeys(CATEGORIES, pa.dictionary(pa.int32(), pa.string()))
    kinds |= {"time": pa.timestamp("us"), "day": pa.date32()}
    options = (
        csv.ReadOptions(block_size=4 << 20),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(column_types=kinds, strings_can_be_null=True, null_values=[""]),
    )

    def tables() -> Iterable[dict[str, Any]]:
        if whole:
            return map(arrays_of, csv.read_csv(path, *options).to_batches())
        return in_order(arrays_of, csv.open_csv(path, *options), 1)

    return Epochs(lambda: in_batches(tables(), size))


_CSV_TYPES = """{id: 'BIGINT', time: 'TIMESTAMP', 'user': 'BIGINT', quantity: 'BIGINT',
    age: 'BIGINT', price: 'DOUBLE', clicked: 'BOOL', country: 'TEXT', device: 'TEXT', city: 'TEXT',
    day: 'DATE', comment: 'TEXT'}"""


def duckdb(size: int, path: Path, setting: tuple[int, int]) -> Batches:
    """With so many rows at a time, and with 0 or 1 threads of ours that convert them."""
    import duckdb

    (rows, threads), query = setting, "FROM read_parquet(?)"
    if path.suffix == ".csv":
        dialect = """auto_detect=false, header=true, quote='"', escape='"'"""
        query = f"FROM read_csv(?, {dialect}, columns={_CSV_TYPES})"
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET streaming_buffer_size='64MB'")

    def tables() -> Iterable[dict[str, Any]]:
        reader = connection.execute(query, [str(path)]).to_arrow_reader(rows)
        return in_order(arrays_of, reader, threads)

    return Epochs(lambda: in_batches(tables(), size))


def polars_on_s3(size: int, columns: Sequence[str], place: Any, requests: int | None) -> Batches:
    """With this many requests at once. Left alone, Polars goes by the number of cores."""
    for name in ("POLARS_CONCURRENCY_BUDGET", "POLARS_ROW_GROUP_PREFETCH_SIZE") * bool(requests):
        os.environ[name] = str(requests)
    import polars as pl

    options = {f"aws_{name}": value for name, value in place.options.items()}
    scan = pl.scan_parquet(place.url, storage_options=options | {"aws_allow_http": "true"})
    return _streamed(scan.select(columns), size, 131_072, True)


def pyarrow_on_s3(size: int, columns: Sequence[str], place: Any, threads: int) -> Batches:
    """As a fragment, which keeps its footer from one epoch to the next, as Feedline does."""
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.fs

    pa.set_io_thread_count(threads)
    store = pyarrow.fs.S3FileSystem(
        access_key=place.options["access_key_id"],
        secret_key=place.options["secret_access_key"],
        region=place.options["region"],
        endpoint_override=place.options["endpoint_url"],
    )
    layout = ds.ParquetFileFormat(ds.ParquetReadOptions(dictionary_columns=list(CATEGORIES)))
    fragment = layout.make_fragment(store.open_input_file(place.url.removeprefix("s3://")))
    fragment.ensure_complete_metadata()
    ranges = pa.CacheOptions(hole_size_limit=8 << 10, lazy=False)
    reading = ds.ParquetFragmentScanOptions(pre_buffer=True, cache_options=ranges)
    options = {"columns": list(columns), "fragment_scan_options": reading, "batch_readahead": 64}
    return Epochs(lambda: in_batches(map(arrays_of, fragment.to_batches(**options)), size))

"""The code that these rivals run. The advice prints it, so each function stands alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any


def read_pyarrow(part: Any, columns: list[str], zeros: list[str]) -> dict[str, Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file, group, _, _ = part
    table = pq.ParquetFile(file).read_row_group(group, columns)
    filled = {name: table[name].fill_null(pa.scalar(0).cast(table[name].type)) for name in zeros}
    return {name: filled.get(name, table[name]).to_numpy() for name in columns}


def read_polars(part: Any, columns: list[str], zeros: list[str]) -> dict[str, Any]:
    import polars as pl

    file, _, start, rows = part
    frame = pl.scan_parquet(file, glob=False).slice(start, rows).select(columns)
    table = frame.with_columns(pl.col(zeros).fill_null(strategy="zero")).collect()
    return {name: table[name].to_numpy() for name in columns}


def row_groups(files: list[str]) -> Iterator[tuple[str, int, int, int]]:
    import pyarrow.parquet as pq

    for file in files:
        start, metadata = 0, pq.read_metadata(file)
        for group in range(metadata.num_row_groups):
            if rows := metadata.row_group(group).num_rows:
                yield file, group, start, rows
                start += rows


def open_zarr(folders: dict[str, tuple[str, str]]) -> dict[str, Any]:
    import tensorstore as ts

    return {
        name: ts.open({"driver": driver, "kvstore": {"driver": "file", "path": path}}).result()
        for name, (driver, path) in folders.items()
    }


def read_tensorstore(part: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    reads = {name: array[part[0] : part[1]].read() for name, array in arrays.items()}
    return {name: read.result() for name, read in reads.items()}


def shuffled(
    read: Callable[[Any], Any], parts: list[Any], size: int, workers: int, seed: int
) -> Iterator[dict[str, Any]]:
    """One epoch: the parts in random order, read ahead on threads, and shuffled within."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    rng, held, count = np.random.default_rng(seed), [], 0
    parts = [parts[number] for number in rng.permutation(len(parts))]
    with ThreadPoolExecutor(workers) as pool:
        ahead = [pool.submit(read, part) for part in parts[: 2 * workers]]
        for number in range(len(parts)):
            held.append(ahead.pop(0).result())
            if number + 2 * workers < len(parts):
                ahead.append(pool.submit(read, parts[number + 2 * workers]))
            count += len(next(iter(held[-1].values())))
            if count < size and ahead:
                continue
            order, stop = rng.permutation(count), count - count % size if ahead else count
            rows = {name: np.concatenate([h[name] for h in held])[order] for name in held[0]}
            for start in range(0, stop, size):
                yield {name: values[start : start + size] for name, values in rows.items()}
            held, count = [{name: values[stop:] for name, values in rows.items()}], count - stop


def shuffled_dataset(dataset: Any, size: int, seed: int) -> Iterator[dict[str, Any]]:
    for table in dataset.shuffle(seed, keep_in_memory=True).with_format("arrow").iter(size):
        yield {name: table[name].to_numpy() for name in table.column_names}

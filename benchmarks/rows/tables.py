"""Parquet and CSV, as batches of NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.checks import same_table
from benchmarks.data import tables
from benchmarks.object_store import on_s3
from benchmarks.row import CORES, Peer, Row, feedline
from benchmarks.rows import table_peers as peers

CHOSEN = ["age", "price", "city"]
FILLED = {"fill": peers.FILL}
GROUP = tables.EVENT_GROUP


def parquet(
    name: str,
    work: str,
    data: Callable[[], Path],
    size: int,
    group: int,
    must_reach: float,
    goal: float,
) -> Row:
    events = data in (tables.events, tables.events_like_spark)
    polars = [(group, False), (group, True)][: 1 + events]
    rivals = [
        Peer("pyarrow", partial(peers.pyarrow_parquet, size), [CORES, 0]),
        Peer("Polars", partial(peers.polars_parquet, size), polars, ["polars"]),
        Peer("DuckDB", partial(peers.duckdb, size), [(group, 0), (group, 1)]),
    ]
    loader = feedline(size, FILLED if events else None)
    return Row(name, work, data, loader, rivals, same_table, must_reach, goal)


ROWS = [
    parquet("D1", "Parquet events: nulls, times, categories", tables.events, 1024, GROUP, 1.1, 2),
    parquet("D2", "Parquet: free text", tables.documents, 250, 10_000, 1, 1.5),
    parquet("D3", "Parquet: token lists, embeddings", tables.vectors, 250, 5000, 1, 1.5),
    Row(
        "D4",
        "Parquet events, shuffled",
        tables.events,
        feedline(1024, FILLED, shuffle=True),
        [
            Peer(
                "pyarrow's take",
                partial(peers.pyarrow_take, 1024),
                [(CORES, GROUP // 4), (CORES, GROUP)],
            )
        ],
        partial(same_table, key="id"),
        must_reach=1,
        goal=2,
    ),
    parquet(
        "D5",
        "Parquet events, as Spark lays them out",
        tables.events_like_spark,
        1024,
        GROUP,
        0,
        0,
    ),
    Row(
        "E",
        "CSV: quoted text, dates, categories, nulls",
        tables.events_csv,
        feedline(1024, FILLED),
        [
            Peer("pyarrow", partial(peers.pyarrow_csv, 1024), [True, False]),
            Peer("Polars", partial(peers.polars_csv, 1024), [GROUP // 4, GROUP], ["polars"]),
            Peer("DuckDB", partial(peers.duckdb, 1024), [(GROUP // 2, 0), (GROUP // 2, 1)]),
        ],
        same_table,
        must_reach=1,
        goal=1.5,
    ),
    parquet("9", "Parquet: random floats, the best case", tables.floats, 1024, GROUP, 0, 0),
    Row(
        "16",
        "Parquet events on S3, 3 of 12 columns",
        tables.events,
        feedline(1024, {"columns": CHOSEN, "fill": -1}),
        [
            Peer("pyarrow", partial(peers.pyarrow_on_s3, 1024, CHOSEN), (64, 192), ["pyarrow.fs"]),
            Peer("Polars", partial(peers.polars_on_s3, 1024, CHOSEN), (None, 64, 192)),
        ],
        same_table,
        must_reach=1,
        goal=1.5,
        serve=on_s3,
    ),
]

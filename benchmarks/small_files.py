"""What many small files cost, on disk and on S3, from before `fl.open` in a new process."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

from benchmarks.compare import Finding
from benchmarks.data import tables
from benchmarks.object_store import on_s3
from benchmarks.row import feedline
from benchmarks.timing import TIMEOUT
from feedline.bench.measure.fresh_processes import Servers, Tell

PARQUET_FILES, CSV_FILES = 20_000, 2000


def _parquet(place: Any, tell: Tell) -> tuple[float, ...]:
    started = time.perf_counter()
    loader = feedline(1024, shuffle=True)(place)
    opened = time.perf_counter()
    next(iter(loader))
    return opened - started, time.perf_counter() - opened


def _csv(place: Any, tell: Tell) -> tuple[float, ...]:
    started = time.perf_counter()
    rows = sum(batch.size for batch in feedline(1024)(place))
    assert rows == 100 * CSV_FILES
    return (1000 * (time.perf_counter() - started) / CSV_FILES,)


_CASES = [
    (
        partial(tables.small_files, "parquet", PARQUET_FILES),
        _parquet,
        "20,000 Parquet files {} open in {:.1f} s, and give a shuffled batch {:.1f} s later",
        (5, 4.7),
    ),
    (partial(tables.small_files, "csv", CSV_FILES), _csv, "a CSV file {} takes {:.2f} ms", (1.33,)),
]


def small_files(servers: Servers, rounds: int) -> Iterator[Finding]:
    """On S3 the figures have no limit, since the server shares the cores."""
    for data, measure, words, limits in _CASES:
        for where, serve in (("on disk", nullcontext), ("on S3", on_s3)):
            with serve(data()) as place:
                task = partial(measure, place)
                runs = [servers.get().run(task, TIMEOUT) for _ in range(min(rounds, 3))]
            found = list(map(statistics.median, zip(*runs, strict=True)))
            within = all(own <= limit for own, limit in zip(found, limits, strict=True))
            text = words.format(where, *found)
            yield {"name": "files", "holds": within or serve is on_s3, "text": text}

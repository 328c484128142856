"""Synthetic tables with the types, gaps and skew of real ones."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from feedline.bench.synthetic import cached

EVENTS, EVENT_GROUP = 4_000_000, 131_072
_ODD_WORDS = {
    60: "it\u2019s",
    90: '"great"',
    150: "end.\nThen",
    300: "café",
    2000: "東京",
    2500: "🙂",
}
"""By how common they are."""


def skewed(rng: Any, count: int, choices: int) -> Any:
    """Numbers below `choices`, by Zipf's law."""
    weights = np.cumsum(1 / (np.arange(choices) + 2.7))
    quantiles = np.searchsorted(weights, np.linspace(0, weights[-1], 1 << 20, endpoint=False))
    return quantiles.astype(np.int32)[rng.integers(0, 1 << 20, count, np.int32)]


def offsets(rng: Any, count: int, median: int, longest: int, spread: float = 0.7) -> Any:
    """Of lists with log-normal lengths."""
    lengths = rng.lognormal(np.log(median), spread, count).clip(1, longest).astype(np.int32)
    return np.append(0, lengths.cumsum()).astype(np.int32)


def sentences(rng: Any, count: int, median: int) -> Any:
    """Of the words in Python's manual, with commas, quotes, line breaks and some non-ASCII."""
    from pydoc_data.topics import topics

    import pyarrow as pa
    import pyarrow.compute as pc

    counted = collections.Counter(re.findall(r"[A-Za-z]+[,.]?", " ".join(topics.values())))
    words = [word for word, _ in counted.most_common()]
    for rank, word in _ODD_WORDS.items():
        words.insert(rank, word)
    limits = offsets(rng, count, median, 40 * median)
    drawn = pa.array(words).take(skewed(rng, limits[-1], len(words)))
    return pc.binary_join(pa.ListArray.from_arrays(limits, drawn), " ")


def _with_gaps(rng: Any, values: Any, share: float) -> Any:
    import pyarrow as pa

    return pa.array(values, mask=rng.random(len(values)) < share)


def _categories(rng: Any, count: int, stem: str, choices: int, gaps: float = 0) -> Any:
    import pyarrow as pa

    names = pa.array([f"{stem} {number}" for number in range(choices)])
    return names.take(_with_gaps(rng, skewed(rng, count, choices), gaps))


def _events(rng: Any, count: int) -> dict[str, Any]:
    seconds = rng.integers(0, 20, count).cumsum().astype("m8[s]")
    return {
        "id": np.arange(count),
        "time": np.datetime64("2024-01-01", "us") + seconds,
        "user": 7919 * skewed(rng, count, 500_000).astype(np.int64),
        "quantity": _with_gaps(rng, rng.geometric(0.3, count), 0.1),
        "age": _with_gaps(rng, rng.integers(18, 90, count), 0.3),
        "price": _with_gaps(rng, rng.lognormal(3, 1, count).round(2), 0.05),
        "clicked": rng.random(count) < 0.1,
        "country": _categories(rng, count, "Country", 60),
        "device": _categories(rng, count, "Device", 5),
        "city": _categories(rng, count, "Town, county", 3000, 0.05),
    }


def _parquet(name: str, columns: Callable[[Any], Any], group: int, **options: Any) -> Path:
    def write(folder: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pa.table(columns(np.random.default_rng(0)))
        pq.write_table(table, folder / "data.parquet", group, **{"compression": "zstd"} | options)

    return cached(f"benchmark-{name}", write) / "data.parquet"


def _wide_events(rng: Any) -> dict[str, Any]:
    more = {"score": rng.random(EVENTS, np.float32), "views": skewed(rng, EVENTS, 10_000)}
    return _events(rng, EVENTS) | more


def events() -> Path:
    return _parquet("events", _wide_events, EVENT_GROUP)


def events_like_spark() -> Path:
    """With Snappy, page checksums and groups of a million rows."""
    options = {"compression": "snappy", "write_page_checksum": True}
    return _parquet("events-spark", _wide_events, 1_000_000, **options)


def documents() -> Path:
    def columns(rng: Any, count: int = 200_000) -> dict[str, Any]:
        languages, texts = _categories(rng, count, "lang", 20), sentences(rng, count, 150)
        return {"id": np.arange(count), "lang": languages, "text": texts}

    return _parquet("documents", columns, 10_000)


def vectors() -> Path:
    def columns(rng: Any, count: int = 80_000) -> dict[str, Any]:
        import pyarrow as pa

        limits = offsets(rng, count, 450, 2048, 0.5)
        values = rng.standard_normal(count * 384, np.float32) / np.float32(384**0.5)
        return {
            "id": np.arange(count),
            "tokens": pa.ListArray.from_arrays(limits, skewed(rng, limits[-1], 50_257)),
            "embedding": pa.FixedSizeListArray.from_arrays(values, 384),
        }

    return _parquet("vectors", columns, 5000)


def events_csv() -> Path:
    def write(folder: Path, count: int = 600_000) -> None:
        import polars as pl
        import pyarrow as pa
        import pyarrow.compute as pc

        rng = np.random.default_rng(0)
        columns = _events(rng, count)
        columns["day"] = np.datetime64("2020-01-01") + rng.integers(0, 1500, count)
        comments = pc.binary_join_element_wise("Re:", sentences(rng, count, 10), " ")
        columns["comment"] = comments.take(_with_gaps(rng, np.arange(count), 0.2))
        frame = pl.DataFrame(pa.table(columns))
        frame.write_csv(folder / "data.csv", datetime_format="%Y-%m-%d %H:%M:%S")

    return cached("benchmark-events-csv", write) / "data.csv"


def small_files(ending: str, count: int) -> Path:
    """The events, a hundred to a file."""

    def write(folder: Path) -> None:
        import pyarrow.csv
        import pyarrow.parquet as pq

        table, save = (
            pq.read_table(events()),
            {"parquet": pq.write_table, "csv": pyarrow.csv.write_csv},
        )
        for number in range(count):
            save[ending](table.slice(100 * number, 100), folder / f"part-{number:05}.{ending}")

    return cached(f"benchmark-small-{ending}-{count}", write)


def floats(groups: int = 64) -> Path:
    """A label and 28 float32 features, written with pyarrow's defaults."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def table(seed: int) -> Any:
        rng = np.random.default_rng(seed)
        features = {f"x{n}": rng.standard_normal(32_768, np.float32) for n in range(28)}
        return pa.table({"label": rng.integers(0, 2, 32_768)} | features)

    def write(folder: Path) -> None:
        with pq.ParquetWriter(folder / "data.parquet", table(0).schema) as writer:
            for group in range(groups):
                writer.write_table(table(group))

    return cached(f"benchmark-parquet-{groups}", write) / "data.parquet"


def floats_csv() -> Path:
    import pyarrow.csv
    import pyarrow.parquet as pq

    def write(folder: Path) -> None:
        pyarrow.csv.write_csv(pq.read_table(floats(16)), folder / "data.csv")

    return cached("benchmark-csv-16", write) / "data.csv"

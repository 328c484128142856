"""JSON Lines, and windows of a flat file of tokens."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checks import same_samples, same_table
from benchmarks.data.tables import sentences, skewed
from benchmarks.row import (
    CORES,
    Batches,
    Epochs,
    Peer,
    Row,
    feedline,
    in_order,
    random_batches,
)
from benchmarks.rows.table_peers import in_batches
from feedline.bench.synthetic import cached

BATCH, WINDOW = 250, 2048
_PIECE_BYTES = 4 << 20


def _documents(folder: Path, count: int = 100_000) -> None:
    import pyarrow as pa

    rng = np.random.default_rng(0)
    languages, sites = skewed(rng, count, 20).tolist(), skewed(rng, count, 50_000).tolist()
    scores, texts = rng.random(count).round(4).tolist(), sentences(rng, count, 150).to_pylist()
    with (
        (folder / "data.jsonl").open("wb") as plain,
        pa.CompressedOutputStream(str(folder / "data.jsonl.zst"), "zstd") as packed,
    ):
        for n in range(count):
            url = f"https://site-{sites[n]}.example/page/{n}"
            meta = {"url": url, "lang": f"lang {languages[n]}", "score": scores[n]}
            line = (json.dumps({"id": n, "text": texts[n], "meta": meta}) + "\n").encode()
            plain.write(line)
            packed.write(line)


def documents(name: str) -> Path:
    return cached("benchmark-json-lines", _documents) / name


def flat_tokens() -> Path:
    def write(folder: Path) -> None:
        tokens = skewed(np.random.default_rng(0), 1 << 27, 50_257)
        tokens.astype(np.uint16).tofile(folder / "train.bin")

    return cached("benchmark-flat-tokens", write) / "train.bin"


def _arrays(table: Any) -> dict[str, Any]:
    import pyarrow as pa

    flat = pa.table(table).flatten()
    return {name: flat[name].to_numpy() for name in flat.schema.names}


def _parse_options() -> Any:
    import pyarrow as pa
    from pyarrow import json

    meta = pa.struct({"url": pa.string(), "lang": pa.string(), "score": pa.float64()})
    return json.ParseOptions(pa.schema({"id": pa.int64(), "text": pa.string(), "meta": meta}))


def pyarrow_json(path: Path, way: str) -> Batches:
    """Arrow's threads on the whole file or on a stream of it, or our threads on its pieces."""
    import pyarrow as pa
    from pyarrow import json

    parsing, reading = _parse_options(), json.ReadOptions(block_size=_PIECE_BYTES)

    def pieces() -> Iterable[bytes]:
        rest = b""
        with pa.input_stream(path) as stream:
            while content := stream.read(_PIECE_BYTES):
                end = content.rfind(b"\n") + 1
                yield b"".join([rest, memoryview(content)[:end]])
                rest = content[end:]

    def parse(piece: bytes) -> dict[str, Any]:
        alone = json.ReadOptions(use_threads=False, block_size=len(piece) + 1)
        return _arrays(json.read_json(pa.BufferReader(piece), alone, parsing))

    def tables() -> Iterable[dict[str, Any]]:
        if way == "whole":
            return map(_arrays, json.read_json(path, reading, parsing).to_batches())
        if way == "stream":
            return map(_arrays, json.open_json(path, reading, parsing))
        return in_order(parse, pieces(), CORES)

    return Epochs(lambda: in_batches(tables(), BATCH))


def parsed_only(path: Path) -> None:
    """pyarrow's parser and Python's strings at their best settings, with no check and no batch."""
    import pyarrow as pa
    from pyarrow import json

    reading = json.ReadOptions(use_threads=False, block_size=512 << 10)

    def pieces() -> Iterable[Any]:
        rest = np.empty(0, np.uint8)
        with pa.input_stream(path) as stream:
            while True:
                piece = np.frombuffer(pa.allocate_buffer(2 * _PIECE_BYTES), np.uint8)
                piece[: len(rest)] = rest
                if not (size := len(rest) + stream.readinto(piece[len(rest) :])):
                    return
                tail = max(0, size - (64 << 10))
                end = tail + piece[tail:size].tobytes().rfind(b"\n") + 1
                yield pa.py_buffer(piece[:end])
                rest = piece[end:size]

    def parse(piece: Any) -> dict[str, Any]:
        return _arrays(json.read_json(pa.BufferReader(piece), reading, _parse_options()))

    deque(in_order(parse, pieces(), CORES), maxlen=0)


def polars_json(path: Path, rows: int | None) -> Batches:
    """As a stream of so many rows at a time, or whole."""
    import polars as pl

    meta = pl.Struct({"url": pl.String, "lang": pl.String, "score": pl.Float64})
    scan = pl.scan_ndjson(path, schema={"id": pl.Int64, "text": pl.String, "meta": meta})
    scan = scan.unnest("meta", separator=".")

    def tables() -> Iterable[dict[str, Any]]:
        frames = scan.collect_batches(chunk_size=rows) if rows else scan.collect().iter_slices()
        return ({column.name: column.to_numpy() for column in frame} for frame in frames)

    return Epochs(lambda: in_batches(tables(), BATCH))


def windows(size: int, path: Path, **options: Any) -> Batches:
    import feedline as fl

    return fl.Loader(fl.open(path, dtype="uint16").windows(WINDOW), size, shuffle=True, **options)


def memmap_slices(size: int, path: Path, threads: int) -> Batches:
    """On a plain view of the mapping, whose slices cost less than those of `np.memmap`."""
    tokens = np.asarray(np.memmap(path, np.uint16, "r"))

    def take(numbers: Any) -> dict[str, Any]:
        starts = (numbers * WINDOW).tolist()
        return {"input_ids": np.stack([tokens[start : start + WINDOW] for start in starts])}

    return Epochs(lambda: in_order(take, random_batches(len(tokens) // WINDOW, size), threads))


def _json_row(name: str, work: str, file: str) -> Row:
    peers = [
        Peer("pyarrow", pyarrow_json, ["whole", "stream", "pieces"]),
        Peer("Polars", polars_json, [None, 10_000], ["polars"]),
    ]
    data, ours = partial(documents, file), feedline(BATCH)
    return Row(name, work, data, ours, peers, same_table, 1, 1.5, parsed_only, ceiling_counts=True)


ROWS = [
    _json_row("T1", "JSON Lines with text and metadata", "data.jsonl"),
    _json_row("T1z", "JSON Lines with zstd", "data.jsonl.zst"),
    Row(
        "T4",
        "Windows of a flat token file, shuffled",
        flat_tokens,
        partial(windows, 64),
        [Peer("Slices of NumPy's memmap", partial(memmap_slices, 64), [0, CORES])],
        same_samples,
        must_reach=1,
        goal=2,
    ),
]

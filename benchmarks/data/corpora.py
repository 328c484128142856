"""Synthetic token corpora in Megatron's layout."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.tables import offsets, skewed
from feedline.bench.synthetic import cached

EOS = 50_256
MEDIANS = {"web": 500, "code": 900, "books": 250}
"""Each corpus, and the median length of its documents."""
_HEADER, _HEADER_BYTES = "<9sQBQQ", 34


def _header(count: int) -> bytes:
    return struct.pack(_HEADER, b"MMIDIDX\0\0", 1, 8, count, count + 1)


def lengths_in(index: Path) -> Any:
    count = struct.unpack(_HEADER, np.fromfile(index, np.uint8, _HEADER_BYTES))[3]
    return np.memmap(index, "<i4", "r", _HEADER_BYTES, count)


def three_corpora(count: int = 10_000) -> Path:
    """`count` documents each. No token is 0, which pads, or `EOS`."""

    def write(folder: Path) -> None:
        for seed, (name, median) in enumerate(MEDIANS.items()):
            limits = offsets(rng := np.random.default_rng(seed), count, median, 50_000, 0.9)
            (1 + skewed(rng, limits[-1], EOS - 1)).astype("<u2").tofile(folder / f"{name}.bin")
            tables = np.diff(limits), 2 * limits[:-1].astype("<i8"), np.arange(len(limits))
            (folder / f"{name}.idx").write_bytes(b"".join([_header(count), *map(bytes, tables)]))

    return cached(f"benchmark-three-corpora-{count}", write)


def trillion_tokens() -> Path:
    """12 GB of indexes. The tokens, and the table that planning never reads, are sparse files."""

    def write(folder: Path) -> None:
        lengths = np.diff(offsets(np.random.default_rng(0), 10**6, 700, 100_000, 0.9))
        starts, size = 2 * (lengths.cumsum() - lengths), 2 * int(lengths.sum())
        for name, millions in zip(MEDIANS, (700, 200, 100), strict=True):
            with (folder / f"{name}.idx").open("wb") as index:
                index.writelines([_header(millions * 10**6), *[lengths.data] * millions])
                index.writelines((starts + n * size).data for n in range(millions))
                index.truncate(index.tell() + 8 * (millions * 10**6 + 1))
            with (folder / f"{name}.bin").open("wb") as tokens:
                tokens.truncate(millions * size)

    return cached("benchmark-trillion-tokens", write)

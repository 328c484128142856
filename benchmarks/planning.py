"""What it costs one rank to plan an epoch at the size of a large cluster."""

from __future__ import annotations

import functools
import resource
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from benchmarks.compare import TIMEOUT
from benchmarks.data.corpora import trillion_tokens
from benchmarks.rows.mixed_tokens import mixed
from feedline.bench.measure.fresh_processes import Servers, Tell, Watcher
from feedline.core.block_layout import Blocks
from feedline.core.source import READ_BYTES, Source
from feedline.order.local_order import LocalOrder
from feedline.order.plan import Epoch
from feedline.order.sharding import EpochSegment, after
from feedline.sources.view import View

SAMPLES, BLOCKS, RANKS, BATCH = 10**9, 10**6, 1024, 256
SAMPLE_BYTES = 1024
CASES = {
    "a new epoch": [EpochSegment(RANKS, BATCH, "short")],
    "an epoch resumed from 1,000 ranks": [
        EpochSegment(1000, BATCH, "short", 100),
        EpochSegment(RANKS, BATCH, "short"),
    ],
}


class _Sizes(Source):
    """Only block sizes, which are uneven, so that nothing can be worked out by division."""

    def __init__(self) -> None:
        shifts = np.random.default_rng(0).integers(0, 500, BLOCKS // 2)
        self.blocks = Blocks.of_sizes(SAMPLES // BLOCKS + np.concatenate([shifts, -shifts]))

    def _refuse(self, *arguments: Any) -> Any:
        raise AssertionError("planning must not touch the data")

    fetch = decode = read_plain = locate = fingerprint = _refuse


def _peak() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


def _plan(segments: list[EpochSegment], rank: int, tell: Tell) -> tuple[float, int]:
    """Seconds until every sample of the rank has its turn, and the process's peak memory."""
    started = time.perf_counter()
    source = _Sizes()
    order = LocalOrder(View(source), READ_BYTES // SAMPLE_BYTES)
    plan = order.plan(Epoch(3, 0, True, (256 << 20) // SAMPLE_BYTES), segments, rank)
    samples = []
    for window in plan.windows:
        members = np.concatenate([source.blocks.given_by(read) for read in window.reads])
        samples.append(members if window.order is None else members[window.order])
        if window.turns is not None:
            samples[-1] = np.empty_like(members)
            samples[-1][window.turns.between(0, len(members))] = members
    seconds = time.perf_counter() - started
    peak = _peak()
    assert len(np.unique(np.concatenate(samples))) == after(plan.runs, plan.steps)[0] > 900_000
    return seconds, peak


def _plan_tokens(folder: Path, rank: int, tell: Tell) -> tuple[float, float, int]:
    """Seconds from opening to the first batch and to every sample's turn, and the peak memory."""
    started = time.perf_counter()
    data = mixed(folder)
    loader = fl.Loader(data, 8, shuffle=True, order="global", rank=rank, world_size=RANKS)
    assert loader.peek()["input_ids"].shape == (8, 2048)
    first, epochs = time.perf_counter() - started, loader._epochs
    count = sum(window.size for window in epochs._plan(epochs.at).windows)
    assert count == len(data) // RANKS + (rank < len(data) % RANKS) > 10**12 // 2048 // RANKS
    return first, time.perf_counter() - started, _peak()


def _token_planning(servers: Servers, rounds: int) -> dict[str, Any]:
    folder = trillion_tokens()
    found = [
        servers.get().run(functools.partial(_plan_tokens, folder, rank), TIMEOUT, Watcher())
        for rank in np.linspace(0, RANKS - 1, max(2, rounds), dtype=int).tolist()
    ]
    first, seconds, memory = zip(*found, strict=True)
    return {
        "name": "planning",
        "holds": max(seconds) < 10 and max(memory) < 1 << 30,
        "text": (
            f"one of {RANKS:,} ranks opens, packs and mixes a trillion tokens in a billion "
            f"documents, has its first batch after {statistics.median(first):.1f} s, and its whole "
            f"epoch planned after {statistics.median(seconds):.1f} s (at most {max(seconds):.1f}), "
            f"in a process of {max(memory) / 2**20:.0f} MiB; under 10 s and 1 GiB"
        ),
    }


def planning(servers: Servers, rounds: int) -> Iterator[dict[str, Any]]:
    yield _token_planning(servers, rounds)
    for name, segments in CASES.items():
        found = [
            servers.get().run(functools.partial(_plan, segments, rank), TIMEOUT, Watcher())
            for rank in np.linspace(0, RANKS - 1, max(2, rounds), dtype=int).tolist()
        ]
        seconds, memory = zip(*found, strict=True)
        yield {
            "name": "planning",
            "holds": max(seconds) < 2 and max(memory) < 500 << 20,
            "text": (
                f"one of {RANKS:,} ranks plans {name}, of a billion samples in a million blocks, "
                f"in {statistics.median(seconds):.2f} s (at most {max(seconds):.2f}), in a process "
                f"of {max(memory) / 2**20:.0f} MiB; under 2 s and 500 MiB"
            ),
        }

"""Measuring a row: check the outputs, tune the peers, then take turns in fresh processes."""

from __future__ import annotations

import functools
import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import feedline as fl
from benchmarks.row import CORES, Batches, Peer, Row
from feedline.bench.measure import verify
from feedline.bench.measure.processes import Servers, Tell
from feedline.vision.schema import decoded_schema, image_columns

TIMEOUT = 600.0
Contender = tuple[Sequence[str], Callable[[], Any]]
"""The modules to import before the clock starts, and the work."""


def _timed(work: Callable[[], Any], tell: Tell) -> float:
    """From opening the data to the last batch. Shutting workers down is left out.

    A first batch is made and dropped before, so that nobody's lazy imports are timed.
    """
    next(iter(work() or ()), None)
    gc.collect()
    started = time.perf_counter()
    batches = work()
    ended = time.perf_counter()
    for _ in batches or ():
        ended = time.perf_counter()
    return ended - started


def take_turns(
    servers: Servers, contenders: Mapping[Any, Contender], rounds: int
) -> dict[Any, list[float]]:
    seconds: dict[Any, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (imports, work) in contenders.items():
            seconds[name].append(servers.get(imports).run(functools.partial(_timed, work), TIMEOUT))
    return seconds


def _digest(row: Row, path: Path, work: Callable[[], Batches], tell: Tell) -> verify.Digest:
    schema, crop = fl.open(path, **row.open_options).schema, row.loader.get("crop")
    return verify.digest(
        work(), decoded_schema(schema, crop), image_columns(schema, crop), row.loader["batch_size"]
    )


def _checked(row: Row, path: Path, work: Callable[[], Batches], tell: Tell) -> int:
    return row.check(row.ours(path), work())


def _best_setting(servers: Servers, peer: Peer, path: Path) -> Any:
    tries = {
        n: (peer.imports, functools.partial(peer.batches, path, s))
        for n, s in enumerate(peer.settings)
    }
    seconds = take_turns(servers, tries, 1)
    # Those that come close get two more rounds.
    close = {n: tries[n] for n in tries if seconds[n][0] < 1.3 * min(seconds.values())[0]}
    for number, more in take_turns(servers, close, 2 * (len(close) > 1)).items():
        seconds[number] += more
    return peer.settings[min(close, key=lambda number: statistics.median(seconds[number]))]


def compare(servers: Servers, row: Row, rounds: int) -> dict[str, Any]:
    path = row.data()
    contenders: dict[str, Contender] = {
        "feedline": (row.imports, functools.partial(row.ours, path))
    }
    if row.check is None:
        ours = servers.get().run(
            functools.partial(_digest, row, path, contenders["feedline"][1]), TIMEOUT
        )
        samples = len(ours.hashes)
    settings = {}
    for peer in row.peers:
        settings[peer.name] = _best_setting(servers, peer, path)
        work = functools.partial(peer.batches, path, settings[peer.name])
        contenders[peer.name] = (peer.imports, work)
        if row.check is not None:
            check = functools.partial(_checked, row, path, work)
            samples = servers.get(peer.imports).run(check, TIMEOUT)
            continue
        theirs = servers.get(peer.imports).run(functools.partial(_digest, row, path, work), TIMEOUT)
        verify.compare(theirs, ours, workers=1)
    contenders["ceiling"] = ((), functools.partial(row.ceiling, path))
    seconds = take_turns(servers, contenders, rounds)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    best = min(settings, key=medians.__getitem__)
    ratios = [theirs / own for own, theirs in zip(seconds["feedline"], seconds[best], strict=True)]
    ratio = medians[best] / medians["feedline"]
    return {
        "name": f"row {row.number}",
        "holds": ratio >= row.must_reach,
        "text": (
            f"{row.work}: {samples / medians['feedline']:,.0f} samples/s, {ratio:.2f}x {best} "
            f"({settings[best]}), rounds {min(ratios):.2f}x to {max(ratios):.2f}x, "
            f"{medians['ceiling'] / medians['feedline']:.0%} of the ceiling; "
            f"must reach {row.must_reach:g}x, goal {row.goal:g}x"
        ),
        "ratio": ratio,
        "samples": samples,
        "settings": settings,
        "seconds": seconds,
    }


def compare_workers(servers: Servers, row: Row, rounds: int) -> dict[str, Any]:
    """`workers=None` against every sensible fixed count."""
    path = row.data()
    counts = dict.fromkeys([None, 0, 1, CORES, CORES + 1, 2 * CORES])
    contenders = {
        count: (row.imports, functools.partial(row.ours, path, count)) for count in counts
    }
    seconds = take_turns(servers, contenders, rounds)
    medians = {count: statistics.median(times) for count, times in seconds.items()}
    best = min(list(medians)[1:], key=medians.__getitem__)
    share = medians[best] / medians[None]
    return {
        "name": f"row {row.number}",
        "holds": share >= 0.85,
        "text": f"{row.work}: workers=None gives {share:.0%} of the best fixed count "
        f"({best}); must reach 85%",
        "seconds": {str(count): times for count, times in seconds.items()},
    }

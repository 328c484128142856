"""Measuring a row: check the outputs, tune the peers, then take turns in fresh processes."""

from __future__ import annotations

import os
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.row import CORES, Peer, Row
from benchmarks.timing import (
    TIMEOUT,
    Contender,
    Timing,
    first_batch_seconds,
    peak_memory,
    take_turns,
)
from feedline.bench.measure.fresh_processes import Servers, Tell
from feedline.stores.disk_usage import files_below

Finding = dict[str, Any]

_CLOSE = 1.4
"""A setting or a peer that is within this of the fastest may be the fastest, given the noise."""


def median(timings: Sequence[Timing], field: str = "seconds") -> float:
    return float(statistics.median(getattr(timing, field) or 0 for timing in timings))


def _contender(peer: Peer, place: Any, setting: Any) -> Contender:
    return Contender(peer.imports, partial(peer.batches, place, setting))


def _check(row: Row, place: Any, peer: Peer, setting: Any, tell: Tell) -> int:
    return row.check(row.loader(place), peer.batches(place, setting))


def _tuned(servers: Servers, row: Row, place: Any) -> dict[str, tuple[Any, float]]:
    """Each peer's best setting, and its seconds."""
    tries = {
        (peer.name, setting): _contender(peer, place, setting)
        for peer in row.peers
        for setting in peer.settings
    }
    if len(tries) == 1:
        return {name: (setting, 0.0) for name, setting in tries}
    timings = take_turns(servers, tries, 1)
    fastest = min(map(median, timings.values()))
    close = {key: tries[key] for key in tries if median(timings[key]) < 1.5 * _CLOSE * fastest}
    for key, more in take_turns(servers, close, 2 * (len(close) > 1)).items():
        timings[key] += more
    slowest_first = sorted(timings, key=lambda key: -median(timings[key]))
    return {name: (setting, median(timings[name, setting])) for name, setting in slowest_first}


def _ratio(ours: Sequence[Timing], theirs: Sequence[Timing], field: str = "seconds") -> Finding:
    """Of five rounds, the lowest and the highest ratio hold the true median 94 times in 100."""
    ratios = [getattr(b, field) / getattr(a, field) for a, b in zip(ours, theirs, strict=True)]
    ratio = median(theirs, field) / median(ours, field)
    return {"ratio": ratio, "interval": [min(ratios), max(ratios)]}


def _cold(servers: Servers, pair: Sequence[Contender], path: Path, rounds: int) -> Finding:
    files = sorted(set(map(os.path.realpath, files_below(path) if path.is_dir() else [path])))
    timings = take_turns(servers, {n: replace(c, cold=files) for n, c in enumerate(pair)}, rounds)
    size = sum(map(os.path.getsize, files))
    evicted = all(median(each, "bytes_read") > 0.8 * size for each in timings.values())
    return _ratio(*timings.values()) | {"evicted": evicted}


def compare(servers: Servers, row: Row, rounds: int) -> Finding:
    with row.placed() as place:
        ours = Contender(row.imports, partial(row.loader, place))
        take_turns(servers, {"warm": ours}, 1)  # This fills the page cache, and compiles kernels.
        tuned = _tuned(servers, row, place)
        for peer in (checked := row.fixed or row).peers:
            task = partial(_check, checked, place, peer, tuned[peer.name][0])
            samples = servers.get(peer.imports).run(task, TIMEOUT)
        fastest = min(seconds for _, seconds in tuned.values())
        peers = {
            peer.name: _contender(peer, place, tuned[peer.name][0])
            for peer in row.peers
            if tuned[peer.name][1] <= _CLOSE * fastest
        }
        others = {"one core": replace(ours, cores=1)}
        if row.ceiling is not None:
            others["ceiling"] = Contender(row.imports, partial(row.ceiling, place))
        timings = take_turns(servers, {"feedline": ours} | peers | others, rounds)
        best = min(peers, key=lambda name: median(timings[name], row.measure))
        pair = ours, peers[best]
        firsts = [list(map(first_batch_seconds, pair)) for _ in range(min(rounds, 3))]
        memory = [peak_memory(servers, each) for each in pair]
        cold = _cold(servers, pair, place, min(rounds, 3)) if row.cold else None
    seconds = median(timings["feedline"])
    found = _ratio(timings["feedline"], timings[best], row.measure) | {
        "name": f"row {row.name}",
        "work": row.work,
        "peer": best,
        "tuning": tuned,
        "samples": samples,
        "samples_per_second": samples / seconds,
        "ceiling_share": median(timings["ceiling"]) / seconds if row.ceiling else None,
        "must_reach": row.must_reach,
        "goal": row.goal,
        "first_batch_seconds": list(map(statistics.median, zip(*firsts, strict=True))),
        "over_one_core": median(timings["one core"]) / seconds,
        "cpu_seconds": [median(timings[name], "cpu_seconds") for name in ("feedline", best)],
        "peak_memory_bytes": memory,
        "cold": cold,
        "seconds": {name: [each.seconds for each in own] for name, own in timings.items()},
    }
    found["at_ceiling"] = row.ceiling_counts and found["ceiling_share"] >= 0.9
    found["holds"] = found["ratio"] >= row.must_reach or found["at_ceiling"]
    found["goal_holds"] = found["ratio"] >= row.goal
    return found | {"text": _describe(found)}


def _describe(found: Finding) -> str:
    (low, high), cpu, memory = found["interval"], found["cpu_seconds"], found["peak_memory_bytes"]
    first = found["first_batch_seconds"]
    text = (
        f"{found['work']}: {found['samples_per_second']:,.0f} samples/s, {found['ratio']:.2f}x "
        f"({low:.2f} to {high:.2f}) {found['peer']} [{found['tuning'][found['peer']][0]}]; "
        f"must reach {found['must_reach']:g}x; "
        f"goal {found['goal']:g}x {'holds' if found['goal_holds'] else 'not reached'}; "
        f"first batch {first[0]:.2f} s against {first[1]:.2f} s; "
        f"{found['over_one_core']:.2f}x one core; CPU {cpu[0]:.2f} s against {cpu[1]:.2f} s; "
        f"memory {memory[0] >> 20} MiB against {memory[1] >> 20} MiB"
    )
    if found["ceiling_share"]:
        text += f"; {found['ceiling_share']:.0%} of the ceiling"
    if cold := found["cold"]:
        text += f"; cold {cold['ratio']:.2f}x" + " (NOT evicted)" * (not cold["evicted"])
    return text


def compare_workers(servers: Servers, row: Row, rounds: int) -> Finding:
    """`workers=None` against every sensible fixed count."""
    with row.placed() as place:
        counts = [None, 0, 1, CORES, CORES + 1, 2 * CORES]
        counts += [] if isinstance(place, Path) else [16, 64]
        contenders = {
            count: Contender(row.imports, partial(row.loader, place, workers=count))
            for count in counts
        }
        timings = take_turns(servers, contenders, rounds)
    best = min(list(timings)[1:], key=lambda count: median(timings[count]))
    share = median(timings[best]) / median(timings[None])
    return {
        "name": f"row {row.name}",
        "holds": share >= 0.85,
        "text": f"{row.work}: workers=None gives {share:.0%} of the best fixed count "
        f"({best}); must reach 85%",
        "share": share,
        "seconds": {str(count): [each.seconds for each in own] for count, own in timings.items()},
    }

"""Measuring a row: check the outputs, tune the peers, then take turns in fresh processes."""

from __future__ import annotations

import functools
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.row import CORES, Batches, Peer, Row
from benchmarks.timing import TIMEOUT, Contender, Timing, peak_memory, take_turns
from feedline.bench.measure import verify
from feedline.bench.measure.disk import files_below
from feedline.bench.measure.processes import Servers, Tell
from feedline.vision.schema import decoded_schema, image_columns

Finding = dict[str, Any]


def median(timings: Sequence[Timing], field: str = "seconds") -> float:
    return float(statistics.median(getattr(timing, field) or 0 for timing in timings))


def _digest(row: Row, place: Any, work: Callable[[], Batches], tell: Tell) -> verify.Digest:
    schema, crop = row.open(place).schema, row.loader.get("crop")
    return verify.digest(
        work(), decoded_schema(schema, crop), image_columns(schema, crop), row.loader["batch_size"]
    )


def _verified_samples(servers: Servers, row: Row, place: Any, peers: Sequence[Contender]) -> int:
    """Raises unless every peer delivers what Feedline does."""
    ours = functools.partial(row.ours, place)
    if (check := row.check) is not None:
        return min(
            servers.get(peer.imports).run(lambda _, w=peer.work: check(ours(), w()), TIMEOUT)
            for peer in peers
        )
    expected = servers.get(row.imports).run(functools.partial(_digest, row, place, ours), TIMEOUT)
    for peer in peers:
        task = functools.partial(_digest, row, place, peer.work)
        verify.compare(servers.get(peer.imports).run(task, TIMEOUT), expected, workers=1)
    return len(expected.hashes)


def _best_setting(
    servers: Servers, peer: Peer, place: Any, cold: Sequence[str] = ()
) -> tuple[Any, Contender]:
    tries = {
        number: Contender(peer.imports, functools.partial(peer.batches, place, setting), cold=cold)
        for number, setting in enumerate(peer.settings)
    }
    if len(tries) == 1:
        return peer.settings[0], tries[0]
    timings = take_turns(servers, tries, 1)
    # Those that come close get two more rounds.
    fastest = min(map(median, timings.values()))
    close = {n: tries[n] for n in tries if median(timings[n]) < 1.3 * fastest}
    for number, more in take_turns(servers, close, 2 * (len(close) > 1)).items():
        timings[number] += more
    best = min(close, key=lambda number: median(timings[number]))
    return peer.settings[best], tries[best]


def _ratio(ours: Sequence[Timing], theirs: Sequence[Timing]) -> Finding:
    """Of five rounds, the lowest and the highest ratio hold the true median 94 times in 100."""
    ratios = [other.seconds / own.seconds for own, other in zip(ours, theirs, strict=True)]
    return {"ratio": median(theirs) / median(ours), "interval": [min(ratios), max(ratios)]}


def _cold(servers: Servers, row: Row, peer: Peer, path: Path, rounds: int) -> Finding:
    files = sorted(set(map(os.path.realpath, files_below(path) if path.is_dir() else [path])))
    setting, theirs = _best_setting(servers, peer, path, files)
    ours = Contender(row.imports, functools.partial(row.ours, path), cold=files)
    timings = take_turns(servers, {"feedline": ours, "peer": theirs}, rounds)
    size = sum(map(os.path.getsize, files))
    return _ratio(timings["feedline"], timings["peer"]) | {
        "setting": setting,
        "seconds": median(timings["feedline"]),
        "evicted": all(median(each, "bytes_read") > 0.8 * size for each in timings.values()),
    }


def compare(servers: Servers, row: Row, rounds: int) -> Finding:
    with row.placed() as place:
        ceiling = Contender(row.imports, functools.partial(row.ceiling, place))
        take_turns(servers, {"warm": ceiling}, 1)  # Or the first setting would meet a cold cache.
        tuned = {peer.name: _best_setting(servers, peer, place) for peer in row.peers}
        peers = {name: contender for name, (_, contender) in tuned.items()}
        samples = _verified_samples(servers, row, place, list(peers.values()))
        ours = Contender(row.imports, functools.partial(row.ours, place))
        others = {"one core": replace(ours, cores=1), "ceiling": ceiling}
        if row.usual is not None:
            others["usual"] = _best_setting(servers, row.usual, place)[1]
        timings = take_turns(servers, {"feedline": ours} | peers | others, rounds)
        best = min(peers, key=lambda name: median(timings[name]))
        memory = [peak_memory(servers, each) for each in (ours, peers[best])]
    seconds = median(timings["feedline"])
    found = _ratio(timings["feedline"], timings[best]) | {
        "name": f"row {row.number}",
        "work": row.work,
        "peer": best,
        "settings": {name: setting for name, (setting, _) in tuned.items()},
        "samples": samples,
        "samples_per_second": samples / seconds,
        "ceiling_share": median(timings["ceiling"]) / seconds,
        "must_reach": row.must_reach,
        "goal": row.goal,
        "over_one_core": median(timings["one core"]) / seconds,
        "cpu_seconds": [median(timings[name], "cpu_seconds") for name in ("feedline", best)],
        "peak_memory_bytes": memory,
        "seconds": {name: [each.seconds for each in own] for name, own in timings.items()},
    }
    if row.usual is not None:
        found["usual"] = _ratio(timings["feedline"], timings["usual"]) | {"peer": row.usual.name}
    if row.cold is not None:
        peer = next(peer for peer in row.peers if peer.name == best)
        found["cold"] = _cold(servers, row, peer, row.cold(), min(rounds, 3))
    found["holds"] = found["ratio"] >= row.must_reach
    found["goal_holds"] = found["ratio"] >= row.goal
    return found | {"text": _describe(found)}


def _describe(found: Finding) -> str:
    (low, high), cpu, memory = found["interval"], found["cpu_seconds"], found["peak_memory_bytes"]
    text = (
        f"{found['work']}: {found['samples_per_second']:,.0f} samples/s, {found['ratio']:.2f}x "
        f"({low:.2f} to {high:.2f}) {found['peer']} [{found['settings'][found['peer']]}]; "
        f"{found['ceiling_share']:.0%} of the ceiling; must reach {found['must_reach']:g}x; "
        f"goal {found['goal']:g}x {'holds' if found['goal_holds'] else 'not reached'}; "
        f"{found['over_one_core']:.2f}x one core; CPU {cpu[0]:.2f} s against {cpu[1]:.2f} s; "
        f"memory {memory[0] >> 20} MiB against {memory[1] >> 20} MiB"
    )
    if usual := found.get("usual"):
        text += f"; {usual['ratio']:.2f}x {usual['peer']}"
    if cold := found.get("cold"):
        text += f"; cold {cold['ratio']:.2f}x" + " (NOT evicted)" * (not cold["evicted"])
    return text


def compare_workers(servers: Servers, row: Row, rounds: int) -> Finding:
    """`workers=None` against every sensible fixed count."""
    with row.placed() as place:
        counts = [None, 0, 1, CORES, CORES + 1, 2 * CORES]
        counts += [] if isinstance(place, Path) else [16, 64]
        contenders = {
            count: Contender(row.imports, functools.partial(row.ours, place, count))
            for count in counts
        }
        timings = take_turns(servers, contenders, rounds)
    best = min(list(timings)[1:], key=lambda count: median(timings[count]))
    share = median(timings[best]) / median(timings[None])
    return {
        "name": f"row {row.number}",
        "holds": share >= 0.85,
        "text": f"{row.work}: workers=None gives {share:.0%} of the best fixed count "
        f"({best}); must reach 85%",
        "share": share,
        "seconds": {str(count): [each.seconds for each in own] for count, own in timings.items()},
    }

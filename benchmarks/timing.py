"""One timed epoch in a fresh process, and rounds in which the contenders take turns."""

from __future__ import annotations

import functools
import gc
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline.bench.measure.disk import evict
from feedline.bench.measure.processes import Servers, Tell
from feedline.bench.measure.resources import Monitor, own_usage
from feedline.core.memory import release_spare

TIMEOUT = 600.0


@dataclass(frozen=True)
class Contender:
    """`imports` come before the clock starts. The files in `cold` are evicted just before it."""

    imports: Sequence[str]
    work: Callable[[], Any]
    cores: int | None = None
    cold: Sequence[str] = ()


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    bytes_read: int | None


def _settle() -> None:
    """Until threads that were reading ahead have stopped, for a second at most."""
    for _ in range(40):
        before = time.process_time()
        time.sleep(0.025)
        if time.process_time() - before < 0.003:
            return


def _batches(contender: Contender) -> Any:
    batches = contender.work()
    return () if batches is None else batches


def _timed(contender: Contender, tell: Tell) -> Timing:
    """From opening the data to the last batch. Shutting workers down is left out of the seconds.

    A first batch is made and dropped before, so that nobody's lazy imports are timed. Feedline's
    cache folder is empty when the clock starts, so an index that it needs is timed too, and it
    has no batch memory left to recycle.
    """
    if contender.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: contender.cores])
    next(iter(_batches(contender)), None)
    gc.collect()
    _settle()
    release_spare()
    evict(contender.cold)
    with tempfile.TemporaryDirectory() as os.environ["FEEDLINE_CACHE"]:
        before, started = own_usage(), time.perf_counter()
        batches = _batches(contender)
        ended = time.perf_counter()
        for _ in batches:
            ended = time.perf_counter()
        after = own_usage()
    read = None if after.bytes_read is None else after.bytes_read - (before.bytes_read or 0)
    return Timing(ended - started, after.cpu - before.cpu, read)


def take_turns(
    servers: Servers, contenders: Mapping[Any, Contender], rounds: int
) -> dict[Any, list[Timing]]:
    timings: dict[Any, list[Timing]] = {name: [] for name in contenders}
    for number in range(rounds):
        # Back and forth, so that nobody always inherits the same predecessor's warm caches.
        for name, contender in list(contenders.items())[:: -1 if number % 2 else 1]:
            task = functools.partial(_timed, contender)
            timings[name].append(servers.get(contender.imports).run(task, TIMEOUT))
    return timings


def run_for(seconds: float, work: Callable[[], Any]) -> None:
    """Epochs, whole or not."""
    deadline = time.perf_counter() + seconds
    while True:
        for _ in work():
            if time.perf_counter() > deadline:
                return


def peak_memory(servers: Servers, contender: Contender) -> int:
    """PSS of all processes, imports included. Sampling it costs time, so it has its own round."""

    def watched(tell: Tell) -> None:
        tell("start")
        run_for(2.0, contender.work)
        tell("stop")

    monitor = Monitor(cost_share=1)
    servers.get(contender.imports).run(watched, TIMEOUT, monitor)
    return monitor.peak_bytes

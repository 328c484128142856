"""Timing a contender in a fresh process, and rounds in which the contenders take turns."""

from __future__ import annotations

import functools
import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle

import benchmarks
from feedline.bench.measure.fresh_processes import Servers, Tell
from feedline.bench.measure.resources import Monitor, own_usage
from feedline.stores.disk_usage import evict

TIMEOUT = 600.0
LEAST_SECONDS = 1.0
_FIRST_BATCH = (
    "import os, pickle, signal, sys, time; batches = iter(pickle.load(sys.stdin.buffer)()); "
    "next(batches); print(time.monotonic(), flush=True); os.killpg(0, signal.SIGKILL)"
)


@dataclass(frozen=True)
class Contender:
    """`work` gives `Batches`, or does an epoch's work itself. The files in `cold` are evicted."""

    imports: Sequence[str]
    work: Callable[[], Any]
    cores: int | None = None
    cold: Sequence[str] = ()


class Timing(NamedTuple):
    """Of one epoch."""

    seconds: float
    cpu_seconds: float
    bytes_read: int | None


def epochs_of(work: Callable[[], Any]) -> Iterator[Any]:
    """An iterable for each epoch, without end."""
    while True:
        batches = work()
        yield () if batches is None else batches
        while batches is not None and not isinstance(batches, Iterator):
            yield batches


def _drain(batches: Any) -> None:
    for _ in batches:
        pass


def _steady(contender: Contender, tell: Tell) -> Timing:
    """The second epoch, and further whole ones until `LEAST_SECONDS` have passed."""
    if contender.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: contender.cores])
    epochs, count = epochs_of(contender.work), 0
    batches = iter(next(epochs))
    next(batches, None)
    own_usage()  # Its first call is slow, and who reads ahead would gain by a pause between epochs.
    _drain(batches)
    before, started = own_usage(), time.perf_counter()
    while (seconds := time.perf_counter() - started) < LEAST_SECONDS:
        _drain(next(epochs))
        count += 1
    return Timing(seconds / count, (own_usage().cpu - before.cpu) / count, None)


def _cold(contender: Contender, tell: Tell) -> Timing:
    """One epoch from opening the data on. One before it has paid for imports and kernels."""
    _drain(contender.work())
    gc.collect()
    evict(contender.cold)
    before, started = own_usage(), time.perf_counter()
    _drain(contender.work())
    seconds, after = time.perf_counter() - started, own_usage()
    read = None if after.bytes_read is None else after.bytes_read - (before.bytes_read or 0)
    return Timing(seconds, after.cpu - before.cpu, read)


def take_turns(
    servers: Servers, contenders: Mapping[Any, Contender], rounds: int
) -> dict[Any, list[Timing]]:
    timings: dict[Any, list[Timing]] = {name: [] for name in contenders}
    for number in range(rounds):
        # Back and forth, so that nobody always inherits the same predecessor's warm caches.
        for name, contender in list(contenders.items())[:: -1 if number % 2 else 1]:
            task = functools.partial(_cold if contender.cold else _steady, contender)
            timings[name].append(servers.get(contender.imports).run(task, TIMEOUT))
    return timings


def first_batch_seconds(contender: Contender) -> float:
    """From before a new interpreter starts, with imports, and with kernels compiled before."""
    # By value, so that the new process imports only what this contender needs.
    cloudpickle.register_pickle_by_value(benchmarks)
    try:
        work = cloudpickle.dumps(contender.work)
    finally:
        cloudpickle.unregister_pickle_by_value(benchmarks)
    command, started = [sys.executable, "-c", _FIRST_BATCH], time.monotonic()
    ran = subprocess.run(command, input=work, capture_output=True, process_group=0, timeout=TIMEOUT)
    if not ran.stdout:
        raise RuntimeError(f"there was no first batch: {ran.stderr.decode()[-2000:]}")
    return float(ran.stdout.split()[-1]) - started


def run_for(seconds: float, work: Callable[[], Any]) -> None:
    """Epochs, whole or not."""
    deadline = time.perf_counter() + seconds
    for batches in epochs_of(work):
        for _ in batches:
            if time.perf_counter() > deadline:
                return


def peak_memory(servers: Servers, contender: Contender) -> int:
    """PSS of all processes, imports included. Sampling it costs time, so it has its own round."""

    def watched(tell: Tell) -> None:
        tell("start")
        run_for(2.5, contender.work)
        tell("stop")

    monitor = Monitor(cost_share=1)
    servers.get(contender.imports).run(watched, TIMEOUT, monitor)
    return monitor.peak_bytes

"""The CPU time, memory and I/O of a process and all of its workers."""

from __future__ import annotations

import contextlib
import resource
import time
from dataclasses import dataclass

import psutil

from feedline.bench.measure.fresh_processes import Watcher
from feedline.core.worker_count import available_cores

_SERIES = ("seconds", "cpu_percent", "memory_bytes")
_COST_SHARE = 0.02
"""The share of one core that reading memory maps may take from what is being measured."""


@dataclass(frozen=True)
class Usage:
    """`bytes_read` came from storage, not from the page cache. `requests` are calls to read.

    Both are None where the system does not count them.
    """

    cpu: float
    bytes_read: int | None
    requests: int | None


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system + times.children_user + times.children_system)


def own_usage() -> Usage:
    """The usage of this process and its descendants, including those that have ended."""
    me = psutil.Process()
    counted = hasattr(me, "io_counters")
    cpu, read, requests = 0.0, 0, 0
    for process in (*me.children(recursive=True), me):
        with contextlib.suppress(psutil.Error):
            cpu += 0 if process is me else _cpu_seconds(process)
            if counted:
                counters = process.io_counters()
                read, requests = read + counters.read_bytes, requests + counters.read_count
    for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN):
        cpu += sum(resource.getrusage(who)[:2])
    return Usage(cpu, read if counted else None, requests if counted else None)


def busy_seconds() -> float:
    """The CPU time of the whole machine, with what a hypervisor took."""
    times = psutil.cpu_times()
    return float(sum(getattr(times, name, 0) for name in ("user", "nice", "system", "steal")))


def cores_lost(others: float) -> float:
    """How many of this process's cores are taken, if other work keeps this many busy."""
    return max(0.0, others - max(0, (psutil.cpu_count() or 1) - available_cores()))


class Monitor(Watcher):
    """Samples CPU and memory between the words "start" and "stop", from outside.

    Memory is PSS, in which a page that n processes share counts 1/n in each. The server is in
    the sum, since it holds the rest of the pages that the imports take.
    """

    def __init__(self, cost_share: float = _COST_SHARE) -> None:
        self._cost_share = cost_share
        self.series: dict[str, list[float]] = {name: [] for name in _SERIES}
        self.peak_bytes = 0
        self._running = False
        self._elapsed = self._memory_due = 0.0
        self._memory = 0

    def attach(self, process: int, server: int) -> None:
        self._process, self._server = psutil.Process(process), psutil.Process(server)

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def told(self, word: str) -> None:
        if word == "start":
            self._before = self._read_cpu(self._family())
        elif word == "again":  # What came so far was a warm-up.
            self.series, self._elapsed = {name: [] for name in _SERIES}, 0.0
        elif self._running:
            self._memory_due = 0  # The clock has stopped, so this costs no timed CPU.
            self.tick()
        self._running = word == "start"

    def _read_cpu(self, family: list[psutil.Process]) -> tuple[float, float]:
        total = 0.0
        for process in family:
            with contextlib.suppress(psutil.Error):
                total += _cpu_seconds(process)
        return time.monotonic(), total

    def tick(self) -> None:
        if not self._running:
            return
        with contextlib.suppress(psutil.Error):
            family = self._family()
            (then, before), (now, used) = self._before, self._read_cpu(family)
            if now >= self._memory_due:
                self._memory = sum(map(_pss, [*family, self._server]))
                self.peak_bytes = max(self.peak_bytes, self._memory)
                self._memory_due = now + (time.monotonic() - now) / self._cost_share
            # CPU times come in steps of 10 ms, so a shorter spell would be mostly rounding.
            if now - then >= 0.04:
                self._before = now, used
                self._elapsed += now - then
                self.series["seconds"].append(round(self._elapsed, 3))
                percent = 100 * max(0.0, used - before) / (now - then)
                self.series["cpu_percent"].append(round(percent, 1))
                self.series["memory_bytes"].append(self._memory)


def _pss(process: psutil.Process) -> int:
    try:
        memory = process.memory_full_info()
    except psutil.Error:
        return 0
    return int(getattr(memory, "pss", memory.uss))

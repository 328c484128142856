"""Timed rounds, each of which runs in a fresh process."""

from __future__ import annotations

import collections
import contextlib
import gc
import itertools
import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from feedline.bench.consumers.base import Consumer, MakeWork, Work, files_of, samples_in
from feedline.bench.consumers.repeat_or_truncate import repeated
from feedline.bench.epoch_prediction import idle_part, start_of, whole_epoch
from feedline.bench.measure import verify
from feedline.bench.measure.fresh_processes import Tell
from feedline.bench.measure.network_traffic import Counted
from feedline.bench.measure.resources import Usage, busy_seconds, cores_lost, own_usage
from feedline.core.worker_count import available_cores
from feedline.stores import disk_usage

_WINDOW_BYTES = 256 << 20
_START_SHARE = 0.05
"""A first epoch stands for the later ones if its first batch took at most this share of it."""


@dataclass
class Round:
    """One timed round. Figures are means over `epochs`, but the first batch is timed once.

    Those epochs had `timed_samples`, and a start that does not grow with their length. A cell's
    rounds hold the subset's share of a whole epoch, which has that start once.
    """

    seconds: float
    epochs: int
    first_batch_seconds: float
    cpu_seconds: float
    bytes_read: int | None
    requests: int | None
    peak_memory_bytes: int = 0
    series: dict[str, list[Any]] = field(default_factory=dict)
    start_seconds: float = 0.0
    timed_samples: int | None = None
    cores_lost: float = 0.0
    """How many cores other programs took meanwhile."""

    def share(self, subset: int, whole: int) -> Round:
        timed = self.timed_samples or subset
        seconds = whole_epoch(self.seconds, self.start_seconds, timed, whole) * subset / whole
        counts = (self.bytes_read, self.requests)
        read, requests = (count and round(count * subset / timed) for count in counts)
        cpu = self.cpu_seconds * seconds / self.seconds
        return replace(self, seconds=seconds, cpu_seconds=cpu, bytes_read=read, requests=requests)


class _Clock:
    """Adds up the time and resources of several timed intervals."""

    def __init__(self, work: Work, tell: Tell) -> None:
        self._source, self._tell = work.data._view.source, tell
        self.reset()

    def _usage(self) -> Usage:
        if not isinstance(self._source, Counted):
            return own_usage()
        requests, received = self._source.totals()
        return Usage(own_usage().cpu, received, requests)

    def reset(self) -> None:
        self.seconds, self.epochs, self._busy = 0.0, 0, 0.0
        self.first_batches: list[float] = []
        self._spells: list[tuple[Usage, Usage]] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._tell("start")
        # Reading the counters costs CPU and I/O too, so that is measured and subtracted.
        idle, before = self._usage(), self._usage()
        busy, started = busy_seconds(), time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started
        self._busy += busy_seconds() - busy
        self._spells += [(before, self._usage()), (before, idle)]
        self._tell("stop")

    def each_epoch(self, name: str) -> Any:
        values = [(getattr(a, name), getattr(b, name)) for a, b in self._spells]
        if values[0][0] is None:
            return None
        each = max(0, sum(after - before for before, after in values)) / self.epochs
        return each if name == "cpu" else round(each)

    def result(self, first_batch: float) -> Round:
        used = map(self.each_epoch, ("cpu", "bytes_read", "requests"))
        timed = Round(self.seconds / self.epochs, self.epochs, first_batch, *used)
        lost = cores_lost((self._busy - timed.cpu_seconds * self.epochs) / self.seconds)
        return replace(timed, timed_samples=len(self._source), cores_lost=lost)


def _drain(consumer: Consumer, number: int, samples: int) -> float:
    """Consume one epoch. Returns the time at which its first batch came."""
    first, count = 0.0, 0
    for batch in consumer.epoch(number):
        first = first or time.perf_counter()
        count += samples_in(batch)
    consumer.synchronize()
    if count != samples:
        raise verify.Mismatch(f"a timed epoch delivered {count:,} samples of {samples:,}")
    return first


def _warm_epochs(
    kind: type[Consumer], work: Work, least_seconds: float, cache: Path | None, tell: Tell
) -> tuple[Round, float]:
    """Whole epochs for at least `least_seconds`, and their own wait for a first batch.

    With 0, it is one epoch, for a process that is warm already.
    """
    kind.prepare(work)
    clock, samples = _Clock(work, tell), len(work.data)
    tell("again")
    with clock.running():
        started = time.perf_counter()
        consumer = kind(work)
        first = _drain(consumer, 0, samples) - started
        clock.epochs, clock.first_batches = 1, [first]
    read = clock.each_epoch("bytes_read") or 0
    was_cold = bool(cache and read) if work.remote else read > 1 << 20
    if (least_seconds and clock.seconds < max(least_seconds, first / _START_SHARE)) or was_cold:
        clock.reset()
        tell("again")
        with clock.running():
            started = time.perf_counter()
            while not clock.epochs or time.perf_counter() - started < least_seconds:
                if work.remote:  # Short rows stay in memory, and an epoch would fetch nothing.
                    work.data._view.source.close()
                clock.epochs, asked = clock.epochs + 1, time.perf_counter()
                clock.first_batches.append(_drain(consumer, clock.epochs, samples) - asked)
    consumer.close()
    return clock.result(first), statistics.fmean(clock.first_batches)


def _side_by_side(work: Work) -> int:
    """How many batches may be in the making at once."""
    return max(available_cores(), work.workers or 0)


def _idle_seconds(work: Work, timed: Round, first_batch: float) -> float:
    share = _side_by_side(work) * work.batch_size / (timed.timed_samples or len(work.data))
    return idle_part(first_batch, timed.seconds, share)


def _repeats(work: Work, epoch_seconds: float, seconds: float, whole: int) -> int:
    """How often to go through the samples to fill the time, and to keep all workers busy."""
    blocks = work.data._view.source.blocks
    parts = -(-len(work.data) // work.batch_size) if blocks.single else blocks.count
    turns = 2 if epoch_seconds < seconds else 1
    wanted = max(1, seconds / epoch_seconds, turns * _side_by_side(work) / parts)
    return min(1 << math.ceil(math.log2(wanted)), whole // len(work.data))


def _past_the_window(
    work: Work, times: int, seconds: float, filling: float, most_seconds: float, whole: int
) -> int:
    """How many repeats outlast a shuffle window, or 0 if that is needless or takes too long.

    Until the window is full, reading does not overlap with delivering, as it does later.
    """
    source, samples = work.data._view.source, len(work.data)
    window = _WINDOW_BYTES / source.sample_bytes / samples
    more = int(min(max(3 * times, 3 * window), whole / samples, times * most_seconds / seconds))
    waits = not source.blocks.single and filling > 0.1 * seconds
    return more if waits and more >= 1.5 * max(times, window) else 0


def warm_round(
    kind: type[Consumer],
    make: MakeWork,
    least_seconds: float,
    cache: Path | None,
    whole: int,
    tell: Tell,
) -> Round:
    """Time a short and a long epoch, which tells the start from the steady rate.

    `cache` is the benchmark's own `cache_dir`, if data in object storage is read through one.
    `whole` is the number of samples in all of the data.
    """
    work = make()
    if not kind.plain or work.remote or whole < 2 * len(work.data):
        return _warm_epochs(kind, work, least_seconds, cache, tell)[0]
    short, wait = _warm_epochs(kind, work, least_seconds / 4, cache, tell)
    if (times := _repeats(work, short.seconds, 2 * least_seconds, whole)) == 1:
        return short
    long, filling = _warm_epochs(kind, repeated(work, times), least_seconds, cache, tell)
    first_batch = short.first_batch_seconds
    if long.seconds < least_seconds / 2:  # Something that happens once made the short one slow.
        again = _repeats(work, long.seconds / times, 2 * least_seconds, whole)
        if again > times:
            short, times = replace(short, seconds=long.seconds / times), again
            long, filling = _warm_epochs(kind, repeated(work, times), least_seconds, cache, tell)
    if more := _past_the_window(work, times, long.seconds, filling, 12 * least_seconds, whole):
        short, (long, wait) = long, _warm_epochs(kind, repeated(work, more), 0, cache, tell)
    ratio = more / times if more else times
    if work.data._view.source.blocks.single:
        wait = _idle_seconds(work, long, wait)
    start = min(start_of(short.seconds, long.seconds, ratio, wait), long.seconds / 2)
    return replace(long, start_seconds=start, first_batch_seconds=first_batch)


def cold_round(
    kind: type[Consumer],
    make: MakeWork,
    least_seconds: float,
    cache: Path | None,
    whole: int,
    tell: Tell,
) -> Round:
    """Time epochs after eviction. Each has a new consumer, since mapped files stay cached."""
    work = make()
    kind.prepare(work)
    source = work.data._view.source
    paths = [] if work.remote else files_of(source)
    # Indexes, lazy imports and a framework's first operations are paid once, not in each epoch.
    with contextlib.closing(kind(work)) as consumer:
        next(iter(consumer.epoch(0)))
    clock = _Clock(work, tell)
    firsts: list[float] = []
    give_up = time.perf_counter() + 4 * least_seconds
    while not firsts or (clock.seconds < least_seconds and time.perf_counter() < give_up):
        source.close()
        gc.collect(1)
        disk_usage.evict(paths)
        for path in disk_usage.files_below(cache) if cache else ():
            Path(path).unlink(missing_ok=True)
        with clock.running():
            started = time.perf_counter()
            consumer = kind(work)
            firsts.append(_drain(consumer, clock.epochs, len(work.data)) - started)
            clock.epochs += 1
        consumer.close()
        del consumer
    result = clock.result(firsts[0])
    # Before a first batch from blocks, much of the subset may have been read.
    if kind.plain and source.blocks.single and whole > len(work.data):
        idle = _idle_seconds(work, result, statistics.fmean(firsts))
        result.start_seconds = min(idle, result.seconds / 2)
    return result


def waiting_share(
    kind: type[Consumer], make: MakeWork, step_seconds: float, seconds: float, tell: Tell
) -> float | None:
    """The share of time that a training loop waits for data. None if there is one batch."""
    work = make()
    kind.prepare(work)
    with contextlib.closing(kind(work)) as consumer:
        waited, steps, give_up = 0.0, 0, time.perf_counter() + seconds
        for number in itertools.count():
            # A subset's epochs start far more often than the whole data's would.
            batches = iter(consumer.epoch(number))
            next(batches)
            for _ in range(1, -(-len(work.data) // work.batch_size)):
                time.sleep(step_seconds)
                asked = time.perf_counter()
                next(batches)
                waited, steps = waited + time.perf_counter() - asked, steps + 1
                if steps >= 3 and time.perf_counter() > give_up:
                    return waited / (waited + steps * step_seconds)
            collections.deque(batches, maxlen=0)
            if not steps:
                break
    return None

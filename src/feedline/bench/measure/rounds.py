"""The tasks that run in a fresh process: the reference, the untimed check, and timed rounds."""

from __future__ import annotations

import collections
import contextlib
import gc
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from feedline.bench.consumers.base import CannotRun, Consumer, Work
from feedline.bench.consumers.library_reader import PlainReader
from feedline.bench.consumers.python import Pool
from feedline.bench.measure import verify
from feedline.bench.measure.fresh_processes import Tell
from feedline.bench.measure.network_traffic import Counted
from feedline.bench.measure.resources import Usage, own_usage
from feedline.core.errors import UsageError
from feedline.core.source import spread
from feedline.core.worker_count import available_cores
from feedline.stores import disk_usage

MakeWork = Callable[[], Work]
"""Called in the fresh process, so that the data is opened there."""

_START_SHARE = 0.05
"""A first epoch stands for the later ones if its first batch took at most this share of it."""


@dataclass
class Round:
    """One timed round. Figures are means over `epochs`, but the first batch is timed once."""

    seconds: float
    epochs: int
    first_batch_seconds: float
    cpu_seconds: float
    bytes_read: int | None
    requests: int | None
    peak_memory_bytes: int = 0
    series: dict[str, list[Any]] = field(default_factory=dict)


def _size(batch: Mapping[str, Any]) -> int:
    return len(next(iter(batch.values())))


def _paced(batches: Iterable[Any], samples: int, seconds: float) -> Iterator[Any]:
    """Pass batches on, and raise CannotRun once the epoch would take longer than `seconds`."""
    started, done, first = time.perf_counter(), 0, None
    for batch in batches:
        yield batch
        now = time.perf_counter()
        done += _size(batch)
        first = first or (now, done)
        if now - first[0] > 0.5:
            rate = (done - first[1]) / (now - first[0])
            if now - started + (samples - done) / max(rate, 1e-9) > seconds:
                raise CannotRun(
                    f"too slow for the budget, at about {rate:,.0f} samples/s while being checked"
                )


def reference(make: MakeWork, images: list[str], tell: Tell) -> verify.Digest:
    """Digest the source as its format's own library reads it, with images decoded in full."""
    work = replace(make(), transform=None)
    size = max(1, min(4096, (1 << 20) // work.data._view.source.sample_bytes))
    work = replace(work, batch_size=min(size, 8) if images else size)
    threads = available_cores() if images and not work.data._view.source.hints.user_code else 0
    plain, pool = PlainReader(work, draft=False), Pool(threads)
    if work.data.format == "python":
        probed = spread(len(work.data), 8)
        first, again = (
            verify.digest([plain.batch(probed, 0)], work.schema, [], 8) for _ in range(2)
        )
        if not np.array_equal(first.hashes, again.hashes):
            raise UsageError(
                "The data set gives other values each time, so no cell could be verified. "
                "Leave its random augmentation out, and pass that as --transform."
            )
    if plain.by_sample:
        batches = pool.map(lambda indices: plain.batch(indices, 0), plain.batch_orders(0))
    else:
        batches = plain.batches(pool.map(lambda block: plain.block(block, 0), plain.order(0)))
    return verify.digest(batches, work.schema, images, work.batch_size)


def check(
    kind: type[Consumer],
    make: MakeWork,
    expected: verify.Digest,
    images: list[str],
    seconds: float,
    tell: Tell,
) -> tuple[str, str]:
    """Verify one untimed epoch, without the transform. Returns its `reader` and `shuffle`."""
    work = replace(make(), transform=None)
    kind.prepare(work)
    with contextlib.closing(kind(work)) as consumer:
        batches = _paced(consumer._epoch_to_verify(), len(work.data), seconds)
        # An endless consumer is cut off once it has delivered too much.
        batches = itertools.islice(batches, len(work.data) + 1)
        found = verify.digest(batches, work.schema, images, work.batch_size)
        described = consumer.reader, consumer.shuffle
    verify.compare(expected, found, work.workers or 0)
    return described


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
        self.seconds, self.epochs = 0.0, 0
        self._spells: list[tuple[Usage, Usage]] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._tell("start")
        # Reading the counters costs CPU and I/O too, so that is measured and subtracted.
        idle, before = self._usage(), self._usage()
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started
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
        return Round(self.seconds / self.epochs, self.epochs, first_batch, *used)


def _drain(consumer: Consumer, number: int, samples: int) -> float:
    """Consume one epoch. Returns the time at which its first batch came."""
    first, count = 0.0, 0
    for batch in consumer.epoch(number):
        first = first or time.perf_counter()
        count += _size(batch)
    consumer.synchronize()
    if count != samples:
        raise verify.Mismatch(f"a timed epoch delivered {count:,} samples of {samples:,}")
    return first


def warm_round(
    kind: type[Consumer], make: MakeWork, least_seconds: float, cache: Path | None, tell: Tell
) -> Round:
    """Whole epochs for at least `least_seconds`, after the workers have started.

    `cache` is the benchmark's own `cache_dir`, if data in object storage is read through one.
    """
    work = make()
    kind.prepare(work)
    clock, samples = _Clock(work, tell), len(work.data)
    with clock.running():
        started = time.perf_counter()
        consumer = kind(work)
        first = _drain(consumer, 0, samples) - started
        clock.epochs = 1
    read = clock.each_epoch("bytes_read") or 0
    was_cold = bool(cache and read) if work.remote else read > 1 << 20
    if clock.seconds < max(least_seconds, first / _START_SHARE) or was_cold:
        clock.reset()
        tell("again")
        with clock.running():
            started = time.perf_counter()
            while not clock.epochs or time.perf_counter() - started < least_seconds:
                if work.remote:  # Short rows stay in memory, and an epoch would fetch nothing.
                    work.data._view.source.close()
                clock.epochs += 1
                _drain(consumer, clock.epochs, samples)
    consumer.close()
    return clock.result(first)


def cold_round(
    kind: type[Consumer], make: MakeWork, least_seconds: float, cache: Path | None, tell: Tell
) -> Round:
    """Time epochs after eviction. Each has a new consumer, since mapped files stay cached."""
    work = make()
    kind.prepare(work)
    source = work.data._view.source
    paths = set() if work.remote else set(source.paths(np.arange(source.blocks.count)))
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
    return clock.result(firsts[0])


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

"""One accelerator's work. It knows nothing of where the others run."""

from __future__ import annotations

import array
import contextlib
import itertools
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import psutil
from numpy.typing import NDArray

from feedline.api.dataset import Dataset
from feedline.api.loader import Loader
from feedline.compat.dlio.data import Metered, in_order, open_phase
from feedline.compat.dlio.workload import Duration, Phase, Workload
from feedline.core.batch import Batch
from feedline.core.errors import UsageError
from feedline.core.parallel_map import OrderedMap
from feedline.core.worker_count import Workers, available_cores
from feedline.order.permutation import derive
from feedline.sources.view import View
from feedline.stores.remote import traffic

_SHUFFLE_SAMPLES = 1024
_SHUFFLE_BYTES = 256 << 20


@dataclass(frozen=True)
class Pass:
    """One epoch of training or evaluation on one rank.

    The timed steps are all but the first, unless there is only one. Bytes belong to
    `whole_seconds`, since reading runs ahead of the steps. `storage_bytes` is the part that did
    not come from the page cache, and is None where the system does not say. `untimed_bytes` is
    the part that was fetched before the timed steps began. `step_seconds` has a row for each step:
    its wait for the batch, its computing, and its whole time.
    """

    phase: str
    epoch: int
    steps: int
    timed_samples: int
    timed_seconds: float
    compute_seconds: float
    whole_seconds: float
    bytes: int
    untimed_bytes: int
    storage_bytes: int | None
    requests: int | None
    step_seconds: NDArray[np.float64]

    @property
    def au(self) -> float:
        return 100 * self.compute_seconds / self.timed_seconds

    @property
    def throughput(self) -> float:
        return self.timed_samples / self.timed_seconds


@dataclass(frozen=True)
class RankResult:
    """`files` and `samples` are those of all ranks together, by phase."""

    host: str
    cpu_count: int
    memory_bytes: int
    record_bytes: float
    files: dict[str, int]
    samples: dict[str, int]
    passes: list[Pass]


def run_rank(
    workload: Workload,
    rank: int,
    ranks: int,
    barrier: Callable[[], object],
    tell: Callable[[str], None] = lambda words: None,
) -> RankResult:
    """Every rank calls `barrier` equally often. Rank 0 reports its progress to `tell`."""
    phases = workload.phases
    sources = {phase.name: open_phase(workload, phase) for phase in phases}
    for phase in phases:
        if (count := len(sources[phase.name])) < phase.batch_size * ranks:
            raise UsageError(
                f"The {count:,} samples for {phase.name} do not fill one step of {ranks} x "
                f"{phase.batch_size:,}. Add data, or lower the batch size or --accelerators."
            )
    accelerator = _Accelerator(workload, rank, ranks, barrier, tell)
    passes = [accelerator.run(p, sources[p.name], epoch) for p, epoch in _schedule(workload)]
    first, record = sources[phases[0].name], workload.record
    return RankResult(
        socket.gethostname(),
        psutil.cpu_count() or 1,
        psutil.virtual_memory().total,
        record.bytes if record.stated else first.stored_bytes() / len(first),
        {name: len(source.files) for name, source in sources.items()},
        {name: len(source) for name, source in sources.items()},
        passes,
    )


def _schedule(workload: Workload) -> Iterator[tuple[Phase, int]]:
    evaluated = range(workload.first_evaluation, workload.epochs + 1, workload.epochs_between_evals)
    if not workload.train.enabled:
        yield workload.evaluation, 1
        return
    for epoch in range(1, workload.epochs + 1):
        yield workload.train, epoch
        if workload.evaluation.enabled and epoch in evaluated:
            yield workload.evaluation, epoch


@contextlib.contextmanager
def batches(
    workload: Workload, phase: Phase, files: Metered, epoch: int, rank: int, ranks: int
) -> Iterator[tuple[int, Iterator[Batch]]]:
    """How many steps a rank takes in this epoch, counted from 1, and their batches."""
    turn = epoch - 1 if workload.seed_change_epoch else 0
    shuffles = workload.file_shuffle or workload.sample_shuffle
    key = derive(workload.shuffle_seed, "files", turn) if shuffles else None
    samples = phase.most_steps and phase.most_steps * phase.batch_size * ranks
    source = in_order(files, key, not workload.sample_shuffle, samples)
    each = max(16, source.sample_bytes)
    window = workload.shuffle_size or min(_SHUFFLE_SAMPLES, _SHUFFLE_BYTES // each)
    workers, delay = workload.read_threads, workload.preprocess
    if workers is None and delay.mean:
        # The sleep stands for work of a core, and threads without end would hide it.
        workers = available_cores()

    def preprocess(batch: Batch, rng: np.random.Generator) -> Batch:
        time.sleep(rng.normal(delay.mean, delay.stdev, batch.size).clip(0).sum())
        return batch

    with contextlib.ExitStack() as stack:
        stack.callback(files.close)  # What a reader holds in memory must not serve the next epoch.
        loader = Loader(
            Dataset(View(source), workload.format),
            phase.batch_size,
            shuffle=workload.sample_shuffle,
            seed=workload.shuffle_seed,
            shuffle_memory=max(window, source.blocks.largest) * each,
            batch_transform=preprocess if delay.mean else None,
            workers=workers,
            rank=rank,
            world_size=ranks,
            last="drop",
        )
        stack.enter_context(loader).set_epoch(turn)
        steps = min(len(loader), phase.most_steps or len(loader))
        stream: Iterator[Batch] = itertools.islice(loader, steps)
        if workers != 0 and workload.prefetch_size:
            ahead = OrderedMap(lambda batch: batch, stream, Workers(1), workload.prefetch_size - 1)
            stream = stack.enter_context(contextlib.closing(ahead))
        yield steps, stream


@dataclass
class _Accelerator:
    workload: Workload
    rank: int
    ranks: int
    barrier: Callable[[], object]
    tell: Callable[[str], None]

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(derive(self.workload.seed, "steps", self.rank))
        self._lateness = _sleep_lateness()

    def _compute(self, step: Duration) -> float:
        """Seconds slept for a step. A late wake-up does not count: the accelerator would idle."""
        wanted = max(0.0, self._rng.normal(step.mean, step.stdev)) if step.stdev else step.mean
        started = time.perf_counter()
        if wanted:
            time.sleep(max(0.0, wanted - self._lateness))
        return min(wanted, time.perf_counter() - started)

    def run(self, phase: Phase, files: Metered, epoch: int) -> Pass:
        clock, workload = time.perf_counter, self.workload
        with batches(workload, phase, files, epoch, self.rank, self.ranks) as (steps, stream):
            disk, (requests, received) = _disk_bytes(), traffic()
            self.barrier()
            started = timed_from = now = told = clock()
            computing, untimed, untimed_traffic = 0.0, 0, 0
            seconds = array.array("d")
            for step, _ in enumerate(stream, 1):
                before, waited = now, clock() - now
                computing += (computed := self._compute(phase.step))
                self.barrier()
                now = clock()
                seconds.extend((waited, computed, now - before))
                if step == 1 and steps > 1:
                    timed_from, computing = now, 0.0
                    untimed, untimed_traffic = files.take_fetched_bytes(), traffic()[1] - received
                if now - told > 1:
                    told = now
                    if self.rank == 0:
                        self.tell(f"{phase.name}, epoch {epoch}: step {step:,} of {steps:,}")
        fetched, after = untimed + files.take_fetched_bytes(), _disk_bytes()
        stored = None if disk is None or after is None else after - disk
        if workload.storage.remote:
            requests, fetched = traffic()[0] - requests, traffic()[1] - received
            stored, untimed = fetched, untimed_traffic
        return Pass(
            phase=phase.name,
            epoch=epoch,
            steps=steps,
            timed_samples=max(1, steps - 1) * phase.batch_size,
            timed_seconds=now - timed_from,
            compute_seconds=computing,
            whole_seconds=now - started,
            bytes=fetched,
            untimed_bytes=untimed,
            storage_bytes=stored,
            requests=requests if workload.storage.remote else None,
            step_seconds=np.reshape(seconds, (-1, 3)),
        )


def _sleep_lateness() -> float:
    """How late even an idle system ends a sleep. It would be a fifth of DLRM's step."""
    late = []
    for _ in range(21):
        started = time.perf_counter()
        time.sleep(0.0002)
        late.append(time.perf_counter() - started - 0.0002)
    return min(0.0002, statistics.quantiles(late)[0])


def _disk_bytes() -> int | None:
    with contextlib.suppress(AttributeError, psutil.Error):
        return psutil.Process().io_counters().read_bytes
    return None

"""One pass over a plan: read windows, make batches, deliver them in order."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core.batch import Batch, BatchViews
from feedline.core.errors import FeedlineError
from feedline.core.lazy import Lazy
from feedline.core.memory_pool import release_large
from feedline.core.parallel_map import WORKER, OrderedMap
from feedline.core.ragged import Indices
from feedline.core.rows import Rows
from feedline.core.source import READ_BYTES, Times, read, spread
from feedline.core.thread_pool import Threads
from feedline.core.worker_count import TunedWorkers, Workers, available_cores
from feedline.loader.batcher import Batcher, JobResult, Task
from feedline.loader.error_policy import ErrorPolicy
from feedline.loader.jobs import Grouping, Job, LoadedWindow, ReadyWindow, cut, cut_stream
from feedline.loader.readers import WindowRead, decode_piece, filled, fills, numbered, timed
from feedline.order.plan import Epoch, Plan
from feedline.order.sharding import BatchRun
from feedline.order.shuffle_windows import read_together
from feedline.order.streaming import StreamPlan
from feedline.sources.view import View
from feedline.steps import schema_inference
from feedline.steps.pipeline import Pipeline

_LIGHT_BATCH_BYTES = 32 << 10
_REMOTE_BYTES = 256 << 20
_REMOTE_READ_BYTES = 8 << 20
"""A read makes its requests side by side, and few large ones cost less than many threads do."""
_REMOTE_READS = 16
_REMOTE_BATCHES = 8
"""A batch of single samples makes many requests at once by itself."""


class Handover:
    """Turns batches into what the consumer takes. This one leaves them as NumPy."""

    heavy = False
    """Whether `stage` does enough to be worth a worker."""

    def stage(self, batch: Batch) -> Any:
        """Runs ahead, in a worker thread."""
        return batch

    def deliver(self, staged: Any) -> Batch:
        """Runs in the consumer's thread."""
        return staged  # type: ignore[no-any-return]


class _KeptThreads:
    """They last from one finished pass to the next, and end with their engine."""

    def __init__(self) -> None:
        self.threads = Threads(WORKER)
        weakref.finalize(self, self.threads.close)


class Engine:
    """What stays from one pass to the next: worker counts, processes, and what was learned."""

    def __init__(
        self,
        view: View,
        pipeline: Pipeline,
        policy: ErrorPolicy,
        handover: Handover,
        workers: int | None,
        batch_size: int,
        processes: bool = False,
    ) -> None:
        self.view = view
        self.pipeline = pipeline
        self.policy = policy
        self.handover = handover
        self.schema = pipeline.output
        self.processes = processes and workers != 0
        local_bytes = READ_BYTES * view.source.read_scale
        read_bytes = _REMOTE_READ_BYTES if view.source.remote else local_bytes
        self.read_samples = max(1, read_bytes // max(1, view.source.sample_bytes))
        cores = available_cores()
        self.readers = TunedWorkers(cores) if workers is None else Workers(workers)
        # Few short rows at a time: making each batch's objects is the work, and holds the GIL.
        light = batch_size * view.source.sample_bytes < _LIGHT_BATCH_BYTES and not (
            pipeline.per_sample or pipeline.per_batch
        )
        self.makers = TunedWorkers(cores, light) if workers is None else Workers(workers)
        if self.processes:
            self.makers = Workers(workers or cores)
        if workers is None and view.source.remote:
            self._hide_latency(cores, batch_size)
        self.grouping = Grouping(0.02 if self.processes else 0.004, self.makers.count)
        self.takes_turns = workers is None and not view.source.thread_safe
        self._pool: Any = None
        self._kept = Lazy(_KeptThreads)

    def _hide_latency(self, cores: int, batch_size: int) -> None:
        """Tuning would take many round trips to find what is known: waiting threads are cheap."""
        source = self.view.source
        if source.indexed and source.blocks.single:
            fit = _REMOTE_BYTES // (batch_size * max(1, source.sample_bytes))
            count = max(cores + 1, min(cores + _REMOTE_BATCHES, fit))
            self.makers = self.makers if self.processes else Workers(count)
        else:
            largest = source.blocks.largest * source.sample_bytes if source.indexed else 0
            fit = _REMOTE_BYTES // max(_REMOTE_READ_BYTES, largest)
            self.readers = Workers(max(cores + 1, min(_REMOTE_READS, fit)))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None}

    def start(
        self, plan: Plan | StreamPlan, epoch: Epoch, batch_key: tuple[int, int, int], times: Times
    ) -> Pass:
        """`batch_key` is the leg's number, the rank and the first step."""
        return Pass(self, plan, epoch, batch_key, times)

    def inline(self) -> Engine:
        twin = Engine(self.view, self.pipeline, self.policy, self.handover, workers=0, batch_size=1)
        twin.schema = self.schema
        return twin

    def assembler(self) -> Any:
        source = self.view.source
        if not self.processes:
            return Batcher(None, self.pipeline, self.policy)
        from feedline.loader.process_pool import ProcessPool

        if self._pool is None or self._pool.owner != os.getpid():  # A fork's pool is its parent's.
            self._pool = ProcessPool()
        # Installed anew for each pass, so that workers see what was changed between epochs.
        self._pool.install(
            Batcher(source if source.holds_gil else None, self.pipeline, self.policy),
            self.makers.count,
        )
        return self._pool

    @property
    def threads(self) -> Threads:
        return self._kept.get().threads

    def end_processes(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def end_threads(self) -> None:
        self._kept.drop()


@dataclass
class Pass:
    """Iterate it for each job's `JobResult`, and close it."""

    engine: Engine
    plan: Plan | StreamPlan
    epoch: Epoch
    batch_key: tuple[int, int, int]
    times: Times

    def __post_init__(self) -> None:
        self._maps: list[OrderedMap[Any, Any]] = []
        self._turn: Any = threading.Lock() if self.engine.takes_turns else contextlib.nullcontext()
        self._pieces: Any = None
        self.workers = Workers(0)

    def __iter__(self) -> Iterator[JobResult]:
        engine = self.engine
        self._assemble = engine.assembler()
        jobs, source = self._jobs(), engine.view.source
        while engine.schema is None:
            # Alone and first, so that the form of the batches does not depend on timing.
            engine.grouping.least = schema_inference.SAMPLES
            job = next(jobs, None)
            engine.grouping.least = 1
            if job is None:
                return
            if (
                job.samples < schema_inference.SAMPLES
                and not source.pipe
                and job.samples < len(source)
            ):
                engine.schema = self._probe_schema()  # Too few are left to learn from.
            made = self._make(job)
            engine.schema = made.schema or (None if made.failure else self._probe_schema())
            yield self._counted(made if engine.schema is made.schema else self._make(job))
        self.workers = engine.makers if self._makers_have_work() else Workers(0)
        for made in self._map(self._make, jobs, self.workers, 2, lambda job: job.samples):
            yield self._counted(made)

    def _map(self, function: Any, items: Any, workers: Workers, ahead: int, weigh: Any) -> Any:
        self._maps.append(OrderedMap(function, items, workers, ahead, weigh, self.engine.threads))
        return self._maps[-1]

    def _counted(self, made: JobResult) -> JobResult:
        self.times.add(made.times)
        return made

    def _makers_have_work(self) -> bool:
        """Cutting views out of decoded blocks is quicker than handing them to a thread."""
        engine, pipeline = self.engine, self.engine.pipeline
        if pipeline.per_sample or pipeline.per_batch or engine.handover.heavy:
            return True
        if not isinstance(self.plan, Plan):
            return False
        brief = engine.grouping.is_brief(sum(run.steps * run.samples for run in self.plan.runs))
        if brief and engine.view.source.thread_safe and not engine.processes:
            return False
        return self._gathers() or engine.view.source.blocks.single

    def _gathers(self) -> bool:
        return self.epoch.shuffle or self.engine.view.reordered or self.plan.draws is not None

    def _jobs(self) -> Iterator[Job]:
        engine, plan = self.engine, self.plan
        if isinstance(plan, Plan):
            return cut(plan.runs, self._windows(plan), self.batch_key[2], engine.grouping)
        self._pieces = engine.view.source.pieces(plan.preview)
        decode = functools.partial(decode_piece, engine.view.source)
        reader = self._map(decode, timed(self._pieces), engine.readers, 2, lambda _: 1)
        return cut_stream(plan.arrange(numbered(reader, self.times)), plan.segment, engine.grouping)

    def _windows(self, plan: Plan) -> Iterator[ReadyWindow]:
        engine, source = self.engine, self.engine.view.source
        windows, blocks = plan.windows, source.blocks
        if blocks.single:
            if source.remote or not (blocks.together and self._gathers()):
                return (LoadedWindow(w.singles, w.size) for w in windows if w.singles is not None)
            most = min(blocks.together, self.epoch.capacity)
            windows = read_together(windows, blocks, most, engine.read_samples)
        ahead = 2
        if self._gathers():
            each = max(engine.read_samples, len(source) // max(1, source.blocks.count))
            ahead = max(1, self.epoch.capacity // each - engine.readers.count)
        work = fills(source, windows)
        reader = self._map(
            WindowRead.__call__, work, engine.readers, ahead, lambda f: f.request.size
        )
        return filled(reader, self.times)

    def _make(self, job: Job) -> JobResult:
        started = time.perf_counter()
        indices, rows = job.contents()
        gathered = time.perf_counter() - started
        draws = None if self.plan.draws is None else self.plan.draws[job.offset :][: job.samples]
        if draws is not None and rows is not None:  # A sampler may deliver a row again.
            rows = rows.detached()
        made = self._run(job.run, indices, rows, draws, job.step)
        made.times.decode += gathered
        if type(self.engine.handover) is not Handover:
            staged = []
            try:
                for batch in made.batches:
                    staged.append(self.engine.handover.stage(batch))
            except FeedlineError as error:
                made.failure = error
            made.batches = staged
        # Views of a window take no memory of their own, however many they are.
        views = isinstance(made.batches, BatchViews) and rows is not None and not self._gathers()
        seconds = time.perf_counter() - started
        self.engine.grouping.learn(job.samples, seconds, 0 if views else made.nbytes)
        return made

    def _run(
        self, run: BatchRun, indices: Indices, rows: Rows | None, draws: Indices | None, step: int
    ) -> JobResult:
        engine, source, times = self.engine, self.engine.view.source, Times()
        if rows is None and not (engine.processes and source.holds_gil and len(indices)):
            with self._turn:
                rows = read(source, source.blocks.read_of(indices), times)
        positions = engine.view.positions(indices)
        task = Task(
            run=run,
            indices=indices,
            positions=positions,
            rows=rows,
            key=(self.epoch.seed, self.epoch.number),
            draws=positions if draws is None else draws,
            batch_key=(*self.batch_key[:2], step),
            schema=engine.schema,
        )
        made: JobResult = self._assemble(task)
        made.times.add(times)
        return made

    def _probe_schema(self) -> Any:
        """Filler and empty batches need the transforms' schema when no sample has shown it."""
        if self.engine.view.source.pipe:
            return None
        indices = np.array(spread(len(self.engine.view.source), schema_inference.SAMPLES), np.int64)
        return self._run(BatchRun(1, len(indices)), indices, None, None, 0).schema

    def close(self, finished: bool) -> None:
        """Workers are kept for the next pass only after a finished one."""
        for each in self._maps:
            each.cancel()
        if not finished:
            self.engine.end_processes()
        while self._maps:
            self._maps.pop().close()
        if not finished:
            self.engine.end_threads()
        release_large()
        if self._pieces is not None:
            with contextlib.suppress(ValueError):  # A thread is stuck in a read.
                self._pieces.close()

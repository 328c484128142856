"""One pass over a plan: a reader's jobs go to the batchers, and their results come in order."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.batch import BatchViews
from feedline.core.errors import FeedlineError
from feedline.core.memory_pool import release_large
from feedline.core.parallel_map import OrderedMap
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows
from feedline.core.schema import Schema
from feedline.core.source import Times, spread
from feedline.core.worker_count import Workers
from feedline.loader.batcher import JobResult, Task
from feedline.loader.cut_into_jobs import Job
from feedline.loader.framework_handover import Handover
from feedline.loader.persistent_workers import Engine
from feedline.loader.read_ahead import IndexedReader, Reader, StreamReader
from feedline.order.plan import Epoch, Plan, StreamPlan
from feedline.order.sharding import BatchRun
from feedline.sources.derived import located
from feedline.steps.schema_inference import SAMPLES


class Pass:
    """Iterate it for each job's result, and close it.

    `batch_key` seeds the batch transforms: the segment's number, the rank and the first step.
    """

    def __init__(
        self,
        engine: Engine,
        plan: Plan | StreamPlan,
        epoch: Epoch,
        batch_key: tuple[int, int, int],
        times: Times,
    ) -> None:
        self._engine, self._plan, self._epoch = engine, plan, epoch
        self._batch_key, self._times = batch_key, times
        self._maps: list[OrderedMap[Any, Any]] = []
        self._reader: Reader = (
            IndexedReader(engine, plan, epoch, batch_key[2])
            if isinstance(plan, Plan)
            else StreamReader(engine, plan)
        )

    def __iter__(self) -> Iterator[JobResult]:
        if not self._engine.handover.on_device:
            return self._results()
        # One thread copies, and stays two batches ahead, however many workers make them.
        batches = (one for result in self._results() for one in result.one_by_one())
        copier = Workers(min(1, self._engine.batchers.count))
        return self._map(self._staged, batches, copier, 1, lambda _: 1)  # type: ignore[no-any-return]

    def _results(self) -> Iterator[JobResult]:
        engine, pipeline = self._engine, self._engine.pipeline
        self._batcher = engine.batcher()
        jobs = self._reader.jobs(self._map, self._times)
        while engine.schema is None:
            # Alone and first, so that the form of the batches does not depend on timing.
            engine.grouping.least = SAMPLES
            job = next(jobs, None)
            engine.grouping.least = 1
            if job is None:
                return
            yield self._counted(self._make(job, learn=True))
        # Cutting views out of decoded blocks is quicker than handing them to a thread.
        busy = pipeline.per_sample or pipeline.per_batch or engine.handover.heavy
        workers = engine.batchers if busy or self._reader.leaves_work() else Workers(0)
        yield from map(self._counted, self._map(self._make, jobs, workers, 2, lambda j: j.samples))

    def _map(self, function: Any, items: Any, workers: Workers, ahead: int, weigh: Any) -> Any:
        self._maps.append(OrderedMap(function, items, workers, ahead, weigh, self._engine.threads))
        return self._maps[-1]

    def _counted(self, result: JobResult) -> JobResult:
        self._times.add(result.times)
        return result

    def _make(self, job: Job, learn: bool = False) -> JobResult:
        engine, started = self._engine, time.perf_counter()
        indices, rows = job.contents()
        times = Times(decode=time.perf_counter() - started)
        plan = self._plan
        if rows is not None and (plan.draws is not None or plan.positions is not None):
            rows = rows.detached()  # A sampler or a mix may deliver a row again.
        task = self._task(job.run, indices, rows, job.step, times)
        if plan.draws is not None:
            task = replace(task, draws=plan.draws[job.offset :][: job.samples])
        if plan.epochs is not None and engine.pipeline.per_sample:
            task = replace(task, epochs=plan.epochs(job.offset + np.arange(job.samples)))
        if plan.positions is not None:
            positions = plan.positions(job.offset + np.arange(job.samples))
            task = replace(task, positions=positions, draws=positions)
        result = self._batcher(self._with_schema(task, times) if learn else task)
        result.times.add(times)
        for number, errors in result.errors.items():
            own = slice(number * job.run.samples, (number + 1) * job.run.samples)
            index_of = dict(zip(task.positions[own].tolist(), indices[own].tolist(), strict=True))
            errors[:] = [located(each, engine.view.base, index_of[each.index]) for each in errors]
        if type(engine.handover) is not Handover and not engine.handover.on_device:
            self._staged(result)
        # Views of a window take no memory of their own, however many they are.
        views = isinstance(result.batches, BatchViews) and rows is not None
        nbytes = 0 if views and not self._reader.gathers else result.nbytes
        engine.grouping.learn(job.samples, time.perf_counter() - started, nbytes)
        return result

    def _staged(self, result: JobResult) -> JobResult:
        staged = []
        try:
            for batch in result.batches:
                staged.append(self._engine.handover.stage(batch))
        except FeedlineError as error:
            result.failure = error
        result.batches = staged
        return result

    def _task(
        self, run: BatchRun, indices: Indices, rows: Rows | None, step: int, times: Times
    ) -> Task:
        engine = self._engine
        if rows is None and not (engine.processes_read and engine.view.source.blocks.single):
            rows = self._reader.read(engine.view.source.blocks.read_of(indices), times)
        positions = engine.view.positions(indices)
        return Task(
            run=run,
            indices=indices,
            positions=positions,
            rows=rows if len(indices) else Rows.filler(engine.view.base.schema, 0),
            key=(self._epoch.seed, self._epoch.number),
            draws=positions,
            batch_key=(*self._batch_key[:2], step),
            schema=engine.schema,
        )

    def _with_schema(self, task: Task, times: Times) -> Task:
        """Learns what the transforms return from the task's samples, which are made only once."""
        engine = self._engine
        if not engine.view.pipe and len(task.indices) < min(SAMPLES, len(engine.view.source)):
            engine.schema = self._probed_schema()  # Too few are left to learn from.
        if engine.schema is None:
            made = self._batcher(replace(task, learn=True))
            times.add(made.times)
            engine.schema = made.schema or (None if made.failure else self._probed_schema())
            task = replace(task, samples=made.samples)
        return replace(task, schema=engine.schema)

    def _probed_schema(self) -> Schema | None:
        """From samples all over the data. Filler and empty batches need a schema too."""
        if self._engine.view.pipe:
            return None
        indices = np.array(spread(len(self._engine.view.source), SAMPLES), np.int64)
        task = self._task(BatchRun(1, len(indices)), indices, None, 0, Times())
        return self._batcher(replace(task, learn=True)).schema

    def close(self, finished: bool) -> None:
        """Workers are kept for the next pass only after a finished one."""
        for each in self._maps:
            each.cancel()
        if not finished:
            self._engine.end_processes()
        while self._maps:
            self._maps.pop().close()
        if not finished:
            self._engine.end_threads()
        release_large()
        self._reader.close()

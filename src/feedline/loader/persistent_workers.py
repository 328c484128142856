"""What a Loader keeps from one epoch to the next: its workers, and what it has learned."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any

from feedline.core.parallel_map import WORKER
from feedline.core.per_process_value import Lazy
from feedline.core.source import READ_BYTES
from feedline.core.thread_pool import Threads
from feedline.core.worker_count import TunedWorkers, Workers, available_cores
from feedline.loader.batcher import Batcher, JobResult, Task
from feedline.loader.cut_into_jobs import Grouping
from feedline.loader.error_policy import ErrorPolicy
from feedline.loader.framework_handover import Handover
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline

_LIGHT_BATCH_BYTES = 32 << 10
_REMOTE_BYTES = 256 << 20
_REMOTE_READ_BYTES = 8 << 20
"""A read makes its requests side by side, and few large ones cost less than many threads do."""
_REMOTE_READS = 16
_REMOTE_BATCHES = 8
"""A batch of single samples makes many requests at once by itself."""


class _KeptThreads:
    """They last from one finished pass to the next, and end with their engine."""

    def __init__(self) -> None:
        self.threads = Threads(WORKER)
        weakref.finalize(self, self.threads.close)


class Engine:
    """`readers` fill windows with blocks, and `batchers` make batches of them."""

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
        hints, sample_bytes = view.base.hints, view.base.sample_bytes
        read_bytes = _REMOTE_READ_BYTES if hints.remote else READ_BYTES * hints.read_scale
        self.read_samples = max(1, read_bytes // max(1, sample_bytes))
        self._workers, self._batch_size = workers, batch_size
        self.use_cores(available_cores())
        self.reads_in_turn = hints.user_code and (workers is None or self.processes)
        """Threads run the user's data set at the same time only if the user asked for threads."""
        self._pool: Any = None
        self._kept = Lazy(_KeptThreads)

    def use_cores(self, cores: int) -> None:
        self.cores, workers, pipeline = cores, self._workers, self.pipeline
        self.readers = TunedWorkers(cores) if workers is None else Workers(workers)
        self.readers.count += self.view.base.hints.extra_readers * (workers is None)
        # Few short rows at a time: making each batch's objects is the work, and holds the GIL.
        light = self._batch_size * self.view.base.sample_bytes < _LIGHT_BATCH_BYTES and not (
            pipeline.per_sample or pipeline.per_batch
        )
        self.batchers = TunedWorkers(cores, light) if workers is None else Workers(workers)
        if self.processes:
            self.batchers = Workers(workers or cores)
        if workers is None and self.view.base.hints.remote:
            self._hide_latency(cores)
        self.grouping = Grouping(0.02 if self.processes else 0.004, self.batchers.count)

    def _hide_latency(self, cores: int) -> None:
        """Tuning would take many round trips to find what is known: waiting threads are cheap."""
        view, sample_bytes = self.view, max(1, self.view.base.sample_bytes)
        if not view.streams and view.source.blocks.single:
            fit = _REMOTE_BYTES // (self._batch_size * sample_bytes)
            count = max(cores + 1, min(cores + _REMOTE_BATCHES, fit))
            self.batchers = self.batchers if self.processes else Workers(count)
        else:
            largest = 0 if view.streams else view.source.blocks.largest * sample_bytes
            fit = _REMOTE_BYTES // max(_REMOTE_READ_BYTES, largest)
            self.readers = Workers(max(cores + 1, min(_REMOTE_READS, fit)))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None}

    def inline(self) -> Engine:
        """A twin that works in the caller's thread."""
        twin = Engine(self.view, self.pipeline, self.policy, self.handover, workers=0, batch_size=1)
        twin.schema = self.schema
        return twin

    @property
    def processes_read(self) -> bool:
        """Whether worker processes read single samples themselves."""
        return self.processes and self.view.base.hints.holds_gil

    def batcher(self) -> Callable[[Task], JobResult]:
        """A `Batcher`, or the worker processes that each run one."""
        source = self.view.source if self.processes_read else None
        batcher = Batcher(source, self.pipeline, self.policy)
        if not self.processes:
            return batcher
        from feedline.loader.process_pool import ProcessPool

        if self._pool is None or self._pool.owner != os.getpid():  # A fork's pool is its parent's.
            self._pool = ProcessPool()
        # Installed anew for each pass, so that workers see what was changed between epochs.
        self._pool.install(batcher, self.batchers.count)
        return self._pool  # type: ignore[no-any-return]

    @property
    def threads(self) -> Threads:
        return self._kept.get().threads

    def end_processes(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def end_threads(self) -> None:
        self._kept.drop()

"""Measuring cells, one step at a time. `budget_scheduler` decides what to measure next."""

from __future__ import annotations

import contextlib
import functools
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from feedline.api.opening import open as open_data
from feedline.bench import epoch_prediction
from feedline.bench.cell_types import RAW, Cell, Key, Parallelism, Storage, imports_of, refusal
from feedline.bench.consumers.base import CannotRun, Consumer, MakeWork, Work
from feedline.bench.consumers.repeat_or_truncate import first
from feedline.bench.conversions import Conversion, Conversions
from feedline.bench.dsi_adapters.as_benchmark_data import FileSpec, is_own
from feedline.bench.dsi_adapters.choose_consumer import for_dataset_file
from feedline.bench.measure import rounds, untimed_checks
from feedline.bench.measure.fresh_processes import Servers, TaskFailed, TimedOut, Watcher
from feedline.bench.measure.network_traffic import counted
from feedline.bench.measure.resources import Monitor
from feedline.bench.measure.verify import Digest, Mismatch
from feedline.bench.preprocessing import loaded
from feedline.bench.settings import Settings
from feedline.bench.subset import Opener, Subset
from feedline.core.errors import DataError, FeedlineError, UsageError
from feedline.core.worker_count import available_cores
from feedline.formats.memory_limit import machine_memory
from feedline.jit.loading import Kernel
from feedline.stores.disk_usage import can_evict
from feedline.stores.objects import without_secrets


class OutOfTime(Exception):
    """The step does not fit what is left of the budget."""


_SLOW_SHARE = 0.0125
"""A cell that needs more of the budget for one epoch of the subset gets fewer samples."""
_EPOCHS = 100
"""The length of training that is assumed when a reader decides whether to load a Numba kernel."""


def work_of(opener: Opener, transform: Any, samples: int | None, fields: dict[str, Any]) -> Work:
    """Open the data for a consumer. This runs in the measuring process."""
    Kernel.epochs_expected = _EPOCHS
    work = first(Work(opener(), transform=loaded(transform), **fields), samples)
    return replace(work, data=counted(work.data, fields["scratch"])) if work.remote else work


@dataclass
class Runner:
    """Verifies and times cells. It calls `report` before each step, and `save` after it.

    The `deadline` is a time on the servers' clock.
    """

    subset: Subset
    settings: Settings
    conversions: Conversions
    servers: Servers
    deadline: float
    report: Callable[[str], None]

    def __post_init__(self) -> None:
        self.cells: dict[Key, Cell] = {}
        self.converted: dict[Storage, dict[str, Any]] = {}
        self.save: Callable[[], None] = lambda: None
        self.consumers = self.settings.consumer_classes()
        self._raw = dict.fromkeys((None, self.subset.spec.library), self.subset.opener())
        self._unusable: dict[Storage, Exception] = {}
        self._expected: dict[Storage, Digest] = {}

    @property
    def left(self) -> float:
        return self.deadline - self.servers.clock.now()

    def libraries(self, storage: Storage) -> Sequence[str | None]:
        """The storage libraries that are to read this storage, or [None] for local files."""
        if not (self.subset.remote if storage.raw else self.conversions.remote):
            return [None]
        return self.settings.storage_libraries or [self.subset.spec.library]

    def _kind(self, key: Key) -> type[Consumer]:
        kind, spec = self.consumers[key.consumer], self.subset.spec
        if not isinstance(spec, FileSpec):
            return kind
        return for_dataset_file(key.consumer, kind, spec.source, is_own(spec, key.storage.format))

    def runs_by_default(self, key: Key) -> bool:
        """Whether the cell is measured if the user names no consumers."""
        kind, format = self._kind(key), key.storage.format
        if not kind.default_for:
            return True
        own = self.subset.data.format if format == "raw" else format
        fits = own in kind.default_for and not self.subset.images
        return fits and not refusal(key, kind, self.subset.data.format)

    def apart(self, storage: Storage) -> bool:
        """Whether this is a copy that changes the data, and that the user did not ask for."""
        if self.settings.formats or storage.raw:
            return False
        crops = self.subset.crop is not None and self.conversions.stores_pixels(storage)
        return crops or storage.shrinks

    def cached_share(self, key: Key) -> float:
        """The share of reads that memory would serve, if this cell had all of the data."""
        subset = self.subset
        stored = self.converted.get(key.storage, {}).get("disk_bytes", subset.disk_bytes)
        scale = 0 if key.library else len(subset.whole) / len(subset.data)
        return epoch_prediction.cached_share(stored * scale, machine_memory())

    def predicted(self, cell: Cell) -> list[float]:
        twin = self.cells.get(replace(cell.key, cache="cold"))
        cold = twin.seconds if twin and twin.ok else []
        return epoch_prediction.blended(cell.seconds, cold, self.cached_share(cell.key))

    def cell(self, key: Key) -> Cell:
        if key not in self.cells:
            cell = self.cells[key] = Cell(key, self.choices(key)[0])
            cell.reason = refusal(key, self._kind(key), self.subset.data.format) or cell.reason
            if cell.open and key.cache == "cold" and not key.library and not can_evict():
                cell.reason = "this system cannot evict files from its page cache"
        return self.cells[key]

    def choices(self, key: Key) -> list[Parallelism]:
        """The worker counts to try, the likeliest first."""
        counts = self.settings.workers or self._kind(key).worker_counts(available_cores())
        ways = [Parallelism(count) for count in dict.fromkeys(counts)]
        own_code = key.storage.raw and self.subset.data.format == "python"
        runs_python = own_code or self.settings.transform
        if key.consumer == "feedline" and runs_python and ways[0].workers != 0:
            ways.insert(1, Parallelism(ways[0].workers, processes=True))
        return ways

    def _raw_opener(self, key: Key) -> Opener:
        if key.library not in self._raw:
            reopen = self.subset.through(key.library)
            data = self._run(key, lambda tell: reopen())
            self._raw[key.library] = functools.partial(open_data, data)
        return self._raw[key.library]

    def _make_work(self, cell: Cell, way: Parallelism) -> MakeWork:
        """It converts first, without a limit of time, if that has not been done."""
        key, conversion = cell.key, self._conversion(cell.key.storage, math.inf)
        opener = self.conversions.opener(key) if conversion else self._raw_opener(key)
        fields = {
            "batch_size": self.settings.batch_size,
            "workers": way.workers,
            "processes": way.processes,
            "crop": self.subset.crop if conversion is None else conversion.crop,
            "clip": self.subset.clips,
            "device": key.device,
            "return_type": key.return_type,
            "seed": self.settings.seed,
            "format": key.storage.format,
            "folder": None if key.library else conversion and conversion.folder,
            "scratch": self.conversions.own,
            "timed_with_transform": self.subset.transform is not None,
            "to": self.subset.recipe.to,
        }
        return functools.partial(work_of, opener, self.subset.transform, cell.samples, fields)

    def expected(self, storage: Storage = RAW) -> Digest:
        """The digest of the source's samples, against which every cell is verified.

        Shrunk photos have other pixels, so those come from the copy, as Pillow reads it.
        """
        storage = storage if storage.shrinks else RAW
        if storage not in self._expected:
            self.report("reading the reference")
            key = Key(storage, "", library=self.libraries(storage)[0] if storage.shrinks else None)
            way = Parallelism(0)
            make = self._make_work(Cell(key, way), way)
            task = functools.partial(untimed_checks.reference, make, self.subset.images)
            try:
                found = self.servers.get().run(task, min(self.settings.timeout, max(self.left, 5)))
            except TimedOut as failure:
                raise UsageError(
                    f"Reading {len(self.subset.data):,} samples once took too long: {failure}. "
                    "Raise --budget and --timeout, or lower --samples."
                ) from None
            except TaskFailed as failure:
                if isinstance(failure.error, FeedlineError):
                    raise failure.error from None
                raise DataError(f"{self.subset.spec.label} cannot be read: {failure}.") from None
            except (TypeError, AttributeError, pickle.PicklingError) as error:
                raise UsageError(
                    f"The data set or transform cannot be sent to a fresh process ({error}). "
                    'Name it as "module:object", so that each process makes its own.'
                ) from error
            if storage.shrinks:
                found = replace(found, hashes=self.expected().hashes)
            self._expected[storage] = found
        return self._expected[storage]

    def _conversion(self, storage: Storage, allowance: float) -> Conversion | None:
        if storage.raw:
            return None
        if storage in self._unusable:
            raise self._unusable[storage]
        if storage not in self.converted:
            self.report(f"converting to {storage}")
        seconds = min(allowance, self.left, self.settings.timeout * 10)
        for_budget = math.isfinite(self.deadline)
        try:
            done = self.conversions.get(storage, self.servers.get(), seconds, for_budget)
        except (CannotRun, TaskFailed) as error:
            failed = isinstance(error, TaskFailed)
            self._unusable[storage] = TaskFailed(f"converting failed: {error}") if failed else error
            raise self._unusable[storage] from None
        self.converted[storage] = done.costs
        return done

    def _run(self, key: Key, task: Callable[..., Any], watcher: Watcher | None = None) -> Any:
        kind = self._kind(key)
        to = self.subset.recipe.to
        hands_over = [to] * (key.consumer == "feedline" and to != "numpy")
        server = self.servers.get([*imports_of(key, kind), *hands_over])
        try:
            server.wait_until_ready(min(self.left, self.settings.timeout))
            # One cell that hangs must not take the others' time.
            share = self.settings.seconds / 3
            return server.run(task, min(self.left, self.settings.timeout, share), watcher)
        except TimedOut:
            if self.left > 0.1:
                raise
            raise OutOfTime from None

    @contextlib.contextmanager
    def _step(
        self, cell: Cell, expected_seconds: float, trial: Parallelism | None = None
    ) -> Iterator[None]:
        """Guard a step. An error fails the cell, or only rejects the `trial` of other workers."""
        if self.left < expected_seconds:
            raise OutOfTime
        try:
            yield
        except (CannotRun, TaskFailed, FeedlineError) as error:
            cause = getattr(error, "error", None) or error
            text = str(cause if isinstance(cause, CannotRun) else error)
            said = without_secrets(text, self.subset.spec.storage)
            if trial is not None and cell.ok:
                cell.rejected[trial] = said
            elif not isinstance(cause, CannotRun):
                prefix = "verification failed: " if isinstance(cause, Mismatch) else ""
                cell.status, cell.reason = "failed", prefix + said
            elif not cell.ok:
                cell.reason = said
        finally:
            self.save()

    def _verify(self, cell: Cell, way: Parallelism, allowance: float = math.inf) -> None:
        """Convert if need be, and check an epoch unless these workers have passed already."""
        key = cell.key
        self._conversion(key.storage, allowance)
        for twin in (self.cells.get(replace(key, cache=cache)) for cache in self.settings.cache):
            if twin is not None and twin.status != "failed" and way in twin.verified:
                cell.reader, cell.shuffle = twin.reader, twin.shuffle
                cell.verified = list(dict.fromkeys([*cell.verified, way]))
        if way not in cell.verified:
            self.report(f"checking {key}")
            cuts = self._kind(key).plain and not (cell.samples or cell.trials or cell.rounds)
            slow = _SLOW_SHARE * self.settings.seconds
            try:
                self._check(cell, way, slow if cuts else allowance / 2)
            except TaskFailed as failure:
                if not (cuts and isinstance(failure.error, untimed_checks.TooSlow)):
                    raise
                make, rate = self._make_work(cell, way), failure.error.args[1]
                task = functools.partial(untimed_checks.affordable, make, rate, slow / 3)
                cell.samples = self._run(key, task)
                self._check(cell, way, math.inf)
            cell.verified.append(way)

    def _check(self, cell: Cell, way: Parallelism, seconds: float) -> None:
        key, make = cell.key, self._make_work(cell, way)
        given = (self._kind(key), make, self.expected(key.storage), self.subset.images, seconds)
        cell.reader, cell.shuffle = self._run(key, functools.partial(untimed_checks.check, *given))

    def _round(self, cell: Cell, way: Parallelism) -> rounds.Round:
        key, make, monitor = cell.key, self._make_work(cell, way), Monitor()
        function = rounds.warm_round if key.cache == "warm" else rounds.cold_round
        kind, cache = self._kind(key), self.subset.cache if key.library else None
        whole = len(self.subset.whole)
        task = functools.partial(function, kind, make, self.settings.round_seconds, cache, whole)
        result: rounds.Round = self._run(key, task, monitor).share(len(self.subset.data), whole)
        return replace(result, peak_memory_bytes=monitor.peak_bytes, series=monitor.series)

    def cost(self, cell: Cell) -> float:
        """About how long one more round takes."""
        known = cell if cell.ok else self.cells.get(replace(cell.key, cache="warm"))
        epoch = known.mean_seconds if known and known.ok else 0
        epoch *= (cell.samples or len(self.subset.data)) / len(self.subset.data)
        return 0.3 + epoch + max(epoch, 3 * self.settings.round_seconds)

    def try_out(self, cell: Cell, way: Parallelism, allowance: float = math.inf) -> None:
        """Time one round with these workers, and keep them if they are the cell's best so far."""
        with self._step(cell, 2 * self.cost(cell), way):
            if cell.ok:  # Only a winner needs to be verified.
                self._conversion(cell.key.storage, allowance)
            else:
                self._verify(cell, way, allowance)
            self.report(f"measuring {cell.key}")
            trial = self._round(cell, way)
            # The automatic worker count is given up only for a clear gain.
            margin = 0.8 if cell.parallelism.workers is None else 1.0
            if not cell.ok or trial.seconds < margin * cell.mean_seconds:
                self._verify(cell, way, allowance)
                cell.parallelism, cell.rounds = way, []
            cell.trials[way] = trial
            cell.status, cell.reason = "ok", None

    def add_round(self, cell: Cell) -> None:
        with self._step(cell, self.cost(cell)):
            self._verify(cell, cell.parallelism)
            self.report(f"measuring {cell.key}, round {len(cell.rounds) + 1}")
            cell.rounds.append(self._round(cell, cell.parallelism))
            cell.status, cell.reason = "ok", None

    def add_unverified_round(self, cell: Cell) -> None:
        """For a cell that was verified on the subset. Its samples are still counted."""
        with self._step(cell, 0):
            cell.rounds.append(self._round(cell, cell.parallelism))
            cell.status, cell.reason = "ok", None

    def measure_waiting(self, cell: Cell, step_seconds: float) -> None:
        seconds = max(5 * self.settings.round_seconds, 3 * step_seconds)
        with self._step(cell, seconds + self.cost(cell)):
            self._verify(cell, cell.parallelism)
            self.report(f"feeding a step of {step_seconds:g} s from {cell.key}")
            kind, make = self._kind(cell.key), self._make_work(cell, cell.parallelism)
            task = functools.partial(rounds.waiting_share, kind, make, step_seconds, seconds)
            cell.waiting_share = self._run(cell.key, task)

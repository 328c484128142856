"""The rules of epochs: which comes next, where it stands, and how it is resumed."""

from __future__ import annotations

import contextlib
import functools
import time
import warnings
import weakref
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from feedline.core.arguments import integer
from feedline.core.batch import Batch
from feedline.core.errors import BadSampleError, FeedlineWarning, UsageError
from feedline.core.memory_pool import release_spare
from feedline.core.worker_count import available_cores
from feedline.loader.engine import Engine
from feedline.loader.epoch_pass import Pass
from feedline.loader.resume_state import State
from feedline.loader.stats import Stats, Tally, summarise
from feedline.order.plan import Epoch, Order, Plan, StreamPlan
from feedline.order.sharding import EpochSegment


@dataclass
class _Position:
    """`earlier` legs of `epoch` are done, and `steps` of the current leg's `total`.

    A flow's total is known only at its end.
    """

    epoch: Epoch
    earlier: tuple[EpochSegment, ...] = ()
    steps: int = 0
    total: int | None = None
    begun: bool = False
    """Whether a loop has taken this position, so that the next loop starts the next epoch."""
    closed: bool = False
    superseded: bool = False


def _loud_if_superseded(
    loop: Generator[Batch, None, None], at: _Position
) -> Generator[Batch, None, None]:
    yield from loop
    if at.superseded and at.steps != at.total:
        raise UsageError(
            "This loop was ended by a newer loop, set_epoch or load_state_dict on the same loader. "
            "To look at a batch, use loader.peek(). For two loops at once, make two loaders."
        )


class Epochs:
    def __init__(
        self,
        engine: Engine,
        order: Order,
        first: Epoch,
        segment: EpochSegment,
        rank: int,
        sampler: bool,
    ) -> None:
        self._engine = engine
        self._order = order
        self._first = first
        self._segment = segment
        self._rank = rank
        self._sampler = sampler
        self._at = _Position(first)
        self._loop: weakref.ref[Generator[Batch, None, None]] | None = None
        self._tally = Tally()
        self.errors: list[BadSampleError] = []

    def _start_of(self, number: int) -> _Position:
        return _Position(replace(self._first, number=number))

    def _upcoming(self) -> _Position:
        return self._start_of(self._at.epoch.number + 1) if self._at.begun else self._at

    def _segments(self, at: _Position) -> tuple[EpochSegment, ...]:
        return (*at.earlier, replace(self._segment, steps=at.steps))

    def _plan(self, at: _Position) -> Plan | StreamPlan:
        return self._order.plan(at.epoch, self._segments(at), self._rank)

    def _current(self) -> _Position:
        return self._at if self._live_loop() is not None else self._upcoming()

    @property
    def number(self) -> int:
        return self._current().epoch.number

    def __len__(self) -> int:
        return self._order.length(self._current().epoch, self._segment)

    def __iter__(self) -> Generator[Batch, None, None]:
        self._end_loop()
        at = self._upcoming()
        plan = self._plan(at)
        if plan.forced_filler:
            warnings.warn(
                "The rest of the resumed epoch cannot give every rank a sample in every step, "
                "so the last step has filler on some ranks. batch.padding marks it.",
                FeedlineWarning,
                stacklevel=3,
            )
        self._at, at.begun, at.total = at, True, plan.steps
        self._tally, self.errors = Tally(), []
        loop = self._run(plan, at, self._tally, self.errors)
        self._loop = weakref.ref(loop)
        return _loud_if_superseded(loop, at)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loop": None}

    def _run(
        self, plan: Plan | StreamPlan, at: _Position, tally: Tally, errors: list[BadSampleError]
    ) -> Generator[Batch, None, None]:
        engine, clock = self._engine, time.perf_counter
        deliver = engine.handover.deliver
        work = Pass(engine, plan, at.epoch, (len(at.earlier), self._rank, at.steps), tally.times)
        asked = clock()
        try:
            for result in work:
                for number, batch in enumerate(result.hand_out()):
                    if result.errors and number in result.errors:
                        placed = [engine.view.placed(error) for error in result.errors[number]]
                        engine.policy.admit(placed, errors)
                    batch = deliver(batch)
                    if not number:
                        tally.recent.append(batch.indices.copy())
                    at.steps += 1
                    given = clock()
                    tally.waited += given - asked
                    if not tally.batches:
                        tally.first_batch = tally.waited
                    tally.batches += 1
                    tally.samples += batch.size - batch.padding
                    yield batch
                    if at.closed:
                        return
                    asked = clock()
                    tally.consumer += asked - given
                if result.failure is not None:
                    raise result.failure
            at.total = at.steps
        finally:
            work.close(finished=at.steps == at.total)

    def _is_over(self, at: _Position) -> bool:
        if at.total is None and at.steps and not self._engine.view.pipe:
            at.total = self._plan(at).steps
        return at.steps == at.total

    def peek(self) -> Batch:
        """The batch that the running loop, or else the next loop, gives next."""
        running = self._live_loop() is not None and not self._is_over(self._at)
        at = replace(self._at if running else self._upcoming())
        plan = self._plan(at)
        at.total = plan.steps
        if isinstance(plan, StreamPlan):
            plan = replace(plan, preview=True)
        # An engine of its own in this thread, so that no count, process or thread is touched.
        twin = Epochs(
            self._engine.inline(),
            self._order,
            self._first,
            self._segment,
            self._rank,
            self._sampler,
        )
        for batch in twin._run(plan, at, Tally(), []):
            return batch
        raise UsageError("There is no batch to show: this epoch has no steps.")

    def set_epoch(self, number: int) -> None:
        number = integer("epoch", number)
        if self._at.begun or number != self._at.epoch.number:
            self._end_loop()
            self._at = self._start_of(number)

    @functools.cached_property
    def _fingerprint(self) -> str:
        return self._engine.view.fingerprint()

    def state_dict(self) -> dict[str, Any]:
        at = self._at
        if self._is_over(at):
            at = self._start_of(at.epoch.number + 1)
        segments = tuple(segment for segment in self._segments(at) if segment.steps)
        samples = len(self._engine.view.source)
        return State(self._fingerprint, samples, self._sampler, at.epoch, segments).to_dict()

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        state = State.from_dict(stored)
        self._require_fits(state)
        at = (
            _Position(state.epoch, state.segments)
            if state.segments
            else self._start_of(state.epoch.number)
        )
        if state.segments and replace(state.segments[-1], steps=0) == self._segment:
            at.earlier, at.steps = state.segments[:-1], state.segments[-1].steps
        # The saved run's seed holds for the later epochs too, as it would have without a break.
        at.epoch = replace(at.epoch, seed=state.epoch.seed)
        if state.segments and at.steps >= (self._plan(at).steps or 0):
            at = _Position(
                replace(self._first, seed=state.epoch.seed, number=state.epoch.number + 1)
            )
        self._end_loop()
        self._first = replace(self._first, seed=state.epoch.seed)
        self._at = at

    def _require_fits(self, state: State) -> None:
        samples = len(self._engine.view.source)
        if state.data != self._fingerprint:
            detail = f" ({state.samples:,} samples, and this has {samples:,})" * (
                state.samples != samples
            )
            raise UsageError(
                f"The state was saved for other data{detail}. Open the same data, or start "
                f"afresh with set_epoch({state.epoch.number})."
            )
        if state.sampler != self._sampler:
            how = "with" if state.sampler else "without"
            raise UsageError(f"The state was saved {how} a sampler. Make the loader {how} one.")
        if state.epoch.shuffle != self._first.shuffle:
            raise UsageError(
                f"The state was saved with shuffle={state.epoch.shuffle}. Pass the same."
            )
        for segment in state.segments if self._sampler else ():
            if segment.batch_size != self._segment.batch_size:
                raise UsageError(
                    f"With a sampler, an epoch resumes only with its batch size, "
                    f"{segment.batch_size}."
                )

    def stats(self) -> Stats:
        engine = self._engine
        workers = engine.batchers.count
        if engine.view.streams or not engine.view.source.blocks.single:
            workers = max(workers, engine.readers.count)
        own_code = engine.view.base.hints.user_code
        stats = summarise(self._tally, workers, engine.processes, available_cores(), own_code)
        view, recent = engine.view, list(self._tally.recent)
        if not recent or view.pipe or not (self._first.shuffle or self._sampler):
            return stats
        blocks = [view.source.blocks.holding(view.indices(own[own >= 0])) for own in recent]
        return replace(stats, blocks_per_batch=sum(len(set(b)) for b in blocks) / len(blocks))

    def _live_loop(self) -> Generator[Batch, None, None] | None:
        loop = None if self._loop is None else self._loop()
        return loop if loop is not None and getattr(loop, "gi_frame", None) is not None else None

    def _end_loop(self, superseded: bool = True) -> None:
        if (loop := self._live_loop()) is not None:
            self._at.closed, self._at.superseded = True, superseded
            with contextlib.suppress(ValueError):  # Another thread is in it, and will see `closed`.
                loop.close()

    def close(self) -> None:
        self._end_loop(superseded=False)
        self._engine.end_processes()
        self._engine.end_threads()
        release_spare()

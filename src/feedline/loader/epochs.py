"""The rules of epochs: which comes next, where it stands, and how it is resumed."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import time
import weakref
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from feedline.core.arguments import integer
from feedline.core.batch import Batch
from feedline.core.errors import BadSampleError, UsageError, warn
from feedline.core.memory_pool import release_spare
from feedline.loader.engine import Engine
from feedline.loader.epoch_pass import Pass
from feedline.loader.resume_state import State
from feedline.loader.stats import Stats, Tally, summarise
from feedline.order.endless import Endless
from feedline.order.plan import Cursor, Epoch, Order, Plan, StreamPlan
from feedline.order.sharding import EpochSegment
from feedline.sources.view import View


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
        sampler: bool | str,
        is_global: bool = False,
        data: View | None = None,
    ) -> None:
        """`data` is what the user opened, if that is not what the engine reads."""
        self._data = data or engine.view
        self._engine = engine
        self._order = order
        self._first = first
        self._segment = segment
        self._rank = rank
        self._sampler, self._global = sampler, is_global
        self._at = _Position(first)
        self._loop: weakref.ref[Generator[Batch, None, None]] | None = None
        self._told: object = None
        self._trainers_epoch: int | None = None
        self._just_loaded = self._just_resumed = self._counts_itself = False
        self._tally = Tally()
        self.errors: list[BadSampleError] = []

    def _start_of(self, number: int) -> _Position:
        return _Position(replace(self._first, number=number))

    def _following(self, at: _Position) -> _Position:
        epoch = replace(self._first, number=at.epoch.number + 1)
        return _Position(replace(epoch, origin=self._reached(at.epoch, self._segments(at))))

    def _reached(self, epoch: Epoch, segments: Sequence[EpochSegment]) -> Cursor | None:
        return self._order.reached(epoch, segments) if isinstance(self._order, Endless) else None

    def _upcoming(self) -> _Position:
        return self._following(self._at) if self._at.begun else self._at

    def _after(self, epoch: Epoch, segments: Sequence[EpochSegment]) -> _Position:
        """Where a loop continues that has delivered these segments."""
        done = tuple(segment for segment in segments if segment.steps)
        if done and replace(done[-1], steps=0) == self._segment:
            return _Position(epoch, done[:-1], done[-1].steps)
        return _Position(epoch, done)

    def _unless_over(self, at: _Position) -> _Position:
        started = at.steps or at.earlier
        return self._following(at) if started and at.steps >= (self._plan(at).steps or 0) else at

    def move_to(self, rank: int, world_size: int) -> None:
        """Go on as another rank, as after a resume. No loop may be running."""
        at, segments = self._at, self._segments(self._at)
        following = self._following(at) if at.begun else None
        self._rank, self._segment = rank, replace(self._segment, world_size=world_size)
        self._at = following or self._unless_over(self._after(at.epoch, segments))

    def skip_to(self, step: int) -> None:
        """Make the next loop start at this step of its epoch, unless it starts later."""
        self._end_loop()
        at = self._at = self._upcoming()
        at.steps = max(at.steps, step - sum(segment.steps for segment in at.earlier))

    @property
    def running(self) -> bool:
        return self._live_loop() is not None

    def is_over(self) -> bool:
        """Whether the latest loop has given its last batch."""
        return self._is_over(self._at)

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

    def check(self) -> None:
        """Raises or warns as the next loop would, and changes nothing."""
        self._checked_plan(self._upcoming())

    def _checked_plan(self, at: _Position) -> Plan | StreamPlan:
        plan, told = self._plan(at), (at.epoch, self._segments(at))
        if plan.forced_filler and told != self._told:
            self._told = told
            warn(
                f"The {'rest of the resumed ' * bool(at.earlier)}epoch cannot give every rank a "
                "sample in every step, so the last step has filler on some ranks. batch.padding "
                'marks it. Pass last="pad" or last="drop" to choose.'
            )
        return plan

    def __iter__(self) -> Generator[Batch, None, None]:
        self._end_loop()
        plan = self._checked_plan(at := self._upcoming())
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
        engine.handover.begin()
        asked, exiting = clock(), sys.is_finalizing
        try:
            for result in work:
                for number, batch in enumerate(result.hand_out()):
                    if result.errors and number in result.errors:
                        bad = result.errors[number]
                        engine.policy.admit(bad, errors)
                        if len(bad) == result.samples_each:
                            engine.policy.warn_of_empty_batch()
                    batch = deliver(batch)
                    if not number:
                        tally.recent.append(batch.indices.copy())
                    at.steps += 1
                    given = clock()
                    tally.waited += given - asked
                    if not tally.batches:
                        tally.first_batch = tally.waited
                    tally.batches += 1
                    tally.samples += batch.size - batch._padding
                    yield batch
                    if at.closed:
                        return
                    asked = clock()
                    tally.consumer += asked - given
                if result.failure is not None:
                    raise result.failure
            at.total = at.steps
        finally:
            if not exiting():  # By then, modules may have lost their names.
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
        twin = copy.copy(self)
        twin._engine = self._engine.inline()
        for batch in twin._run(plan, at, Tally(), []):
            return batch
        raise UsageError("There is no batch to show: this epoch has no steps.")

    def set_epoch(self, number: int) -> None:
        number = integer("epoch", number)
        at = self._at
        if at.begun or number != at.epoch.number:
            self._end_loop()
            goes_on = number == at.epoch.number + 1 and at.steps == at.total
            self._at = self._following(at) if goes_on else self._start_of(number)

    def follow_trainer(self, number: int, steps: float, steps_left: float) -> None:
        """`set_epoch` for a trainer whose count may be ahead of a loaded state's, or behind.

        Its epochs have `steps`, and it will take `steps_left` of this one.
        """
        at, last, self._trainers_epoch = self._at, self._trainers_epoch, number
        loaded, resumed = self._just_loaded, self._just_resumed
        self._just_loaded, self._just_resumed = False, loaded
        if self._engine.view.pipe and self.running:
            return  # Where there is no length, it fetches a batch before it names the epoch.
        if loaded and not at.begun:
            self._counts_itself = True
            if at.steps or at.earlier:
                self._fit_the_rest(steps, steps_left)
        elif last is None or number <= last:
            self._counts_itself = False
            self.set_epoch(number)
        elif resumed and at.begun and steps == len(self) and not self.is_over():
            # After a resume it may end an epoch early, even after one step. The rest comes next.
            self._end_loop()
            self._at = self._after(at.epoch, self._segments(at))
        else:
            # The shorter of two loaders has had several epochs in one of the trainer's.
            following = at.epoch.number + at.begun
            self.set_epoch(following if self._counts_itself else max(following, number))

    def _fit_the_rest(self, steps: float, steps_left: float) -> None:
        rest = (self._plan(self._at).steps or 0) - self._at.steps
        whole = steps == len(self)
        if whole and self._at.earlier and steps_left < rest:
            warn(
                f"The resumed epoch has {rest} steps left, and the trainer will take "
                f"{max(0, steps_left)}. The others use up its next epoch. Keep batch_size * "
                "world_size, or change it at an epoch's end, or train with steps=."
            )
        if steps_left <= 0 and not whole:
            self.set_epoch(self._at.epoch.number + 1)

    @functools.cached_property
    def _fingerprint(self) -> str:
        return self._data.fingerprint()

    def _state(self, at: _Position) -> State:
        segments = self._segments(at)
        origin = self._reached(at.epoch, [replace(segments[0], steps=0)])
        return State(
            self._fingerprint,
            len(self._data.source),
            self._sampler,
            replace(at.epoch, origin=origin),
            tuple(segment for segment in segments if segment.steps),
            self._global,
        )

    def state_dict(self) -> dict[str, Any]:
        return self._state(self._following(self._at) if self.is_over() else self._at).to_dict()

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        state = State.from_dict(stored)
        state.require_fits(self._state(self._start_of(0)), self._segment)
        self._end_loop()
        self._just_loaded = True
        # The saved run's seed holds for the later epochs too, as it would have without a break.
        self._first = replace(self._first, seed=state.epoch.seed)
        if state.epoch.origin is not None:  # A window may reach into the next loop.
            self._first = replace(self._first, capacity=state.epoch.capacity)
        elif not state.segments:
            self._at = self._start_of(state.epoch.number)
            return
        self._at = self._unless_over(self._after(state.epoch, state.segments))

    def stats(self) -> Stats:
        engine = self._engine
        workers = engine.batchers.count
        if engine.view.streams or not engine.view.source.blocks.single:
            workers = max(workers, engine.readers.count)
        own_code = engine.view.base.hints.user_code
        stats = summarise(self._tally, workers, engine.processes, engine.cores, own_code)
        view, recent = engine.view, list(self._tally.recent)
        if not recent or view.pipe or view is not self._data:
            return stats
        if not (self._first.shuffle or self._sampler):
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

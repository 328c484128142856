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
from feedline.loader.epoch_pass import Pass
from feedline.loader.persistent_workers import Engine
from feedline.loader.resume_state import State
from feedline.loader.stats import Stats, Tally, summarise
from feedline.order.fixed_steps import Endless
from feedline.order.plan import Cursor, Epoch, Order, Plan, StreamPlan
from feedline.order.sharding import EpochSegment
from feedline.sources.view import View


@dataclass
class Position:
    """The `earlier` segments of `epoch` are done, and `steps` of the current one's `total`.

    A stream's total is known only at its end.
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
    loop: Generator[Batch, None, None], at: Position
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
        self.at = Position(first)
        self._loop: weakref.ref[Generator[Batch, None, None]] | None = None
        self._told: object = None
        self._tally = Tally()
        self.errors: list[BadSampleError] = []

    def _start_of(self, number: int) -> Position:
        return Position(replace(self._first, number=number))

    def _following(self, at: Position) -> Position:
        epoch = replace(self._first, number=at.epoch.number + 1)
        return Position(replace(epoch, origin=self._reached(at.epoch, self._segments(at))))

    def _reached(self, epoch: Epoch, segments: Sequence[EpochSegment]) -> Cursor | None:
        return self._order.reached(epoch, segments) if isinstance(self._order, Endless) else None

    def _upcoming(self) -> Position:
        return self._following(self.at) if self.at.begun else self.at

    def _after(self, epoch: Epoch, segments: Sequence[EpochSegment]) -> Position:
        """Where a loop continues that has delivered these segments."""
        done = tuple(segment for segment in segments if segment.steps)
        if done and replace(done[-1], steps=0) == self._segment:
            return Position(epoch, done[:-1], done[-1].steps)
        return Position(epoch, done)

    def _unless_over(self, at: Position) -> Position:
        started = at.steps or at.earlier
        return self._following(at) if started and at.steps >= (self._plan(at).steps or 0) else at

    def move_to(self, rank: int, world_size: int) -> None:
        """Go on as another rank, as after a resume. No loop may be running."""
        at, segments = self.at, self._segments(self.at)
        following = self._following(at) if at.begun else None
        self._rank, self._segment = rank, replace(self._segment, world_size=world_size)
        self.at = following or self._unless_over(self._after(at.epoch, segments))

    def skip_to(self, step: int) -> None:
        """Make the next loop start at this step of its epoch, unless it starts later."""
        self._end_loop()
        at = self.at = self._upcoming()
        at.steps = max(at.steps, step - sum(segment.steps for segment in at.earlier))

    @property
    def running(self) -> bool:
        return self._live_loop() is not None

    def is_over(self) -> bool:
        """Whether the latest loop has given its last batch."""
        at = self.at
        if at.total is None and at.steps and not self._engine.view.pipe:
            at.total = self._plan(at).steps
        return at.steps == at.total

    def _segments(self, at: Position) -> tuple[EpochSegment, ...]:
        return (*at.earlier, replace(self._segment, steps=at.steps))

    def _plan(self, at: Position) -> Plan | StreamPlan:
        return self._order.plan(at.epoch, self._segments(at), self._rank)

    def _current(self) -> Position:
        return self.at if self.running else self._upcoming()

    @property
    def number(self) -> int:
        return self._current().epoch.number

    def __len__(self) -> int:
        return self._order.length(self._current().epoch, self._segment)

    def check(self) -> None:
        """Raises or warns as the next loop would, and changes nothing."""
        self._checked_plan(self._upcoming())

    def _checked_plan(self, at: Position) -> Plan | StreamPlan:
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
        self.at, at.begun, at.total = at, True, plan.steps
        self._tally, self.errors = Tally(), []
        loop = self._run(plan, at, self._tally, self.errors)
        self._loop = weakref.ref(loop)
        return _loud_if_superseded(loop, at)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loop": None}

    def _run(
        self, plan: Plan | StreamPlan, at: Position, tally: Tally, errors: list[BadSampleError]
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

    def peek(self) -> Batch:
        """The batch that the running loop, or else the next loop, gives next."""
        running = self.running and not self.is_over()
        at = replace(self.at if running else self._upcoming())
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
        at = self.at
        if at.begun or number != at.epoch.number:
            self._end_loop()
            if isinstance(self._order, Endless) and at.epoch.origin is not None:
                # Only its origin knows of earlier batch sizes. The rest of this loop is skipped.
                steps = max(at.steps, self._order.steps - sum(each.steps for each in at.earlier))
                at = replace(at, steps=steps, total=steps)
            goes_on = number == at.epoch.number + 1 and at.steps == at.total
            self.at = self._following(at) if goes_on else self._start_of(number)

    def take_up_again(self) -> None:
        """Make the next loop continue where the latest one stands."""
        self._end_loop()
        self.at = self._after(self.at.epoch, self._segments(self.at))

    def steps_left(self) -> int:
        return (self._plan(self.at).steps or 0) - self.at.steps

    @functools.cached_property
    def _fingerprint(self) -> str:
        return self._data.fingerprint()

    def _state(self, at: Position) -> State:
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
        return self._state(self._following(self.at) if self.is_over() else self.at).to_dict()

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        state = State.from_dict(stored)
        state.require_fits(self._state(self._start_of(0)), self._segment)
        self._end_loop()
        # The saved run's seed holds for the later epochs too, as it would have without a break.
        self._first = replace(self._first, seed=state.epoch.seed)
        if state.epoch.origin is not None:  # A window may reach into the next loop.
            self._first = replace(self._first, capacity=state.epoch.capacity)
        elif not state.segments:
            self.at = self._start_of(state.epoch.number)
            return
        self.at = self._unless_over(self._after(state.epoch, state.segments))

    def stats(self) -> Stats:
        engine = self._engine
        view, workers = engine.view, engine.batchers.count
        if view.streams or not view.source.blocks.single:
            workers = max(workers, engine.readers.count)
        own_code = view.base.hints.user_code
        stats = summarise(self._tally, workers, engine.processes, engine.cores, own_code)
        recent, shuffled = list(self._tally.recent), self._first.shuffle or self._sampler
        if not (recent and shuffled) or view.pipe or view is not self._data:
            return stats
        blocks = [view.source.blocks.holding(view.indices(own[own >= 0])) for own in recent]
        return replace(stats, blocks_per_batch=sum(len(set(b)) for b in blocks) / len(blocks))

    def _live_loop(self) -> Generator[Batch, None, None] | None:
        loop = None if self._loop is None else self._loop()
        return loop if loop is not None and getattr(loop, "gi_frame", None) is not None else None

    def _end_loop(self, superseded: bool = True) -> None:
        if (loop := self._live_loop()) is not None:
            self.at.closed, self.at.superseded = True, superseded
            with contextlib.suppress(ValueError):  # Another thread is in it, and will see `closed`.
                loop.close()

    def close(self) -> None:
        self._end_loop(superseded=False)
        self._engine.end_processes()
        self._engine.end_threads()
        release_spare()

"""`steps=`: loops of a fixed length, which continue one endless stream of epochs.

An `Epoch` here is a loop, and its `origin` is where in the stream that loop starts.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from feedline.core.errors import UsageError
from feedline.core.ragged import Indices
from feedline.order.deal_to_ranks import Deal, Dealt
from feedline.order.plan import Cursor, Epoch, Plan
from feedline.order.sharding import BatchRun, EpochSegment, Span
from feedline.order.shuffle_windows import Window


@dataclass(frozen=True)
class Endless(ABC):
    steps: int

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        return self.steps

    def reached(self, loop: Epoch, segments: Sequence[EpochSegment]) -> Cursor:
        """Where the stream stands after these segments of a loop."""
        cursor = loop.origin
        if cursor is None:
            earlier = replace(segments[0], steps=loop.number * self.steps)
            cursor = self._advanced(Cursor(), earlier, loop)
        for segment in segments:
            cursor = self._advanced(cursor, segment, loop) if segment.steps else cursor
        return cursor

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan:
        steps = max(0, self.steps - sum(segment.steps for segment in segments[:-1]))
        left = replace(segments[-1], steps=max(0, steps - segments[-1].steps))
        return replace(self._plan(self.reached(epoch, segments), left, epoch, rank), steps=steps)

    @abstractmethod
    def _advanced(self, cursor: Cursor, segment: EpochSegment, loop: Epoch) -> Cursor: ...

    @abstractmethod
    def _plan(self, cursor: Cursor, segment: EpochSegment, loop: Epoch, rank: int) -> Plan:
        """The next `segment.steps` steps."""


class Dealer(Protocol):
    @property
    def total(self) -> int:
        """The samples of an epoch."""

    @property
    def repeats(self) -> bool:
        """As for an `EpochSequence`."""

    def dealt_windows(
        self, epoch: Epoch, earlier: Sequence[Dealt], deal: Deal, rank: int, span: Span
    ) -> Iterator[Window]:
        """The rank's samples within a span of those that the `earlier` deals have left."""


@dataclass(frozen=True)
class EndlessSamples(Endless):
    """A step that an epoch cannot fill takes the rest from the next."""

    dealer: Dealer

    def _total(self) -> int:
        if not self.dealer.total:
            raise UsageError("The data set has no samples, so it cannot fill steps=.")
        return self.dealer.total

    @staticmethod
    def _open(cursor: Cursor, segment: EpochSegment) -> tuple[tuple[Dealt, ...], Dealt]:
        """The deals that are over, and the one that goes on."""
        fresh = Dealt(segment.world_size, segment.batch_size, 0)
        if cursor.dealt and cursor.dealt[-1]._replace(samples=0) == fresh:
            return cursor.dealt[:-1], cursor.dealt[-1]
        return cursor.dealt, fresh

    def _advanced(self, cursor: Cursor, segment: EpochSegment, loop: Epoch) -> Cursor:
        earlier, own = self._open(cursor, segment)
        own = own._replace(samples=own.samples + segment.steps * own.deal.step)
        epochs, rest = divmod(sum(each.samples for each in (*earlier, own)), self._total())
        dealt = (own._replace(samples=rest),) if epochs else (*earlier, own)
        return Cursor(cursor.epoch + epochs, dealt if rest else ())

    def _plan(self, cursor: Cursor, segment: EpochSegment, loop: Epoch, rank: int) -> Plan:
        done, total = sum(each.samples for each in cursor.dealt), self._total()
        deal = Deal(segment.world_size, segment.batch_size)

        def places(turns: Indices) -> Indices:
            return done + deal.place_of(rank, turns)

        return Plan(
            segment.steps,
            [BatchRun(segment.steps, segment.batch_size)],
            self._windows(cursor, segment, loop, rank),
            epochs=lambda turns: cursor.epoch + places(turns) // total,
            positions=(lambda turns: places(turns) % total) if self.dealer.repeats else None,
        )

    def _windows(
        self, cursor: Cursor, segment: EpochSegment, loop: Epoch, rank: int
    ) -> Iterator[Window]:
        earlier, own = self._open(cursor, segment)
        number, deal, start = cursor.epoch, own.deal, own.samples
        wanted = segment.steps * deal.step
        while wanted:
            left = self.dealer.total - sum(each.samples for each in earlier)
            stop = min(left, start + wanted)
            epoch = replace(loop, number=number)
            yield from self.dealer.dealt_windows(epoch, earlier, deal, rank, (start, stop))
            wanted -= stop - start
            deal = deal._replace(offset=(deal.offset + left) % deal.step)
            number, earlier, start = number + 1, (), 0

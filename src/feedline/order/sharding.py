"""How an epoch's samples are shared between ranks and cut into steps.

An epoch is one sequence of *slots*. Each rank owns a run of them and delivers it from the front.
When the world size or the batch size changes, what is left of all runs is joined and shared out
again. So a list of `EpochSegment`s says exactly what has been delivered, in a few numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.ragged import Indices, edges

Span: TypeAlias = tuple[int, int]
LAST = ("short", "drop", "pad")


@dataclass(frozen=True)
class EpochSegment:
    """A part of an epoch under one setting, in which every rank took `steps` steps."""

    world_size: int
    batch_size: int
    last: str
    steps: int = 0


class BatchRun(NamedTuple):
    """`steps` batches, each of `samples` samples and then `filler` filler."""

    steps: int
    samples: int
    filler: int = 0


def borders(total: int, world_size: int) -> Indices:
    """Where each rank's share starts, and where the last ends. Shares differ by at most 1."""
    ranks = np.arange(world_size + 1, dtype=np.int64)
    return ranks * (total // world_size) + np.minimum(ranks, total % world_size)


def step_count(total: int, segment: EpochSegment) -> int:
    each_step = segment.world_size * segment.batch_size
    return total // each_step if segment.last == "drop" else -(-total // each_step)


def needs_filler(total: int, segment: EpochSegment) -> bool:
    """Whether short batches cannot give every rank a sample in every step."""
    return segment.last == "short" and total // segment.world_size < step_count(total, segment)


def uneven(what: str, segment: EpochSegment) -> UsageError:
    return UsageError(
        f"{what} cannot give {segment.world_size} ranks the same number of steps with a batch size "
        f'of {segment.batch_size}. Pass last="pad" to add marked filler, or last="drop".'
    )


def runs(total: int, share: int, segment: EpochSegment) -> list[BatchRun]:
    """The batches of a rank that owns `share` of `total` samples."""
    steps, size = step_count(total, segment), segment.batch_size
    if not steps or share >= steps * size:
        return [BatchRun(steps, size)]
    rest = share - (steps - 1) * size
    if segment.last == "pad":
        return [BatchRun(steps - 1, size), BatchRun(1, rest, size - rest)]
    if rest:
        return [BatchRun(steps - 1, size), BatchRun(1, rest)]
    if share >= steps:
        return [BatchRun(steps - 2, size), BatchRun(1, size - size // 2), BatchRun(1, size // 2)]
    return [BatchRun(steps - 1, size), BatchRun(1, 0, 1)]


def after(all_runs: Sequence[BatchRun], steps: int) -> tuple[int, list[BatchRun]]:
    """How many samples the first `steps` steps hold, and the runs that follow them."""
    samples, rest = 0, []
    for run in all_runs:
        taken = min(steps, run.steps)
        samples, steps = samples + taken * run.samples, steps - taken
        if taken < run.steps:
            rest.append(run._replace(steps=run.steps - taken))
    return samples, rest


class Slots:
    """Some slots of an epoch, as spans in ascending order."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans
        self._edges = edges([stop - start for start, stop in spans])
        self.total = int(self._edges[-1])

    def between(self, start: int, stop: int) -> list[Span]:
        """The spans of the slots that come `start`-th up to `stop`-th."""
        out = []
        number = int(np.searchsorted(self._edges, start, "right")) - 1
        while start < stop:
            shift = self._spans[number][0] - int(self._edges[number])
            end = min(stop, int(self._edges[number + 1]))
            out.append((start + shift, end + shift))
            start, number = end, number + 1
        return out

    def left_after(self, segment: EpochSegment) -> Slots:
        limits = borders(self.total, segment.world_size)
        shares = (runs(self.total, share, segment) for share in np.diff(limits).tolist())
        return self.without(limits, np.array([after(own, segment.steps)[0] for own in shares]))

    def without(self, limits: Indices, delivered: Indices) -> Slots:
        """What is left when each share between the `limits` has `delivered` so many."""
        rests = zip((limits[:-1] + delivered).tolist(), limits[1:].tolist(), strict=True)
        return Slots([span for rest in rests for span in self.between(*rest)])

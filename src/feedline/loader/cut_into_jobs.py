"""Cutting a plan's windows into jobs: runs of batches that one worker makes in one go."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows
from feedline.order.plan import IndexedRows
from feedline.order.sharding import BatchRun, EpochSegment
from feedline.order.sharding import runs as runs_of

_AHEAD_BYTES = 64 << 20
_LEAST_SECONDS = 0.002
_BRIEF_SECONDS = 0.003


class ReadyWindow(Protocol):
    """A window from which jobs take their samples."""

    @property
    def size(self) -> int: ...

    def take(self, span: slice) -> tuple[Indices, Rows | None]:
        """The indices of the samples with these turns, and their rows if it holds them."""


@dataclass(frozen=True)
class LoadedWindow:
    """A window by column. Without `rows`, each job reads its own samples."""

    members: Indices
    size: int
    order: Indices | None = None
    rows: Rows | None = None

    def take(self, span: slice) -> tuple[Indices, Rows | None]:
        picked = span if self.order is None else self.order[span]
        return self.members[picked], None if self.rows is None else self.rows.take(picked)


@dataclass(frozen=True)
class Job:
    """The batches of `run`, from this segment's `step` and this plan's `offset`-th sample on."""

    run: BatchRun
    step: int
    offset: int
    parts: Sequence[tuple[ReadyWindow, slice]]

    @property
    def samples(self) -> int:
        return self.run.steps * self.run.samples

    def contents(self) -> tuple[Indices, Rows | None]:
        """The samples' indices, and their rows if their windows hold them."""
        taken = [window.take(span) for window, span in self.parts]
        if len(taken) == 1:
            return taken[0]
        indices = np.concatenate([np.empty(0, np.int64), *(own for own, _ in taken)])
        pieces = [rows for _, rows in taken if rows is not None]
        return indices, Rows.join(pieces) if pieces else None


class Grouping:
    """How many batches make a job.

    A hand-over between threads costs more than gathering a batch of short rows, so batches
    travel in groups that take about `seconds` to make. The grouping never changes a batch.
    """

    def __init__(self, seconds: float, workers: int) -> None:
        self._seconds = seconds
        self._shares = 2 * max(1, workers)
        # A lone worker waits for no other's GIL at a hand-over, so larger jobs gain it nothing.
        self._most_bytes = max(_AHEAD_BYTES // (workers + 2), 4 << 20) if workers > 1 else 12 << 20
        self._samples = 1
        self._pace = math.inf
        self.least = 1

    def steps(self, run: BatchRun, left: int) -> int:
        """With `left` steps to go. Jobs get smaller at the end, so that workers finish together."""
        size = max(1, run.samples)
        samples = min(
            self._samples, max(left * size // self._shares, int(_LEAST_SECONDS / self._pace))
        )
        return min(left, max(-(-self.least // size), samples // size))

    def is_brief(self, samples: int) -> bool:
        """Whether so many are made sooner than threads start."""
        return samples * self._pace < _BRIEF_SECONDS

    def learn(self, samples: int, seconds: float, nbytes: int) -> None:
        if samples:
            # One job that was held up says little.
            self._pace = min(max(seconds, 1e-6) / samples, 1.5 * self._pace)
            by_size = samples * self._most_bytes / max(nbytes, 8 * samples)
            most = 8 * max(samples, self._samples)
            self._samples = int(min(self._seconds / self._pace, by_size, most))


def cut(
    runs: Sequence[BatchRun], windows: Iterator[ReadyWindow], step: int, grouping: Grouping
) -> Iterator[Job]:
    nothing: ReadyWindow = LoadedWindow(np.empty(0, np.int64), 0)
    window, at, offset = nothing, 0, 0
    for run in runs:
        left = run.steps
        while left:
            if run.samples and at == window.size:
                window = nothing  # The old window may be freed while the next one loads.
                window, at = next(windows), 0
            steps = grouping.steps(run, left)
            if run.samples and grouping.least == 1:
                # A batch that spans two windows is copied together, so it goes alone.
                steps = min(steps, max(1, (window.size - at) // run.samples))
            parts = []
            needed = steps * run.samples
            while needed:
                if at == window.size:
                    window, at = next(windows), 0
                count = min(needed, window.size - at)
                parts.append((window, slice(at, at + count)))
                at, needed = at + count, needed - count
            yield Job(run._replace(steps=steps), step, offset, parts)
            left, step, offset = left - steps, step + steps, offset + steps * run.samples


def cut_stream(
    stretches: Iterable[IndexedRows], segment: EpochSegment, grouping: Grouping
) -> Iterator[Job]:
    """Whole batches as their samples arrive. Only the end tells what the last one is like."""
    size, step, count = segment.batch_size, 0, 0
    held: list[LoadedWindow] = []
    for stretch in stretches:
        held.append(LoadedWindow(stretch.indices, stretch.rows.size, rows=stretch.rows))
        count += stretch.rows.size
        if count >= -(-grouping.least // size) * size:
            steps, count = divmod(count, size)
            yield from cut([BatchRun(steps, size)], iter(held), step, grouping)
            rest = stretch.take(slice(stretch.rows.size - count, None))
            held = [LoadedWindow(rest.indices, count, rows=rest.rows)] if count else []
            step += steps
    yield from cut(runs_of(count, count, segment), iter(held), step, grouping)

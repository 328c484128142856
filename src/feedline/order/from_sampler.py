"""The order that a user's sampler gives."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.ragged import Indices, edges, ranges
from feedline.order import sharding
from feedline.order.deal_to_ranks import Dealt
from feedline.order.fixed_steps import Endless
from feedline.order.plan import Cursor, Epoch, Plan
from feedline.order.sharding import BatchRun, EpochSegment, Span
from feedline.order.shuffle_windows import Window, stretches, window_of
from feedline.sources.view import View

Batches: TypeAlias = Callable[[int, int], Sequence[Indices]]
"""From a seed and an epoch to each batch's positions."""


class KnownSampler(ABC):
    """A sampler that a saved state can tell from others."""

    @abstractmethod
    def _settings(self) -> str:
        """All that its batches depend on, beside the arguments of its call."""


class SamplerOrder:
    """Ranks take the sampler's batches in turn. A batch is a span of the sampler's output."""

    def __init__(self, view: View, batches: Batches, read_samples: int) -> None:
        self._view = view
        self._batches = batches
        self._read_samples = read_samples
        self._latest: tuple[tuple[int, int], Indices, list[Span]] | None = None

    def sample(self, epoch: Epoch) -> tuple[Indices, list[Span]]:
        key = (epoch.seed, epoch.number)
        if self._latest is None or self._latest[0] != key:
            batches = self._batches(*key)
            limits = edges([len(batch) for batch in batches]).tolist()
            positions = np.concatenate([np.empty(0, np.int64), *batches])
            self._latest = (key, positions, list(itertools.pairwise(limits)))
        return self._latest[1:]

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        return len(_deal(self.sample(epoch)[1], segment)) // segment.world_size

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> Plan:
        positions, batches = self.sample(epoch)
        for earlier in segments[:-1]:
            dealt = _deal(batches, earlier)
            left = dealt[earlier.steps * earlier.world_size :] + batches[len(dealt) :]
            batches = [batch for batch in left if batch[0] < batch[1]]
        segment = segments[-1]
        dealt = _deal(batches, segment)
        forced = segment.last == "short" and any(start == stop for start, stop in dealt)
        if forced and len(segments) == 1:
            raise sharding.uneven(f"The sampler's {len(batches)} batches", segment)
        mine = dealt[rank :: segment.world_size][segment.steps :]
        runs, draws = _runs(mine, segment.batch_size if segment.last == "pad" else 1)
        windows = self.windows(positions[draws], epoch.capacity)
        return Plan(len(dealt) // segment.world_size, runs, windows, forced, draws)

    def windows(self, positions: Indices, capacity: int) -> Iterator[Window]:
        blocks, indices = self._view.source.blocks, self._view.indices(positions)
        for start, stop in stretches([(0, len(indices))], capacity):
            yield window_of(blocks, indices[start:stop], self._read_samples)


@dataclass(frozen=True)
class EndlessBatches(Endless):
    """With `steps=`: the ranks take the batches of one epoch after the other in turn."""

    sampler: SamplerOrder

    def _epochs(
        self, cursor: Cursor, loop: Epoch
    ) -> Iterator[tuple[int, int, Indices, list[Span]]]:
        """From the cursor on: each epoch's number, how many batches are done, and its output."""
        done = sum(each.samples for each in cursor.dealt)
        for number in itertools.count(cursor.epoch):
            positions, batches = self.sampler.sample(replace(loop, number=number))
            if not batches:
                raise UsageError(f"The sampler yields no batch in epoch {number}, for steps=.")
            yield number, done, positions, batches
            done = 0

    def _advanced(self, cursor: Cursor, segment: EpochSegment, loop: Epoch) -> Cursor:
        left, epochs = segment.steps * segment.world_size, self._epochs(cursor, loop)
        while left:
            number, done, _, batches = next(epochs)
            done, left = done + left, max(0, done + left - len(batches))
            within = done < len(batches)
            dealt = Dealt(1, segment.batch_size, done)  # Here it counts batches.
            cursor = Cursor(number, (dealt,)) if within else Cursor(number + 1)
        return cursor

    def _plan(self, cursor: Cursor, segment: EpochSegment, loop: Epoch, rank: int) -> Plan:
        every = (
            (number, positions, batch)
            for number, done, positions, batches in self._epochs(cursor, loop)
            for batch in batches[done:]
        )
        ranks = segment.world_size
        mine = list(itertools.islice(every, rank, segment.steps * ranks, ranks))
        runs, draws = _runs([batch for _, _, batch in mine], 0)
        chosen = [own[slice(*batch)] for _, own, batch in mine]
        windows = self.sampler.windows(np.concatenate([draws[:0], *chosen]), loop.capacity)
        epochs = np.repeat([number for number, _, _ in mine], list(map(len, chosen)))
        return Plan(segment.steps, runs, windows, draws=draws, epochs=epochs.take)


def _runs(batches: Sequence[Span], least: int) -> tuple[list[BatchRun], Indices]:
    """The batches, filled up to `least` samples, and their places in the sampler's output."""
    starts, stops = np.array(batches, np.int64).reshape(-1, 2).T
    equal = itertools.groupby((stops - starts).tolist())
    runs = [BatchRun(len(list(own)), size, max(0, least - size)) for size, own in equal]
    return runs, ranges(starts, stops - starts)


def _deal(batches: list[Span], segment: EpochSegment) -> list[Span]:
    """The batches in whole rounds of one for each rank. An empty span stands for filler."""
    odd = len(batches) % segment.world_size
    if not odd or segment.last == "drop":
        return batches[: len(batches) - odd]
    dealt = batches + [(0, 0)] * (segment.world_size - odd)
    if segment.last == "short":
        for place in range(max(len(batches), segment.world_size), len(dealt)):
            start, stop = dealt[place - segment.world_size]
            middle = stop - (stop - start) // 2
            dealt[place - segment.world_size], dealt[place] = (start, middle), (middle, stop)
    return dealt

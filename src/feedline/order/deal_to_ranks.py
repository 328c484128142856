"""Dealing a sequence of samples to the ranks, a batch each in turn."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from feedline.core.ragged import Indices


class Deal(NamedTuple):
    """`offset` samples of the first step came from the epoch before."""

    world_size: int
    batch_size: int
    offset: int = 0

    @property
    def step(self) -> int:
        """How many samples all ranks take together."""
        return self.world_size * self.batch_size

    def share(self, rank: Any, stop: int) -> Any:
        """How many of the first `stop` samples a rank gets, or each of an array of ranks."""

        def before(place: int) -> Any:
            steps, rest = divmod(place, self.step)
            begun = np.clip(rest - rank * self.batch_size, 0, self.batch_size)
            return steps * self.batch_size + begun

        return before(self.offset + stop) - before(self.offset)

    def places(self, rank: int, start: int, stop: int) -> Indices:
        """Those from `start` to `stop` that are this rank's."""
        passed = Deal(self.world_size, self.batch_size).share(rank, self.offset)
        turns = np.arange(self.share(rank, start), self.share(rank, stop))
        return self.place_of(rank, passed + turns)

    def place_of(self, rank: int, turns: Indices) -> Indices:
        """Where the samples stand that a rank takes in these turns, from the first step's start."""
        steps, rest = np.divmod(turns, self.batch_size)
        places: Indices = steps * self.step + rest + (rank * self.batch_size - self.offset)
        return places


class Dealt(NamedTuple):
    """So many `samples` of an epoch were dealt, up to the end of a step."""

    world_size: int
    batch_size: int
    samples: int

    @property
    def deal(self) -> Deal:
        step = self.world_size * self.batch_size
        return Deal(self.world_size, self.batch_size, -self.samples % step)

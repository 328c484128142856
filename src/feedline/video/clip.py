"""Which frames of a video are delivered."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from feedline.core.arguments import integer
from feedline.core.errors import UsageError

MOST_FRAMES = 1_000_000
"""In one file: nine hours at 30 a second."""


@dataclass(frozen=True)
class Clip:
    """uint8 RGB as (frames, height, width, 3), from the start or from a `random` place.

    It takes every `stride`-th frame in the order of display. A short video repeats its last.
    """

    frames: int
    stride: int = 1
    random: bool = False
    loader_argument: ClassVar[str] = "clip"
    kind: ClassVar[str] = "video"

    def __post_init__(self) -> None:
        integer("stride", self.stride, 1)
        if integer("frames", self.frames, 1) > MOST_FRAMES:
            raise UsageError(f"frames must be at most {MOST_FRAMES:,}, not {self.frames!r}.")

    def choose(self, count: int, draw: float) -> list[int]:
        """The frames' numbers in a video of `count`. `draw` is at least 0, and less than 1."""
        start = int(draw * max(1, count - (self.frames - 1) * self.stride))
        return [min(start + step * self.stride, count - 1) for step in range(self.frames)]

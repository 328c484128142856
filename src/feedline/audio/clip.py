"""Which part of a sound is delivered, and in what form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from feedline.core import arguments
from feedline.core.errors import UsageError

MOST_VALUES = 1 << 28
"""In one clip, before or after resampling: 1 GiB, or 4.6 hours of one channel at 16 kHz."""
MOST_RATE = 768_000


@dataclass(frozen=True)
class Clip:
    """float32 between -1 and 1, as (samples,), or without `mono` as (channels, samples).

    It has `seconds` from the start or from a `random` place, padded with zeros. Without `seconds`
    it is the whole sound, and batches are Ragged. Without `rate`, nothing is resampled.
    """

    seconds: float | None = None
    rate: int | None = None
    mono: bool = True
    random: bool = False
    loader_argument: ClassVar[str] = "clip"
    kind: ClassVar[str] = "audio"

    def __post_init__(self) -> None:
        if self.rate is not None and arguments.integer("rate", self.rate, 1) > MOST_RATE:
            raise UsageError(f"rate must be at most {MOST_RATE:,}, not {self.rate!r}.")
        if self.seconds is None:
            if self.random:
                raise UsageError("A random clip needs a length. Pass seconds=.")
        elif arguments.seconds("seconds", self.seconds) * (self.rate or 1) > MOST_VALUES:
            raise UsageError(f"A clip has at most {MOST_VALUES:,} samples. Pass fewer seconds.")

    def samples(self, rate: int) -> int | None:
        return None if self.seconds is None else max(1, round(self.seconds * rate))

    @property
    def needs_example(self) -> bool:
        """Whether a batch has a fixed shape that only the files can tell."""
        return self.seconds is not None and (self.rate is None or not self.mono)


@dataclass(frozen=True)
class FittedClip(Clip):
    """With the rate and the count of channels of each column's first sound."""

    examples: Mapping[str, tuple[int, int]] = field(default_factory=dict, hash=False)

    @property
    def needs_example(self) -> bool:
        return False

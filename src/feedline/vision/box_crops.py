"""Crops for detection. They scale both axes alike, so objects keep their shape."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from feedline.core.arguments import choice, integer
from feedline.core.errors import UsageError
from feedline.vision.crops import Crop, Region, fix_size, interval, is_number, share

if TYPE_CHECKING:
    from numpy.random import Generator

# Only `random()` is drawn: NumPy may change its other methods between versions.

_SIDES: dict[str, Any] = {"longer": max, "shorter": min, "sqrt": lambda w, h: math.sqrt(w * h)}


def _whole(draw: float, one: float, other: float) -> int:
    """A whole number between the two, which are included."""
    low, high = sorted((int(one), int(other)))
    return low + int(draw * (high - low + 1))


def _target(boxes: Any, draw: float) -> list[float] | None:
    """A random box that has an area."""
    usable = [] if boxes is None else [box for box in boxes.tolist() if box[2] > 0 and box[3] > 0]
    return usable[int(draw * len(usable))] if usable else None


def _window(
    size: tuple[int, int], target: Sequence[float], scale: float, draws: Sequence[float]
) -> Region:
    """A window on the scaled image that holds the target, or else lies within it."""
    corner = []
    for start, length, side, draw in zip(target, target[2:], size[::-1], draws, strict=False):
        first, stop = math.floor(start * scale), math.ceil((start + length) * scale)
        corner.append((first - _whole(draw, 0, side - (stop - first))) / scale)
    return Region(corner[0], corner[1], size[1] / scale, size[0] / scale, size)


@dataclass(frozen=True)
class RandomBoxCrop(Crop):
    """`size` pixels around a random box, of the image scaled by a random factor within `scale`.

    The image is scaled with the probability `p`. Without boxes, the window lies anywhere.
    """

    size: Any
    scale: tuple[float, float] = (0.5, 1.5)
    p: float = 1.0
    antialias: bool = True

    def __post_init__(self) -> None:
        fix_size(self)
        interval("scale", self.scale)
        share("p", self.p)

    def choose(self, image_size: tuple[int, int], boxes: Any, rng: Generator) -> Region:
        scales, factor, box, *place = rng.random(5).tolist()
        low, high = self.scale
        scale = low + factor * (high - low) if scales < self.p else 1.0
        return _window(self.size, _target(boxes, box) or (0, 0, *image_size[::-1]), scale, place)


@dataclass(frozen=True)
class RandomRangeCrop(Crop):
    """`size` pixels around a random box, which is scaled into one of a detector's `ranges`.

    A box's size is its "longer" or "shorter" `side`, or the "sqrt" of its area. `weights` are
    the ranges' odds. A box up to `lock` pixels is never enlarged, and one below all ranges is
    not scaled. An image without boxes is scaled by a factor within `negative_scale`.
    """

    size: Any = field()  # Without it, the base class's None would be the default.
    ranges: Sequence[tuple[float, float]]
    side: str = "longer"
    negative_scale: tuple[float, float] = (0.5, 3)
    weights: Sequence[float] | None = None
    lock: float | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        fix_size(self)
        if not isinstance(self.ranges, tuple | list) or not self.ranges:
            raise UsageError(f"ranges must be like [(10, 20), (20, 40)], not {self.ranges!r}.")
        if min(interval("A range", pair)[0] for pair in self.ranges) < 1:
            raise UsageError(f"ranges are in pixels, and start at 1 or more, not {self.ranges!r}.")
        choice("side", self.side, _SIDES)
        interval("negative_scale", self.negative_scale)
        weights = self.weights
        if weights is not None and not (
            isinstance(weights, tuple | list)
            and len(weights) == len(self.ranges)
            and all(is_number(weight) and weight >= 0 for weight in weights)
            and any(weights)
        ):
            raise UsageError(f"weights must be a number for each range, not {weights!r}.")
        if self.lock is not None and not is_number(self.lock):
            raise UsageError(f"lock must be a number of pixels or None, not {self.lock!r}.")

    def choose(self, image_size: tuple[int, int], boxes: Any, rng: Generator) -> Region:
        box, rare, which, amount, *place = rng.random(6).tolist()
        if (target := _target(boxes, box)) is None:
            low, high = self.negative_scale
            return _window(self.size, (0, 0, *image_size[::-1]), low + amount * (high - low), place)
        old = _SIDES[self.side](*target[2:])
        least, most = self.ranges[0][0], self.ranges[-1][1]
        if old <= least:
            new = old
        elif self.lock is not None and old <= self.lock:
            new = _whole(amount, least, old)
        elif old >= most and rare < 0.1:
            new = _whole(amount, most, 1.5 * most)
        else:
            sums = list(itertools.accumulate(self.weights or [1] * len(self.ranges)))
            new = _whole(amount, *self.ranges[bisect.bisect(sums, which * sums[-1])])
        return _window(self.size, target, new / old, place)


@dataclass(frozen=True)
class ResizeShorter(Crop):
    """The whole image, with its shorter side scaled to `shorter`, or to a random size within
    (low, high), but its longer side to at most `longest`."""

    shorter: int | tuple[int, int] = 800
    longest: int | None = 1333
    antialias: bool = True

    def __post_init__(self) -> None:
        for side in interval("shorter", self._sides):
            integer("shorter", side, 1)
        if self.longest is not None:
            integer("longest", self.longest, 1)

    @property
    def _sides(self) -> Any:
        return self.shorter if isinstance(self.shorter, tuple | list) else (self.shorter,) * 2

    @property
    def random(self) -> bool:  # type: ignore[override]
        return bool(self._sides[0] != self._sides[1])

    def choose(self, image_size: tuple[int, int], boxes: object, rng: Generator) -> Region:
        wanted = _whole(rng.random() if self.random else 0, *self._sides)
        scale = min(wanted / min(image_size), (self.longest or math.inf) / max(image_size))
        rows, cols = (round(side * scale) for side in image_size)
        if not rows or not cols:
            return Region(0, 0, *image_size[::-1], (max(1, rows), max(1, cols)))
        return Region(0, 0, cols / scale, rows / scale, (rows, cols))

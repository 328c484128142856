"""Samplers for `Loader(sampler=)`. Saved states depend on their orders, which never change."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import UsageError, warn
from feedline.core.ragged import Indices, Ragged
from feedline.vision.crops import share


def _draws(count: int, *key: int | str) -> NDArray[np.uint64]:
    """SHAKE is a standard, so no version of any library changes these numbers."""
    stream = hashlib.shake_128("/".join(map(str, key)).encode())
    return np.frombuffer(stream.digest(8 * count), "<u8")


def _mixed(positions: Indices, shuffle: bool, *key: int | str) -> Indices:
    if not shuffle:
        return positions
    return positions[np.argsort(_draws(len(positions), *key), kind="stable")]


def _cut(positions: Indices, size: int, drop_last: bool) -> list[Indices]:
    stop = len(positions) - (len(positions) % size if drop_last else 0)
    return [positions[start : start + size] for start in range(0, stop, size)]


def _annotations(sampler: object, data: Any, *names: str) -> list[Any]:
    if missing := [name for name in names if name not in data.schema]:
        raise UsageError(
            f"{type(sampler).__name__} needs the column {missing[0]!r}, which this data lacks. "
            "Add it, or use RandomSampler()."
        )
    found = data._annotations(names).columns
    return [found[name] for name in names]


@dataclass(frozen=True)
class RandomSampler:
    """Each sample once. `drop_last` leaves out a short last batch."""

    shuffle: bool = True
    drop_last: bool = False

    def __call__(self, data: Any, batch_size: int, seed: int, epoch: int) -> list[Indices]:
        order = _mixed(np.arange(len(data)), self.shuffle, seed, epoch, "random")
        return _cut(order, batch_size, self.drop_last)


@dataclass(frozen=True)
class AspectSampler:
    """Batches of only tall images or only others, which need little padding.

    Each group is filled up to whole batches with repeats, which the seed chooses.
    """

    shuffle: bool = True

    def __call__(self, data: Any, batch_size: int, seed: int, epoch: int) -> list[Indices]:
        height, width = _annotations(self, data, "height", "width")
        return self._batches(np.asarray(width < height), batch_size, seed, epoch)

    def _batches(self, tall: Any, batch_size: int, seed: int, epoch: int) -> list[Indices]:
        batches = []
        for number, group in enumerate((np.flatnonzero(tall), np.flatnonzero(~tall))):
            repeats = _mixed(group, True, seed, "repeats", number)
            spare = np.resize(repeats, -len(group) % batch_size)
            order = _mixed(np.concatenate([group, spare]), self.shuffle, seed, epoch, number)
            batches += _cut(order, batch_size, False)
        turns = _mixed(np.arange(len(batches)), self.shuffle, seed, epoch, "batches")
        return [batches[turn] for turn in turns]


@dataclass(frozen=True)
class NegativeSampler:
    """Each image with boxes once. Every batch ends with `share` of its size in random images
    without boxes, if there are any. That is rounded down, and leaves room for one with boxes."""

    share: float = 0.1
    shuffle: bool = True
    drop_last: bool = False

    def __post_init__(self) -> None:
        share("share", self.share)

    def __call__(self, data: Any, batch_size: int, seed: int, epoch: int) -> list[Indices]:
        (boxes,) = _annotations(self, data, "boxes")
        if isinstance(boxes, Ragged):
            negative = boxes.shapes[:, 0] == 0
        else:
            negative = np.array([each is None or not len(each) for each in boxes], bool)
        return self._batches(negative, batch_size, seed, epoch)

    def _batches(self, negative: Any, batch_size: int, seed: int, epoch: int) -> list[Indices]:
        positives, negatives = np.flatnonzero(~negative), np.flatnonzero(negative)
        if len(negatives) and not len(positives):
            raise UsageError("No image has a box, so an epoch would be empty. Use RandomSampler().")
        each = min(int(batch_size * self.share + 1e-9), batch_size - 1) if len(negatives) else 0
        if len(negatives) and self.share and not each:
            warn(
                f"A share of {self.share:g} in a batch of {batch_size} is rounded down to no "
                f"negatives, so the {len(negatives):,} images without boxes never come. Raise the "
                "share or the batch size."
            )
        order = _mixed(positives, self.shuffle, seed, epoch, "positives")
        batches = _cut(order, batch_size - each, self.drop_last)
        draws = _draws(len(batches) * each, seed, epoch, "negatives")
        drawn = negatives[draws % np.uint64(max(1, len(negatives)))].reshape(len(batches), each)
        return [np.concatenate(parts) for parts in zip(batches, drawn, strict=True)]

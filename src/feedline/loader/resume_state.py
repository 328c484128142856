"""Where a loader stands, and the dict that stores it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from feedline.core.arguments import choice, integer
from feedline.core.errors import UsageError, explain, warn
from feedline.order.deal_to_ranks import Dealt
from feedline.order.permutation import ORDER_VERSION
from feedline.order.plan import Cursor, Epoch
from feedline.order.sharding import LAST, EpochSegment

VERSIONS = (1, 2)
"""The second adds the global order, `steps` and a sampler's settings, and is only for these."""


@dataclass(frozen=True)
class State:
    """`segments` is what was delivered of `epoch`. `data` is the data's fingerprint.

    `sampler` says whether there is one, or is its settings if they are known.
    """

    data: str
    samples: int
    sampler: bool | str
    epoch: Epoch
    segments: tuple[EpochSegment, ...]
    is_global: bool = False

    def to_dict(self) -> dict[str, Any]:
        stored = {
            "version": 1,
            "order": ORDER_VERSION,
            "data": self.data,
            "samples": self.samples,
            "sampler": self.sampler,
            "epoch": self.epoch.number,
            "seed": self.epoch.seed,
            "shuffle": self.epoch.shuffle,
            "window": self.epoch.capacity,
            "delivered": [asdict(segment) for segment in self.segments],
        }
        origin = self.epoch.origin
        if not self.is_global and origin is None and not isinstance(self.sampler, str):
            return stored
        start = origin and {"epoch": origin.epoch, "dealt": list(map(list, origin.dealt))}
        return stored | {"version": 2, "global": self.is_global, "origin": start}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> State:
        try:
            versions = (stored["version"], stored["order"])
            if versions[0] in VERSIONS and versions[1] == ORDER_VERSION:
                return cls._parse(stored)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise UsageError(
                f"This is no loader state ({explain(error)}). Pass what state_dict() returned."
            ) from None
        raise UsageError(
            f"The loader state has version {versions[0]!r} and order {versions[1]!r}, and this "
            f"Feedline reads versions up to {VERSIONS[-1]} and order {ORDER_VERSION}. "
            "Upgrade Feedline."
        )

    @classmethod
    def _parse(cls, stored: Mapping[str, Any]) -> State:
        origin = None
        if start := stored["version"] > 1 and stored["origin"]:
            dealt = (Dealt(*(integer("dealt", n, 1) for n in each)) for each in start["dealt"])
            origin = Cursor(integer("epoch", start["epoch"]), tuple(dealt))
        epoch = Epoch(
            integer("epoch", stored["epoch"]),
            integer("seed", stored["seed"]),
            bool(stored["shuffle"]),
            integer("window", stored["window"], 1),
            origin,
        )
        segments = tuple(
            EpochSegment(
                integer("world_size", segment["world_size"], 1),
                integer("batch_size", segment["batch_size"], 1),
                choice("last", segment["last"], LAST),
                integer("steps", segment["steps"]),
            )
            for segment in stored["delivered"]
        )
        samples = integer("samples", stored["samples"])
        is_global = stored["version"] > 1 and bool(stored["global"])
        sampler = stored["sampler"]
        sampler = sampler if isinstance(sampler, str) else bool(sampler)
        return cls(str(stored["data"]), samples, sampler, epoch, segments, is_global)

    def require_fits(self, own: State, segment: EpochSegment) -> None:
        """Raises unless a loader with this segment, whose `own` state is given, can continue it."""
        if self.data != own.data:
            detail = f" ({self.samples:,} samples, and this has {own.samples:,})"
            raise UsageError(
                f"The state was saved for other data{detail * (self.samples != own.samples)}. Open "
                f"the same data, or start afresh with set_epoch({self.epoch.number})."
            )
        for what, saved, given in (
            ("a sampler", bool(self.sampler), bool(own.sampler)),
            ("steps=", self.epoch.origin is not None, own.epoch.origin is not None),
            ('order="global"', self.is_global, own.is_global),
        ):
            if saved != given:
                how = "with" if saved else "without"
                raise UsageError(f"The state was saved {how} {what}. Make the loader {how} it.")
        if self.epoch.shuffle != own.epoch.shuffle:
            raise UsageError(
                f"The state was saved with shuffle={self.epoch.shuffle}. Pass the same."
            )
        dealt = self.epoch.origin.dealt if self.epoch.origin else ()
        if (
            (self.segments or dealt)
            and isinstance(self.sampler, str)
            and self.sampler != own.sampler
        ):
            raise UsageError(
                f"The state was saved in mid-epoch with {self.sampler}, and another sampler would "
                "lose and repeat samples. Pass the same, and change it between epochs."
            )
        sizes = {each.batch_size for each in self.segments or dealt} - {segment.batch_size}
        if self.sampler and sizes:
            rule = "With a sampler, an epoch resumes only with its batch size"
            if self.segments or sizes != {1}:
                raise UsageError(f"{rule}, {sizes.pop()}.")
            # In a sampler's `origin`, some states have a 1 in place of the batch size.
            warn(f"{rule}, and the state says 1. If that was so, pass it, or samples are lost.")

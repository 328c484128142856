"""Where a loader stands, and the dict that stores it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from feedline.core.arguments import choice, integer
from feedline.core.errors import UsageError, explain
from feedline.order.permutation import ORDER_VERSION
from feedline.order.plan import Epoch
from feedline.order.sharding import LAST, EpochSegment

STATE_VERSION = 1


@dataclass(frozen=True)
class State:
    """`segments` is what was delivered of `epoch`. `data` is the data's fingerprint."""

    data: str
    samples: int
    sampler: bool
    epoch: Epoch
    segments: tuple[EpochSegment, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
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

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> State:
        try:
            versions = (stored["version"], stored["order"])
            if versions == (STATE_VERSION, ORDER_VERSION):
                return cls._parse(stored)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise UsageError(
                f"This is no loader state ({explain(error)}). Pass what state_dict() returned."
            ) from None
        raise UsageError(
            f"The loader state has version {versions[0]!r} and order {versions[1]!r}, and this "
            f"Feedline reads {STATE_VERSION} and {ORDER_VERSION}. Upgrade Feedline."
        )

    @classmethod
    def _parse(cls, stored: Mapping[str, Any]) -> State:
        epoch = Epoch(
            integer("epoch", stored["epoch"]),
            integer("seed", stored["seed"]),
            bool(stored["shuffle"]),
            integer("window", stored["window"], 1),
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
        return cls(str(stored["data"]), samples, bool(stored["sampler"]), epoch, segments)

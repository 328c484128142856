"""A cell of the benchmark's matrix: one storage format with one consumer, and its measurements."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from feedline.bench.consumers.base import Consumer
from feedline.bench.measure.rounds import Round
from feedline.bench.settings import Settings
from feedline.bench.statistics import rate_interval

FOR_BUDGET = "budget"
"""A word in the reason of every cell that was skipped only for lack of time."""
_AVERAGED = ("first_batch_seconds", "cpu_seconds", "bytes_read", "requests", "start_seconds")
_FRAMEWORKS: dict[str | None, str] = {"pytorch": "torch", "tensorflow": "tensorflow"}
"""For a return type, its module, which is also the name of Feedline's extra."""


@dataclass(frozen=True)
class Storage:
    """A format, and the options that it is written with."""

    format: str
    options: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        return " ".join([self.format, *(f"{name}={value}" for name, value in self.options)])

    @property
    def raw(self) -> bool:
        """Whether this is the user's data as it is, and no conversion."""
        return self.format == "raw"

    @property
    def shrinks(self) -> bool:
        return "shrink" in dict(self.options)


RAW = Storage("raw")


@dataclass(frozen=True)
class Parallelism:
    workers: int | None
    processes: bool = False


@dataclass(frozen=True)
class Key:
    storage: Storage
    consumer: str
    device: str = "cpu"
    return_type: str | None = None
    cache: str = "warm"
    library: str | None = None
    """The storage library that reads the object store, or None for local files."""

    def __str__(self) -> str:
        rest = [self.library, self.return_type, self.device, self.cache]
        extras = ", ".join(word for word in rest if word and word not in ("python", "cpu", "warm"))
        return f"{self.storage} x {self.consumer}" + (f" ({extras})" if extras else "")


@dataclass
class Cell:
    """A cell's measurements: one trial for each worker count, then rounds with the best count."""

    key: Key
    parallelism: Parallelism
    status: str = "skipped"
    reason: str | None = f"not reached within the {FOR_BUDGET}"
    verified: list[Parallelism] = field(default_factory=list)
    reader: str | None = None
    shuffle: str | None = None
    trials: dict[Parallelism, Round] = field(default_factory=dict)
    rounds: list[Round] = field(default_factory=list)
    rejected: dict[Parallelism, str] = field(default_factory=dict)
    waiting_share: float | None = None
    samples: int | None = None
    """How many of the subset's samples a slow cell gets."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def open(self) -> bool:
        """Whether the cell may still be measured."""
        return self.ok or (self.status == "skipped" and FOR_BUDGET in str(self.reason))

    @property
    def counted(self) -> list[Round]:
        """The rounds to report. A trial may have won by luck, so it counts only until a rerun."""
        trial = self.trials.get(self.parallelism)
        if trial is None or (len(self.trials) > 1 and self.rounds):
            return self.rounds
        return [trial, *self.rounds]

    @property
    def seconds(self) -> list[float]:
        return [each.seconds for each in self.counted]

    @property
    def mean_seconds(self) -> float:
        return statistics.fmean(self.seconds)

    def to_json(self, samples: int) -> dict[str, Any]:
        key, ok = self.key, self.ok
        rounds = self.counted if ok else []

        def mean(name: str) -> Any:
            values = [getattr(each, name) for each in rounds]
            if not values or None in values:
                return None
            average = statistics.fmean(values)
            return round(average) if isinstance(values[0], int) else average

        return {
            "format": key.storage.format,
            "options": dict(key.storage.options),
            "consumer": key.consumer,
            "device": key.device,
            "return_type": key.return_type,
            "cache": key.cache,
            "storage_library": key.library,
            "status": self.status,
            "reason": self.reason,
            "verified": self.status != "failed" and self.parallelism in self.verified,
            "samples": samples,
            "verified_samples": self.samples or samples,
            **asdict(self.parallelism),
            "reader": self.reader,
            "shuffle": self.shuffle,
            "seconds": [each.seconds for each in rounds],
            "samples_per_second": samples / self.mean_seconds if ok else None,
            "interval": rate_interval(samples, self.seconds) if ok else None,
            **{name: mean(name) for name in _AVERAGED},
            "peak_memory_bytes": max((each.peak_memory_bytes for each in rounds), default=None),
            "waiting_share": self.waiting_share,
            "failed_trials": [asdict(way) | {"reason": why} for way, why in self.rejected.items()],
            "rounds": [asdict(each) for each in rounds],
            "trials": [
                asdict(way) | asdict(each) | {"series": {}} for way, each in self.trials.items()
            ],
        }

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Cell:
        storage = Storage(entry["format"], tuple(entry["options"].items()))
        parts = [entry[name] for name in ("consumer", "device", "return_type", "cache")]
        key = replace(Key(storage, *parts), library=entry.get("storage_library"))
        way = Parallelism(entry["workers"], entry["processes"])
        cell = cls(key, way, entry["status"], entry["reason"], [way] * entry["verified"])
        cell.reader, cell.shuffle = entry["reader"], entry["shuffle"]
        if (own := entry.get("verified_samples", entry["samples"])) < entry["samples"]:
            cell.samples = own
        for trial in map(dict, entry["trials"]):
            tried = Parallelism(trial.pop("workers"), trial.pop("processes"))
            cell.trials[tried] = Round(**trial)
        cell.rounds = [Round(**each) for each in entry["rounds"]]
        winner = cell.trials.get(way)
        if winner and cell.rounds and cell.rounds[0].seconds == winner.seconds:
            cell.trials[way] = cell.rounds.pop(0)
        return cell


def keys_for(
    storage: Storage, settings: Settings, cache: str, libraries: Sequence[str | None]
) -> Iterator[Key]:
    for name, kind in settings.consumer_classes().items():
        return_types: Sequence[str | None] = settings.return_types if kind.return_types else [None]
        for device, each, library in itertools.product(settings.devices, return_types, libraries):
            yield Key(storage, name, device, each, cache, library)


def imports_of(key: Key, kind: type[Consumer]) -> list[str]:
    modules = [*kind.imports, *filter(None, [_FRAMEWORKS.get(key.return_type)])]
    on_gpu_through_torch = key.device == "gpu" and not modules and _installed("torch")
    return (["torch"] if on_gpu_through_torch else modules) + list(filter(None, [key.library]))


def _installed(module: str) -> bool:
    # A dotted name would import its parents, so only their folders are searched.
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    if spec is not None and rest and spec.submodule_search_locations:
        spec = importlib.machinery.PathFinder.find_spec(
            rest[0], spec.submodule_search_locations
        ) or (spec if spec.origin else None)
    return spec is not None


def refusal(key: Key, kind: type[Consumer], source_format: str) -> str | None:
    """The reason to skip this cell whatever the budget, or None."""
    if key.return_type is not None and key.return_type not in kind.return_types:
        return f"{key.consumer} does not take the return type {key.return_type}"
    if key.device not in kind.devices:
        return f"{key.consumer} does not run on the {key.device}"
    if key.library and not kind.reads_urls:
        return f"{key.consumer} reads only local files"
    if reason := kind.refusal(key.storage.format, source_format):
        return reason
    needs = [(module, kind.extra) for module in kind.imports]
    needs += [(name, name) for name in (key.library, _FRAMEWORKS.get(key.return_type)) if name]
    for module, extra in needs:
        if not _installed(module):
            cure = f": install the extra [{extra}]" if extra else ""
            return f"{module} is not installed{cure}"
    return None

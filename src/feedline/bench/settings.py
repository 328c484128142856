"""What the user asks of a benchmark."""

from __future__ import annotations

import importlib.util
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from feedline.api.clips import Clips
from feedline.bench.consumers.base import Consumer
from feedline.bench.dsi_adapters.choose_consumer import named_consumer
from feedline.core.arguments import choice, integer, seconds
from feedline.core.errors import UsageError, unknown
from feedline.formats.registry import require_writable
from feedline.frameworks import TARGETS
from feedline.stores.objects import is_remote
from feedline.stores.place import local_path
from feedline.stores.remote.settings import LIBRARIES
from feedline.vision.crops import Crop

DEFAULT_BUDGET = 120.0
DEFAULT_CONSUMERS = (
    *("feedline", "python", "pytorch"),
    *("pyarrow", "polars", "tensorstore", "datasets"),
)
RETURN_TYPES = ("python", "pytorch", "tensorflow")
DEVICES = ("cpu", "gpu")
CACHES = ("warm", "cold")
_CHOICES = {
    "cache": ("cache", CACHES),
    "devices": ("device", DEVICES),
    "return_types": ("return type", RETURN_TYPES),
    "storage_libraries": ("storage library", LIBRARIES),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword arguments of `feedline.bench.run`. docs/benchmark.md describes each."""

    formats: Sequence[str] | None = None
    consumers: Sequence[str | type[Consumer]] | None = None
    batch_size: int = 32
    crop: Crop | str | None = "auto"
    clip: Clips | str = None
    transform: Callable[..., Any] | str | None = None
    workers: Sequence[int] | None = None
    samples: int | None = None
    rounds: int = 3
    cache: Sequence[str] = CACHES
    devices: Sequence[str] = ("cpu",)
    return_types: Sequence[str] = ("python",)
    budget: float | None = None
    timeout: float = 600.0
    round_seconds: float = 0.3
    step_time: float | None = None
    tune: bool = False
    seed: int = 0
    name: str | None = None
    out: str | os.PathLike[str] | None = None
    scratch: str | os.PathLike[str] | None = None
    scratch_name: str | None = None
    """The subfolder of `scratch` whose conversions a later run may reuse."""
    keep_conversions: bool = False
    resume: bool = False
    storage_libraries: Sequence[str] | None = None
    to: str | None = None
    check: bool = False
    baseline: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name in ("formats", *_CHOICES, "consumers", "workers"):
            value = getattr(self, name)
            if value is None:
                continue
            listed = list(dict.fromkeys(value if isinstance(value, list | tuple) else [value]))
            if not listed:
                raise UsageError(f"{name} is empty. Name at least one.")
            object.__setattr__(self, name, listed)
            if name in _CHOICES:
                what, choices = _CHOICES[name]
                for item in listed:
                    choice(what, item, choices)
        for format in self.formats or ():
            require_writable(format, "format", self.unregistered_formats())
        for count in self.workers or ():
            integer("workers", count)
        for name in ("batch_size", "rounds", *["samples"] * (self.samples is not None)):
            integer(name, getattr(self, name), 1)
        integer("seed", self.seed)
        to = "numpy" if self.to is None else choice("framework", self.to, TARGETS)
        if importlib.util.find_spec(to) is None:
            raise UsageError(f"{to} is not installed. Install the extra [{to}].")
        for name in ("budget", "timeout", "round_seconds", "step_time"):
            if (value := getattr(self, name)) is not None:
                seconds(name, value)
        if self.keep_conversions and is_remote(self.scratch):
            raise UsageError(
                "Conversions are kept only in a local --scratch. To keep one in object storage, "
                "run the recommended `feedline convert` command."
            )
        self.consumer_classes()

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        names = [field.name for field in fields(cls)]
        for name in given.keys() - set(names):
            raise unknown("setting", name, names)
        return cls(**given)

    @property
    def seconds(self) -> float:
        """The budget. Naming both formats and consumers lifts the default one."""
        if self.budget is not None:
            return self.budget
        return math.inf if self.formats and self.consumers else DEFAULT_BUDGET

    @property
    def out_folder(self) -> Path | None:
        return None if self.out is None else Path(local_path(self.out))

    def unregistered_formats(self) -> list[str]:
        """The names in `formats` that the data itself gives a meaning."""
        return ["raw"]

    def consumer_classes(self) -> dict[str, type[Consumer]]:
        found = {}
        for entry in self.consumers or DEFAULT_CONSUMERS:
            kind = named_consumer(entry) if isinstance(entry, str) else entry
            if not (isinstance(kind, type) and issubclass(kind, Consumer)):
                raise UsageError(
                    f"The consumer {entry!r} is no subclass of feedline.bench.Consumer."
                )
            found[entry if isinstance(entry, str) else kind.__name__] = kind
        return found

"""The `feedline bench` command that measures what a Loader does."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.api.clips import by_kind, spell_clips
from feedline.api.dataset import Dataset
from feedline.api.source_spec import SourceSpec
from feedline.loader.stats import Stats
from feedline.steps.step import step_name
from feedline.stores.objects import public


def open_flags(options: Mapping[str, Any], storage: Mapping[str, Any]) -> list[str]:
    """The flags that stand for these options of `open`. Secrets are left out."""
    words = []
    for name, value in options.items():
        plain = [value] if isinstance(value, str) else value if name == "columns" else None
        flag = name in ("format", "columns", "split")
        if flag and plain and not any(v.startswith("-") for v in plain):
            words += [f"--{name}", *plain]
        elif name != "storage_options":
            words += ["--option", f"{name}={_literal(value)!r}"]
    for name, value in public(storage).items():
        for each in value if isinstance(value, list | tuple) else [value]:
            words += ["--storage-option", f"{name}={each}"]
    return words


def _literal(value: Any) -> Any:
    """With NumPy's types by their names."""
    if isinstance(value, Mapping):
        return {name: _literal(own) for name, own in value.items()}
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return str(np.dtype(value))
    return value


def _spelled(step: Any) -> str | None:
    """A transform as `--transform` takes it, or None if another process cannot find it."""
    from feedline.vision.transforms import Flip, Normalize

    if type(step) in (Flip, Normalize) and ";" not in step.column:
        if type(step) is Flip:
            parts = [repr(step.p)] * (step.p != 0.5)
        else:
            parts = [repr(step.mean.tolist()), repr(step.std.tolist())]
            parts += ["channels_first=False"] * (not step.channels_first)
        parts += [f"column={step.column!r}"] * (step.column != "image")
        return f"{type(step).__name__}({', '.join(parts)})"
    module, name = getattr(step, "__module__", ""), getattr(step, "__name__", "")
    found = module != "__main__" and getattr(sys.modules.get(module), name, None) is step
    return f"{module}:{name}" if found else None


def bench_command(data: Dataset, given: Mapping[str, Any], stats: Stats) -> tuple[str, list[str]]:
    """The command for a Loader with the arguments `given`, and what it could not express."""
    from feedline.vision.crops import is_built_in, spell_crop

    spec, lacks = SourceSpec(*data._opened_with), []
    words = ["feedline", "bench", *(spec.paths or ["MODULE:DATA"])]
    if not spec.paths:
        lacks.append("the data set, which MODULE:DATA stands for")
    words += ["--batch-size", str(given["batch_size"])]
    if (crop := given["crop"]) is not None and not is_built_in(crop):
        lacks.append(f"the crop {type(crop).__name__}")
    elif crop is not None or any(column.kind == "image" for column in data.schema.values()):
        words += ["--crop", "none" if crop is None else spell_crop(crop)]
    if clips := spell_clips(by_kind(given["clip"]).values()):
        words += ["--clip", clips]
    steps = given["transform"] or []
    steps = steps if isinstance(steps, list | tuple) else [steps]
    spelled = list(map(_spelled, steps))
    if any(spelled):
        words += ["--transform", "; ".join(filter(None, spelled))]
    lacks += [
        f"the transform {step_name(step)}, which --transform needs as module:function"
        for step, text in zip(steps, spelled, strict=True)
        if text is None
    ]
    lacks += [f"{name}=" for name in ("batch_transform", "sampler", "device") if given[name]]
    lacks += ["on_error=, so a bad sample stops it"] * (given["on_error"] != "raise")
    words += ["--to", given["to"]] * (given["to"] != "numpy")
    words += ["--workers", str(given["workers"])] * (given["workers"] is not None)
    if not stats.idle:
        words += ["--step-time", f"{stats.consumer_seconds / stats.batches:.2g}"]
    if spec.paths:
        words += open_flags(spec.options, spec.storage)
    return shlex.join(words), lacks

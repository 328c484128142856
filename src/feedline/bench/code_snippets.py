"""Commands and code that run as printed. Users' text enters them only as quoted literals."""

from __future__ import annotations

import itertools
import os
import posixpath
import shlex
import textwrap
from pathlib import Path
from typing import Any

from feedline.api.bench_command import open_flags
from feedline.api.clips import spell_clips
from feedline.api.dataset import Dataset
from feedline.api.source_spec import is_reference, load_reference, needs_call
from feedline.bench.consumers.base import Work
from feedline.bench.consumers.data_libraries.base import Ordinary
from feedline.bench.dsi_adapters.as_benchmark_data import FileSpec, is_own
from feedline.bench.dsi_adapters.callable_consumer import Called
from feedline.bench.preprocessing import is_call, steps_of
from feedline.bench.results_ranking import Entry
from feedline.bench.settings import Settings
from feedline.bench.subset import Subset
from feedline.formats.base import file_name
from feedline.formats.registry import names_code
from feedline.sources.derived import walk
from feedline.sources.subset import Selected
from feedline.stores.objects import is_remote, public
from feedline.stores.place import store_for
from feedline.vision.crops import is_built_in

_STEP = "    ...  # Your training step."


def free_target(subset: Subset, settings: Settings, format: str) -> str:
    """An unused path for the recommended conversion, remote if it was measured there."""
    local = (settings.out_folder or Path.cwd()).absolute()
    folder = settings.scratch if is_remote(settings.scratch) else local

    def taken(target: str) -> bool:
        if not is_remote(target):
            return os.path.lexists(target)
        store, path = store_for(target, subset.spec.storage)
        return store.kind(path) is not None

    name = file_name(format.rpartition(":")[2] or format)
    endings = (f"-{number}" * (number > 1) for number in itertools.count(1))
    targets = (posixpath.join(str(folder), f"data-{name}{ending}") for ending in endings)
    return next(itertools.filterfalse(taken, targets))


def _remote_options(subset: Subset, cell: Entry) -> dict[str, Any]:
    """The options of `fl.open` with which a cell read object storage, without secrets."""
    if not cell["storage_library"]:
        return {}
    storage = public(subset.spec.storage_through(cell["storage_library"]))
    options = subset.remote_options(None) | {"storage_options": storage}
    options["cache_dir"] = subset.cache and str(subset.cache.parent)
    return {name: value for name, value in options.items() if value}


def _open_options(subset: Subset) -> dict[str, Any]:
    """The user's options of `fl.open`, plus the `fill` that every cell was measured with."""
    options = subset.spec.shown_options
    options = {n: v for n, v in options.items() if n not in ("cache_dir", "cache_size")}
    if subset.filled and "fill" in options:
        options["fill"] = dict.fromkeys(subset.filled, 0) | dict(options["fill"])
    return ({"fill": 0} if subset.filled else {}) | options


def _baked_crop(subset: Subset, cell: Entry) -> bool:
    return subset.crop is not None and cell["images"] == "cropped pixels"


def convert_command(subset: Subset, cell: Entry, target: str) -> str | None:
    """The `feedline convert` command, or None if the data or crop exists only in Python."""
    spec, baked = subset.spec, _baked_crop(subset, cell)
    sources = [spec.source] if is_reference(spec.source) else spec.paths
    if sources is None or (baked and subset.crop and not is_built_in(subset.crop)):
        return None
    words = ["feedline", "convert", *sources, target, "--to", cell["format"]]
    words += ["--crop", str(subset.crop_text)] * baked
    storage = spec.storage if spec.remote or is_remote(target) else {}
    words += open_flags(_open_options(subset), storage)
    for name, value in cell["options"].items():
        words += ["--write-option", f"{name}={value}"]
    return shlex.join(words)


def _imported(reference: str, imports: list[str]) -> str:
    module, _, path = reference.partition(":")
    imports.append(f"import {module}")
    return f"{module}.{path}"


def _call(function: str, *arguments: str, **keywords: Any) -> str:
    """A call as code, without the keywords that are None."""
    parts = [*arguments, *(f"{k}={value}" for k, value in keywords.items() if value is not None)]
    if len(line := f"{function}({', '.join(parts)})") < 80:
        return line
    return "".join([f"{function}(\n", *(f"    {part},\n" for part in parts), ")"])


def _literals(options: dict[str, Any]) -> dict[str, str]:
    return {name: repr(value) for name, value in options.items()}


def _script(imports: list[str], lines: list[str]) -> str:
    return "\n".join([*dict.fromkeys(imports), "", *lines, ""])


def _transform(transform: Any, imports: list[str], lines: list[str]) -> str | None:
    if not isinstance(transform, str):
        return transform and "transform"
    steps = [f"fl.vision.{s}" if is_call(s) else _imported(s, imports) for s in steps_of(transform)]
    if len(steps) == 1:
        return steps[0]
    lines.append("".join(["transform = [\n", *(f"    {step},\n" for step in steps), "]"]))
    return "transform"


def _suits_dataloader(subset: Subset, cell: Entry) -> bool:
    """Whether the cell is torch's DataLoader on the user's own object, with nothing between."""
    untouched = not (subset.spec.options or subset.images or subset.transform or subset.filled)
    own = subset.whole.format == "python" and not isinstance(subset.spec, FileSpec)
    collates = all(column.form == "dense" for column in subset.schema.values())
    plain = own and not isinstance(subset.spec.source, Dataset) and untouched and collates
    return plain and (cell["consumer"], cell["device"]) == ("pytorch", "cpu")


def loader_code(subset: Subset, settings: Settings, cell: Entry, target: str | None) -> str:
    spec, imports, lines = subset.spec, ["import feedline as fl"], []
    options = _literals(_open_options(subset))
    if isinstance(spec, FileSpec):
        arguments, named = spec.code(cell["format"], target)
        lines.append("source = " + _call("fl.bench.dsi_data", *arguments, **named))
        source, options = "source", {}
        target = None if is_own(spec, cell["format"]) else target
    elif is_reference(spec.source):
        source = _imported(spec.source, imports) + "()" * needs_call(load_reference(spec.source))
    elif spec.paths is not None:
        source = repr(spec.paths[0] if len(spec.paths) == 1 else spec.paths)
    else:
        source = "source"
        lines.append("# `source` is the object that you gave to the benchmark.")
    crop = None
    if subset.crop is not None:
        crop = f"fl.vision.{subset.crop_text}" if is_built_in(subset.crop) else "crop"
    baked = _baked_crop(subset, cell)
    if target is not None:
        if convert_command(subset, cell, target) is None:
            written = {"crop": crop if baked else None, **_literals(cell["options"])}
            if is_remote(target):
                written["storage_options"] = repr(public(spec.storage))
            opened = _call("fl.open", source, **options)
            lines.append(_call("fl.write", opened, repr(target), repr(cell["format"]), **written))
        source = repr(target)
        options = {"format": repr(cell["format"])} if names_code(cell["format"]) else {}
    options |= _literals(_remote_options(subset, cell))
    kind = settings.consumer_classes()[cell["consumer"]]
    # A library's usual code reads whole files.
    selected = any(isinstance(part, Selected) for part in walk(subset.whole._view.source))
    if issubclass(kind, Ordinary) and not (selected and target is None):
        work = Work(subset.whole, settings.batch_size, cell["workers"])
        lines = [*dict.fromkeys(imports), *lines] if lines else []
        return "\n".join([*lines, *kind.code(work, target), _STEP, ""])
    if target is None and _suits_dataloader(subset, cell):
        how = {"num_workers": cell["workers"], "persistent_workers": bool(cell["workers"]) or None}
        loader = _call("DataLoader", source, batch_size=settings.batch_size, shuffle=True, **how)
        imports = [*imports[1:], "from torch.utils.data import DataLoader"]
        return _script(imports, [*lines, f"loader = {loader}", "for batch in loader:", _STEP])
    if subset.filled and target is None:
        lines.append("# fill puts 0 in place of missing integers and booleans.")
    lines.append("data = " + _call("fl.open", source, **options))
    clips = spell_clips(subset.clips, "fl.")
    keywords = {
        "batch_size": settings.batch_size,
        "crop": None if baked else crop,
        "clip": f"[{clips}]" if len(subset.clips) > 1 else clips,
        "transform": _transform(subset.transform, imports, lines),
        "workers": cell["workers"],
    }
    if issubclass(kind, Called):
        lines.append(f"# {cell['consumer']!r} hands out no batches. Put its loop into your code.")
        return _script(imports, lines)
    consumer, on_gpu = cell["consumer"], cell["device"] == "gpu"
    if consumer == "feedline":
        keywords |= {"shuffle": True, "processes": cell["processes"] or None}
        to = {"to": "torch", "device": "cuda"} if on_gpu else {"to": subset.recipe.to}
        loader = _call("fl.Loader", "data", **keywords, **_literals(to))
    else:
        keywords["device"] = "'gpu'" if on_gpu else None
        if cell["return_type"] not in (None, "python"):
            keywords["return_type"] = repr(cell["return_type"])
        loader = _call("fl.bench.rival", repr(consumer), "data", **keywords)
    lines += [f"loader = {loader}", "for batch in loader:", _STEP]
    spawns = consumer == "grain" or (consumer == "pytorch" and cell["storage_library"])
    if spawns and cell["workers"]:  # Each worker imports the script.
        lines = ['if __name__ == "__main__":', textwrap.indent("\n".join(lines), "    ")]
    return _script(imports, lines)

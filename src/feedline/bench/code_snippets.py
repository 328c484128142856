"""Commands and code that run as printed. Users' text enters them only as quoted literals."""

from __future__ import annotations

import itertools
import os
import posixpath
import shlex
import textwrap
from pathlib import Path
from typing import Any

from feedline.api.source_spec import is_reference, load_reference, needs_call
from feedline.bench.clips import spell_clips
from feedline.bench.dsi_form.called_consumer import Called
from feedline.bench.dsi_form.spec import FileSpec, is_own
from feedline.bench.results_ranking import Entry
from feedline.bench.settings import Settings
from feedline.bench.subset import Subset
from feedline.formats.base import file_name
from feedline.formats.registry import names_code
from feedline.stores.objects import is_remote, public
from feedline.stores.place import store_for
from feedline.vision.crops import is_built_in


def free_target(subset: Subset, settings: Settings, out: Path | None, format: str) -> str:
    """An unused path for the recommended conversion, remote if it was measured there."""
    folder = settings.scratch if is_remote(settings.scratch) else (out or Path.cwd()).absolute()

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
    for name, value in _open_options(subset).items():
        plain = [value] if isinstance(value, str) else value if name == "columns" else None
        if name in ("format", "columns") and plain and not any(v.startswith("-") for v in plain):
            words += [f"--{name}", *plain]
        elif name != "storage_options":
            words += ["--option", f"{name}={value!r}"]
    for name, value in public(spec.storage if spec.remote or is_remote(target) else {}).items():
        for each in value if isinstance(value, list | tuple) else [value]:
            words += ["--storage-option", f"{name}={each}"]
    for name, value in cell["options"].items():
        words += ["--write-option", f"{name}={value}"]
    return shlex.join(words)


def _imported(reference: str, imports: list[str]) -> str:
    module, _, path = reference.partition(":")
    imports.append(f"import {module}")
    return f"{module}.{path}"


def _call(function: str, *arguments: str, **keywords: Any) -> str:
    parts = [
        *arguments,
        *(f"{name}={value}" for name, value in keywords.items() if value is not None),
    ]
    line = f"{function}({', '.join(parts)})"
    return (
        line
        if len(line) < 80
        else "".join([f"{function}(\n", *(f"    {p},\n" for p in parts), ")"])
    )


def loader_code(subset: Subset, settings: Settings, cell: Entry, target: str | None) -> str:
    spec, imports, lines = subset.spec, ["import feedline as fl"], []
    options = {name: repr(value) for name, value in _open_options(subset).items()}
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
            written = {name: repr(value) for name, value in cell["options"].items()}
            if is_remote(target):
                written["storage_options"] = repr(public(spec.storage))
            opened = _call("fl.open", source, **options)
            lines.append(
                _call(
                    "fl.write",
                    opened,
                    repr(target),
                    repr(cell["format"]),
                    crop=crop if baked else None,
                    **written,
                )
            )
        source = repr(target)
        options = {"format": repr(cell["format"])} if names_code(cell["format"]) else {}
    options |= {name: repr(value) for name, value in _remote_options(subset, cell).items()}
    lines.append("data = " + _call("fl.open", source, **options))
    transform, clips = settings.transform, spell_clips(subset.clips, "fl.")
    keywords = {
        "batch_size": settings.batch_size,
        "crop": None if baked else crop,
        "clip": f"[{clips}]" if len(subset.clips) > 1 else clips,
        "transform": _imported(transform, imports)
        if isinstance(transform, str)
        else transform and "transform",
        "workers": cell["workers"],
    }
    if issubclass(settings.consumer_classes()[cell["consumer"]], Called):
        lines.append(f"# {cell['consumer']!r} hands out no batches. Put its loop into your code.")
        return "\n".join([*dict.fromkeys(imports), "", *lines, ""])
    on_gpu = cell["device"] == "gpu"
    if cell["consumer"] == "feedline":
        keywords |= {"shuffle": True, "processes": cell["processes"] or None}
        keywords |= {"to": "'torch'", "device": "'cuda'"} if on_gpu else {}
        lines.append("loader = " + _call("fl.Loader", "data", **keywords))
    else:
        keywords |= {"device": "'gpu'" if on_gpu else None}
        keywords |= (
            {"return_type": repr(cell["return_type"])}
            if cell["return_type"] not in (None, "python")
            else {}
        )
        lines.append(
            "loader = " + _call("fl.bench.rival", repr(cell["consumer"]), "data", **keywords)
        )
    lines += ["for batch in loader:", "    ...  # Your training step."]
    spawns = cell["consumer"] == "grain" or (
        cell["consumer"] == "pytorch" and cell["storage_library"]
    )
    if spawns and cell["workers"]:  # Each worker imports the script.
        lines = ['if __name__ == "__main__":', textwrap.indent("\n".join(lines), "    ")]
    return "\n".join([*dict.fromkeys(imports), "", *lines, ""])

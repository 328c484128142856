"""Assembling the contents of `results.json` from the runner's measurements."""

from __future__ import annotations

import datetime
import os
import time
from collections.abc import Iterator

from feedline.api.clips import spell_clips
from feedline.bench.cell_runner import Runner
from feedline.bench.cell_types import Cell, Storage
from feedline.bench.conversions import COSTS
from feedline.bench.dsi_adapters.callable_consumer import Called
from feedline.bench.machine import describe_machine, library_versions
from feedline.bench.measure.verify import THUMBNAIL, TOLERANCE
from feedline.bench.recommendation_text import recommendation
from feedline.bench.results_ranking import VERSION, Entry, Results, assign_ranks
from feedline.bench.subset import Subset
from feedline.core.errors import listing
from feedline.steps.step import step_name

_UNCONFIRMED = {
    "cold": "read too little from storage to count as cold, and are not ranked. "
    "The files may lie on tmpfs or a network mount, or be mapped by another process",
    "warm": "still read from storage: the subset does not stay in the cache. Use fewer --samples",
}


def results_head(runner: Runner) -> Results:
    """The fields that say what is measured and where. They do not change during a run."""
    subset, settings = runner.subset, runner.settings
    transform = subset.transform
    steps = list(map(step_name, transform)) if isinstance(transform, list | tuple) else None
    transform = transform if isinstance(transform, str | None) else step_name(transform)
    tolerance = {"levels": TOLERANCE, "thumbnail": THUMBNAIL}
    return {
        "version": VERSION,
        "name": settings.name or "benchmark",
        "source": subset.spec.label,
        "synthetic": subset.spec.synthetic,
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "data": {
            "format": subset.whole.format,
            "samples": len(subset.whole),
            "subset_samples": len(subset.data),
            "schema": {name: str(column) for name, column in subset.schema.items()},
            "stamp": subset.stamp(),
        },
        "settings": {
            "batch_size": settings.batch_size,
            "crop": subset.crop_text,
            "clip": spell_clips(subset.clips),
            "transform": transform,
            "transform_steps": steps,
            "to": subset.recipe.to,
            "workers": settings.workers,
            "seed": settings.seed,
            "samples": subset.asked,
            "rounds": settings.rounds,
            "budget_seconds": settings.seconds if settings.seconds < float("inf") else None,
            "step_time": settings.step_time,
            "tune": settings.tune,
            "remote_scratch": settings.scratch if runner.conversions.remote else None,
            "cache_dir": subset.cache is not None,
            "image_tolerance": tolerance if subset.images else None,
        },
        "machine": describe_machine(),
        "libraries": library_versions(),
    }


def results_body(runner: Runner, started: float, complete: bool) -> Results:
    """The cells as they stand now, and what follows from them."""
    cells = [_entry(runner, cell) for cell in runner.cells.values()]
    assign_ranks(cells)
    return {
        "complete": complete,
        "wall_seconds": time.monotonic() - started,
        "warnings": list(_warnings(runner, cells)),
        "cells": cells,
        "recommendation": recommendation(cells, runner.subset, runner.settings),
    }


def _entry(runner: Runner, cell: Cell) -> Entry:
    subset, storage = runner.subset, cell.key.storage
    entry = cell.to_json(len(subset.data))
    costs = (subset.disk_bytes, subset.file_count, 0.0) if storage.raw else (None, None, None)
    entry |= runner.converted.get(storage) or dict(zip(COSTS, costs, strict=True))
    rate = entry["samples_per_second"]
    return entry | {
        "disk_is_share": storage.raw and subset.disk_is_share,
        "images": _images(runner, storage) if subset.images else None,
        "apart": runner.apart(storage),
        "cached_share": runner.cached_share(cell.key),
        "epoch_seconds": rate and len(subset.whole) / rate,
        "cache_confirmed": _confirmed(subset, entry),
    }


def _images(runner: Runner, storage: Storage) -> str:
    """The form in which this storage holds images."""
    if storage.shrinks:
        return "shrunk"
    if not storage.raw and runner.conversions.stores_pixels(storage):
        return "cropped pixels" if runner.subset.crop else "pixels"
    encoded = any(column.encoded for column in runner.subset.data.schema.values())
    return "original bytes" if encoded else "pixels"


def _uncached(subset: Subset, entry: Entry) -> bool:
    """Whether no cache keeps the data, so that a warm epoch reads all of it too."""
    if entry["storage_library"]:
        return subset.cache is None
    return entry["format"] == "raw" and subset.spec.label.startswith("direct://")


def _confirmed(subset: Subset, entry: Entry) -> bool | None:
    """Whether the bytes read confirm that the cell was warm or cold. None if unknown."""
    if entry["status"] != "ok" or not entry["disk_bytes"]:
        return None
    read = [each["bytes_read"] for each in entry["rounds"]]
    if None in read:
        return None if entry["cache"] == "warm" else False
    if entry["cache"] == "warm":
        if _uncached(subset, entry):
            return None
        return bool(max(read) <= max(0.1 * entry["disk_bytes"], 1 << 20))
    needed = 0.5 * entry["disk_bytes"]
    if entry["format"] == "raw" and (subset.spec.options.get("columns") or not subset.spec.paths):
        # An unknown part of the files is read.
        needed = 0.05 * min(entry["disk_bytes"], subset.sample_bytes * entry["samples"])
    return bool(min(read) >= needed)


def _warnings(runner: Runner, cells: list[Entry]) -> Iterator[str]:
    subset, conversions = runner.subset, runner.conversions
    measured = [cell for cell in cells if cell["status"] == "ok"]
    if subset.spec.synthetic:
        yield "The data is synthetic. Run on your own data before you decide anything."
    if any(cell["storage_library"] for cell in measured):
        yield from _remote_notes(runner, measured)
    for name, kind in runner.consumers.items():
        if issubclass(kind, Called):
            yield (
                f"{name} hands out no batches. It is verified to fetch every sample, and may do "
                "less with them than the other consumers."
            )
    devices = {os.stat(path).st_dev for path in subset.files[:1] if os.path.exists(path)}
    if runner.converted and not conversions.remote and devices - {os.stat(conversions.own).st_dev}:
        yield (
            "The conversions lay on another device than your data, so cold figures compare "
            "devices as well as formats. Use --scratch to put them on the same one."
        )
    cold_raw = any(c["cache"] == "cold" and c["format"] == "raw" and c["rank"] for c in cells)
    if cold_raw and not subset.files:
        yield "raw has no files that could be evicted, so its rounds are not known to be cold."
    if subset.files and subset.spec.options.get("columns") and subset.data.format != "images":
        yield "The disk space of raw includes the columns that were not chosen."
    if len(subset.whole) < 4 * runner.settings.batch_size:
        yield (
            f"An epoch has only {len(subset.whole):,} samples, so workers have few batches "
            "to share. A larger data set may rank differently."
        )
    short = {c["consumer"] for c in measured if not runner.consumers[c["consumer"]].plain}
    if short and len(subset.data) < len(subset.whole):
        yield (
            f"The figures of {listing(sorted(short))} are of the subset's short epochs, "
            "in which the start weighs more. --check tries the leaders on all samples."
        )
    for cache, text in _UNCONFIRMED.items():
        if count := sum(c["cache"] == cache and c["cache_confirmed"] is False for c in cells):
            yield f"{count} {cache} cell{'s' * (count > 1)} {text}."


def _remote_notes(runner: Runner, measured: list[Entry]) -> Iterator[str]:
    warm = "reads the filled --cache-dir" if runner.subset.cache else "fetches it all too"
    yield (
        "From object storage, a cold epoch starts its workers and fetches all of its data, and "
        f"a warm one {warm}. The server's own caches are beyond reach, and may be warm in both."
    )
    if not all(cell["storage_library"] for cell in measured):
        places = (
            "The conversions lay in object storage and your data does not"
            if runner.conversions.remote
            else "The conversions lay on this machine's disk. To compare formats in object "
            "storage, name a prefix there with --scratch. Your data is remote"
        )
        yield f"{places}, so the figures compare places as well as formats."

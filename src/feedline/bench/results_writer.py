"""Assembling the contents of `results.json` from the runner's measurements."""

from __future__ import annotations

import datetime
import os
import time
from pathlib import Path

from feedline.api.clips import spell_clips
from feedline.bench.advice_words import recommendation
from feedline.bench.cell_runner import Runner
from feedline.bench.cells import Cell
from feedline.bench.dsi_adapters.callable_consumer import Called
from feedline.bench.machine import describe_machine, library_versions
from feedline.bench.measure.verify import THUMBNAIL, TOLERANCE
from feedline.bench.results_ranking import VERSION, Entry, Results, assign_ranks
from feedline.core.errors import listing


class ResultsWriter:
    def __init__(self, runner: Runner, out: Path | None, started: float) -> None:
        self._runner = runner
        self._out = out
        self._started = started
        subset, settings = runner.subset, runner.settings
        transform = subset.transform
        self.head: Results = {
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
                "transform": transform
                if isinstance(transform, str | None)
                else getattr(transform, "__name__", type(transform).__name__),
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
                "image_tolerance": {"levels": TOLERANCE, "thumbnail": THUMBNAIL}
                if subset.images
                else None,
            },
            "machine": describe_machine(),
            "libraries": library_versions(),
        }

    def results(self, complete: bool) -> Results:
        cells = [self._entry(cell) for cell in self._runner.cells.values()]
        assign_ranks(cells)
        return self.head | {
            "complete": complete,
            "wall_seconds": time.monotonic() - self._started,
            "warnings": self._warnings(cells),
            "cells": cells,
            "recommendation": recommendation(
                cells, self._runner.subset, self._runner.settings, self._out
            ),
        }

    def _entry(self, cell: Cell) -> Entry:
        runner, storage = self._runner, cell.key.storage
        subset, raw = runner.subset, storage.format == "raw"
        entry = cell.to_json(len(subset.data))
        costs = (subset.disk_bytes, subset.file_count, 0.0) if raw else (None, None, None)
        entry.update(zip(("disk_bytes", "files", "conversion_seconds"), costs, strict=True))
        entry |= runner.converted.get(storage, {})
        entry["disk_is_share"] = raw and subset.disk_is_share
        entry["images"] = None
        if subset.images:
            encoded = any(column.encoded for column in subset.data.schema.values())
            pixels = not raw and runner.conversions.stores_pixels(storage)
            entry["images"] = (
                "shrunk"
                if storage.shrinks
                else "cropped pixels"
                if pixels and subset.crop
                else "original bytes"
                if encoded and not pixels
                else "pixels"
            )
        entry["apart"] = runner.apart(storage)
        entry["cached_share"] = runner.cached_share(cell.key)
        rate = entry["samples_per_second"]
        entry["epoch_seconds"] = rate and len(subset.whole) / rate
        entry["cache_confirmed"] = self._confirmed(entry)
        return entry

    def _uncached(self, entry: Entry) -> bool:
        """Whether no cache keeps the data, so that a warm epoch reads all of it too."""
        subset = self._runner.subset
        if entry["storage_library"]:
            return subset.cache is None
        return entry["format"] == "raw" and subset.spec.label.startswith("direct://")

    def _confirmed(self, entry: Entry) -> bool | None:
        """Whether the bytes read confirm that the cell was warm or cold. None if unknown."""
        if entry["status"] != "ok" or not entry["disk_bytes"]:
            return None
        read = [each["bytes_read"] for each in entry["rounds"]]
        if None in read:
            return None if entry["cache"] == "warm" else False
        if entry["cache"] == "warm":
            if self._uncached(entry):
                return None
            return bool(max(read) <= max(0.1 * entry["disk_bytes"], 1 << 20))
        subset, needed = self._runner.subset, 0.5 * entry["disk_bytes"]
        if entry["format"] == "raw" and (
            subset.spec.options.get("columns") or not subset.spec.paths
        ):
            # An unknown part of the files is read.
            needed = 0.05 * min(entry["disk_bytes"], subset.sample_bytes * entry["samples"])
        return bool(min(read) >= needed)

    def _warnings(self, cells: list[Entry]) -> list[str]:
        runner, subset = self._runner, self._runner.subset
        found = []
        if subset.spec.synthetic:
            found.append("The data is synthetic. Run on your own data before you decide anything.")
        found += self._remote_notes(cells)
        found += [
            f"{name} hands out no batches. It is verified to fetch every sample, and may do less "
            "with them than the other consumers."
            for name, kind in runner.settings.consumer_classes().items()
            if issubclass(kind, Called)
        ]
        devices = {os.stat(path).st_dev for path in subset.files[:1] if os.path.exists(path)}
        if (
            runner.converted
            and not runner.conversions.remote
            and devices - {os.stat(runner.conversions.own).st_dev}
        ):
            found.append(
                "The conversions lay on another device than your data, so cold figures compare "
                "devices as well as formats. Use --scratch to put them on the same one."
            )
        if not subset.files and any(
            c["cache"] == "cold" and c["format"] == "raw" and c["rank"] for c in cells
        ):
            found.append(
                "raw has no files that could be evicted, so its rounds are not known to be cold."
            )
        chosen = subset.spec.options.get("columns") and subset.data.format != "images"
        if subset.files and chosen:
            found.append("The disk space of raw includes the columns that were not chosen.")
        if len(subset.whole) < 4 * runner.settings.batch_size:
            found.append(
                f"An epoch has only {len(subset.whole):,} samples, so workers have few batches "
                "to share. A larger data set may rank differently."
            )
        if len(subset.data) < len(subset.whole):
            kinds = runner.settings.consumer_classes()
            ran = [c for c in cells if c["status"] == "ok"]
            if short := {c["consumer"] for c in ran if not kinds[c["consumer"]].plain}:
                found.append(
                    f"The figures of {listing(sorted(short))} are of the subset's short epochs, "
                    "in which the start weighs more. --check tries the leaders on all samples."
                )
        for cache, text in (
            (
                "cold",
                "read too little from storage to count as cold, and are not ranked. "
                "The files may lie on tmpfs or a network mount, or be mapped by another process",
            ),
            (
                "warm",
                "still read from storage: the subset does not stay in the cache. "
                "Use fewer --samples",
            ),
        ):
            doubted = [c for c in cells if c["cache"] == cache and c["cache_confirmed"] is False]
            if count := len(doubted):
                found.append(f"{count} {cache} cell{'s' * (count > 1)} {text}.")
        return found

    def _remote_notes(self, cells: list[Entry]) -> list[str]:
        measured = [cell for cell in cells if cell["status"] == "ok"]
        if not any(cell["storage_library"] for cell in measured):
            return []
        warm = "reads the filled --cache-dir" if self._runner.subset.cache else "fetches it all too"
        notes = [
            "From object storage, a cold epoch starts its workers and fetches all of its data, and "
            f"a warm one {warm}. The server's own caches are beyond reach, and may be warm in both."
        ]
        if not all(cell["storage_library"] for cell in measured):
            notes.append(
                "The conversions lay in object storage and your data does not"
                if self._runner.conversions.remote
                else "The conversions lay on this machine's disk. To compare formats in object "
                "storage, name a prefix there with --scratch. Your data is remote"
            )
            notes[-1] += ", so the figures compare places as well as formats."
        return notes

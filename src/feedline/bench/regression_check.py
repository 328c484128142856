"""`--baseline`: whether throughput has dropped since an earlier run, beyond the noise."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feedline.bench.cell_types import Cell, Key
from feedline.bench.recommendation_text import name_of
from feedline.bench.report.saved_results import read_saved
from feedline.bench.results_ranking import NAME, Entry, Results, ranked, same_but_cache
from feedline.bench.settings import Settings
from feedline.bench.statistics import ASSUMED_NOISE, p_value, speedup
from feedline.core.errors import UsageError, listing
from feedline.formats.registry import writable_names
from feedline.stores.place import local_path

_LEAST_DROP = 0.1
"""Two runs differ by more than the rounds within one run show."""


def read_baseline(settings: Settings) -> Results | None:
    if settings.baseline is None:
        return None
    saved = read_saved(Path(local_path(settings.baseline)))
    if saved.results is None:
        raise UsageError(f"{saved.path} does not record what was measured. Name a {NAME}.")
    out = settings.out_folder
    if out is not None and (out / NAME).exists() and (out / NAME).samefile(saved.path):
        raise UsageError(f"This run would replace the baseline {saved.path}. Name an --out.")
    return saved.results


def _watched(earlier: Results) -> list[Entry]:
    """The cell that was recommended, and the best one on the data as it was."""
    if (advice := earlier["recommendation"]) is None:
        raise UsageError("The baseline has no ranked cell. Name the result of a run that has.")
    cells = ranked(earlier["cells"], advice["cache"])
    picked = [cell for cell in cells if same_but_cache(cell, advice)]
    raw = [cell for cell in cells if cell["format"] == "raw" and cell["interval"]]
    return picked[:1] if advice["format"] == "raw" else picked[:1] + raw[:1]


def changed_settings(earlier: Results, head: Results, names: Sequence[str]) -> list[str]:
    """Results that do not state `to` were measured with NumPy. Others that they lack may be any."""
    before, now = {"to": "numpy", **earlier["settings"]}, head["settings"]
    changed = [name for name in names if before.get(name, now[name]) != now[name]]
    steps = now["transform_steps"]
    return changed or ["transform"] * (before.get("transform_steps", steps) != steps)


def required_cells(earlier: Results, head: Results, settings: Settings) -> list[Key]:
    """The baseline's cells, which this run must measure for the same work."""
    cells = _watched(earlier)
    changed = changed_settings(earlier, head, ("batch_size", "crop", "clip", "transform", "to"))
    changed += [n for n in ("format", "schema") if earlier["data"][n] != head["data"][n]]
    if changed:
        raise UsageError(
            f"The baseline measured other work: it differs in {listing(changed)}. "
            "Give the flags that it was run with, or make a new baseline."
        )
    part = earlier["data"]["subset_samples"] < earlier["data"]["samples"]
    if part and "epoch_seconds" not in earlier["recommendation"]:
        raise UsageError(
            "The baseline timed epochs of a subset, and this run predicts whole ones. "
            "Make a new baseline."
        )
    # A file never chooses code to import.
    formats = settings.formats or ["raw", *writable_names()]
    for cell in cells:
        asked = cell["format"] in formats and cell["consumer"] in settings.consumer_classes()
        if not asked or cell["cache"] not in settings.cache:
            raise UsageError(
                f"The baseline rests on {cell['format']} x {cell['consumer']} ({cell['cache']}), "
                "which this run leaves out. Give the flags that it was run with."
            )
    return [Cell.from_json(cell).key for cell in cells]


def against(earlier: Results, results: Results) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    lines = []
    for before in _watched(earlier):
        now = ranked(results["cells"], before["cache"])
        after = next((cell for cell in now if same_but_cache(cell, before)), None)
        if after is None:
            rows.append({"cell": name_of(before), "ratio": None, "dropped": True})
            lines.append(f"Failed: {name_of(before)} ran in the baseline, and not now.")
            continue
        times = [[each / cell["samples"] for each in cell["seconds"]] for cell in (before, after)]
        ratio = speedup(*times)[0]
        # The question is only whether it is slower, so the test is one-sided.
        beyond_noise = p_value(*times) / 2 < 0.05
        dropped = ratio < 1 - _LEAST_DROP and beyond_noise
        rows.append({"cell": name_of(before), "ratio": ratio, "dropped": dropped})
        line = f"{name_of(before)} runs at {ratio:.2f}x the baseline's speed"
        if ratio < 1 - _LEAST_DROP and not dropped:
            line += ", which the rounds cannot tell from noise. Raise --rounds"
        elif min(map(len, times)) < 2:
            line += f", from a single round with {ASSUMED_NOISE:.0%} of noise assumed"
        lines.append(f"{'Failed' if dropped else 'Passed'}: {line}.")
    if earlier["machine"] != results["machine"]:
        lines.append("The baseline was measured on another machine or system.")
    return {"cells": rows, "dropped": any(row["dropped"] for row in rows), "summary": lines}

"""Comparing saved results with the first of them, cell by cell."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from feedline.bench.report import dsi_export
from feedline.bench.report.saved_results import SavedResult
from feedline.bench.results_ranking import ranked, storage_name
from feedline.bench.settings import CACHES
from feedline.bench.statistics import p_value, speedup, tied
from feedline.core.errors import listing

_LEVEL = 0.05
_ROUNDING = 10**-dsi_export.TIME_DECIMALS


@dataclass(frozen=True)
class Change:
    """`ratio` is above 1 where the later run is faster. `p_value` is None without rounds to test.

    `significant` allows for the number of comparisons. `interval` and `p_value` do not.
    """

    cell: str
    ratio: float
    interval: list[float] | None
    p_value: float | None
    significant: bool


@dataclass(frozen=True)
class Comparison:
    path: str
    changes: list[Change]
    only_in_first: list[str]
    only_here: list[str]
    warnings: list[str]


def compare(first: SavedResult, others: Sequence[SavedResult]) -> list[Comparison]:
    comparisons = [_pair(first, other) for other in others]
    tests = sorted(c.p_value for each in comparisons for c in each.changes if c.p_value is not None)
    # Holm's method: the chance of any false alarm among all the comparisons stays at the level.
    limit = next((p for n, p in enumerate(tests) if p > _LEVEL / (len(tests) - n)), 2.0)

    def corrected(change: Change) -> Change:
        holds = change.p_value is not None and change.p_value < limit
        return change if holds else replace(change, significant=False)

    return [replace(each, changes=list(map(corrected, each.changes))) for each in comparisons]


def _pair(first: SavedResult, other: SavedResult) -> Comparison:
    by_key = first.results is None or other.results is None
    before, after = _times(first, by_key), _times(other, by_key)
    return Comparison(
        str(other.path),
        [_change(name, before[name], after[name], by_key) for name in before if name in after],
        [name for name in before if name not in after],
        [name for name in after if name not in before],
        _warnings(first, other),
    )


def _times(saved: SavedResult, by_key: bool) -> dict[str, list[float]]:
    """Seconds per sample, so that subsets may differ. DSI-Bench's keys have them per epoch."""
    if saved.results is None:
        runs = dsi_export.runs_of(saved.form)
        times = {str(run): each["time"]["raw"] for run, each in runs.items()}
        return {name: seconds for name, seconds in times.items() if all(seconds)}
    if by_key:
        cells = dsi_export.chosen_cells(saved.results)
        return {str(run): cell["seconds"] for run, cell in cells.items()}
    times = {}
    for cache, apart in itertools.product(CACHES, (False, True)):
        for cell in ranked(saved.results["cells"], cache, apart):
            words = (storage_name(cell), cell["consumer"], cell["device"], cell["return_type"])
            name = " ".join(filter(None, [*words, cell.get("storage_library"), cache]))
            times[name] = [seconds / cell["samples"] for seconds in cell["seconds"]]
    return times


def _change(name: str, before: list[float], after: list[float], rounded: bool) -> Change:
    ratio, interval = speedup(before, after)
    if interval is None:
        return Change(name, ratio, None, None, False)
    # Rounding can make rounds look alike, and so make a step in the last decimal look certain.
    gap = abs(statistics.fmean(before) - statistics.fmean(after))
    real = not tied(before, after) and not (rounded and gap < 2 * _ROUNDING)
    return Change(name, ratio, interval, p_value(before, after), real)


def _facts(saved: SavedResult) -> dict[str, dict[str, Any]]:
    system, results = saved.form["system_information"], saved.results
    machine = {name: system.get(name) for name in ("host_name", "cpu", "gpu", "ram")}
    if results is None:
        return {"machine": machine}
    data, settings = results["data"], results["settings"]
    whole = data["subset_samples"] == data["samples"]
    predicted = whole or any("epoch_seconds" in cell for cell in results["cells"])
    seed = {} if whole else {"seed": settings["seed"]}
    steps = {"steps": settings["transform_steps"]} if settings.get("transform_steps") else {}
    return {
        "machine": machine | {"cores": results["machine"]["cores"]},
        "data": {
            "source": results["source"],
            "format": data["format"],
            "samples": data["samples"],
            "columns": listing(data["schema"], 1000),
        },
        "what a figure is": {"": "a whole epoch" if predicted else "an epoch of the subset"},
        "subset": {"samples": data["subset_samples"]} | seed,
        "batch size": {"": settings["batch_size"]},
        "crop": {"": settings["crop"]},
        "clip": {"": settings.get("clip")},
        "transform": {"": settings["transform"]} | steps,
        "framework": {"": settings.get("to", "numpy")},
        "libraries": results["libraries"],
    }


def _warnings(first: SavedResult, other: SavedResult) -> list[str]:
    before, after, differing = _facts(first), _facts(other), {}
    for topic in filter(after.__contains__, before):
        a, b = before[topic], after[topic]
        if changed := [name for name in a if name in b and a[name] != b[name]]:
            differing[topic] = listing(
                f"{name} {b[name]!s:.80} (first: {a[name]!s:.80})".strip() for name in changed
            )
    found = []
    if first.results is None or other.results is None:
        found.append(
            f"A {dsi_export.NAME} does not record the data, subset, batch size, crop or cache, so "
            "these ratios of epoch times hold only if those were the same. DSI-Bench also does "
            "less work than Feedline in some cells."
        )
    elif first.results["data"]["stamp"] != other.results["data"]["stamp"] and not (
        differing.keys() & {"data", "subset", "crop", "clip"}
    ):
        differing["data"] = "its files or the options that opened it changed"
    found += [f"The runs differ in {topic}: {detail}." for topic, detail in differing.items()]
    for saved in (first, other):
        if dsi_export.is_synthetic(saved.form):
            found.append(f"The data of {saved.path} is synthetic.")
        if saved.results is not None and not saved.results["complete"]:
            found.append(f"The run of {saved.path} was interrupted.")
    return found

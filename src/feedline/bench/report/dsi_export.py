"""A result in the form of DSI-Bench's `raw_results.json`. docs/reports.md describes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline.bench.results_ranking import Entry, Results

NAME = "raw_results.json"
METRICS = ("cpu", "ram", "time")
TIME_DECIMALS = 4
_PERCENTILES = (25, 50, 75, 90, 95, 99)

Dsi: TypeAlias = dict[str, Any]


class Run(NamedTuple):
    """A key of `run_results`, split into its words."""

    format: str
    consumer: str
    device: str
    return_type: str | None = None

    def __str__(self) -> str:
        return " ".join(word for word in self if word is not None)


def runs_of(dsi: Dsi) -> dict[Run, dict[str, Any]]:
    return {Run(*key.split()): figures for key, figures in dsi["run_results"].items()}


def is_synthetic(dsi: Dsi) -> bool:
    return bool(dsi["system_information"].get("data") == "synthetic")


def chosen_cells(results: Results) -> dict[Run, Entry]:
    """The fastest cell for each key, all warm or all cold, so that they are comparable."""
    fit = [cell for cell in results["cells"] if cell["status"] == "ok" and cell["verified"]]
    fit = [cell for cell in fit if cell["images"] != "shrunk"]  # A key could not say so.
    chosen: dict[Run, Entry] = {}
    for cell in [cell for cell in fit if cell["cache"] == "warm"] or fit:
        # A space in a plug-in's name would shift the key's words.
        run = Run(*(cell[part] and "_".join(cell[part].split()) for part in Run._fields))
        if run not in chosen or cell["samples_per_second"] > chosen[run]["samples_per_second"]:
            chosen[run] = cell
    return chosen


def to_dsi(results: Results) -> Dsi:
    machine, cells = results["machine"], chosen_cells(results)
    names = ("python_version", "platform", "operating_system", "host_name", "cpu", "gpu")
    system = {name: machine[name] for name in names}
    system["ram"] = f"{round(machine['memory_bytes'] / 2**30, 4)} GiB"
    if results["synthetic"]:
        system["data"] = "synthetic"
    disk = dict.fromkeys((run.format for run in cells), 0.0)
    # A format that was written in several ways has the size of its fastest, which comes last.
    for run, cell in sorted(cells.items(), key=lambda item: item[1]["samples_per_second"]):
        disk[run.format] = round(cell["disk_bytes"] / 2**20, 2)
    return {
        "system_information": system,
        "run_results": {str(run): _figures(cell) for run, cell in cells.items()},
        "used_diskspace": disk,
    }


def _figures(cell: Entry) -> dict[str, Any]:
    rounds, seconds = cell["rounds"], cell["seconds"]
    cpu = [
        each["series"].get("cpu_percent") or [100 * each["cpu_seconds"] / each["seconds"]]
        for each in rounds
    ]
    ram = [each["series"].get("memory_bytes") or [each["peak_memory_bytes"]] for each in rounds]
    return {
        "cpu": _by_round(cpu),
        "ram": _by_round(ram),
        "time": {
            "total": _statistics(seconds, TIME_DECIMALS),
            "raw": [round(each, TIME_DECIMALS) for each in seconds],
        },
    }


def _by_round(rounds: list[list[float]]) -> dict[str, dict[str, float]]:
    blocks = {str(number): _statistics(values, 2) for number, values in enumerate(rounds)}
    return blocks | {"total": _statistics([float(np.mean(values)) for values in rounds], 2)}


def _statistics(values: Sequence[float], decimals: int) -> dict[str, float]:
    array = np.array(values, np.float64)
    block = {"max": array.max(), "mean": array.mean(), "stddev": array.std()}
    block |= zip(map(str, _PERCENTILES), np.percentile(array, _PERCENTILES), strict=True)
    return {name: round(float(value), decimals) for name, value in block.items()}

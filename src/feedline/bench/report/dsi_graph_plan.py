"""Which graphs a result has, under DSI-Bench's names, and what each one shows."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from feedline.bench.report.axis_ticks import figure
from feedline.bench.report.dsi_export import METRICS, TIME_DECIMALS, Dsi, Run, is_synthetic, runs_of
from feedline.core.arguments import printable
from feedline.formats.base import file_name

MARK = "Feedline"
"""The `Software` tag of each PNG, by which Feedline's own graphs are recognised."""

_TITLES = {
    "cpu": ("CPU load", "percent of one core"),
    "ram": ("Memory", "MiB"),
    "time": ("Time per epoch", "seconds, less is better"),
}
_ENDING = "(cpu|gpu)_(python|pytorch|tensorflow|default)"
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Value:
    """One bar or square of a graph. `deviation` is None after a single round."""

    mean: float
    deviation: float | None
    text: str


@dataclass(frozen=True)
class Caption:
    title: str
    subtitle: str
    footnote: str
    synthetic: bool


@dataclass(frozen=True)
class Bars:
    caption: Caption
    names: tuple[str, ...]
    values: tuple[Value, ...]


@dataclass(frozen=True)
class HeatMap:
    caption: Caption
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: tuple[tuple[Value | None, ...], ...]
    labelled: bool = False


def plan_graphs(
    dsi: Dsi, name: str, notes: Sequence[str] = (), cropped: Collection[str] = ()
) -> dict[Path, Bars | HeatMap]:
    """Each graph by its relative path.

    `notes` and the formats that store `cropped` pixels are what the DSI form cannot say.
    """

    def shown(form: str) -> str:
        return form + "*" * (form in cropped)

    def caption(title: str, facts: list[str], formats: Collection[str], key: str = "") -> Caption:
        star = "* stores the cropped pixels." * any(form in cropped for form in formats)
        return Caption(title, " · ".join([name, *facts]), f"{key} {star}".strip(), synthetic)

    graphs: dict[Path, Bars | HeatMap] = {}
    synthetic = is_synthetic(dsi)
    if disk := dsi["used_diskspace"]:
        graphs[_path(f"{name}_diskspace")] = Bars(
            caption("Disk space of the measured samples (MiB)", [], disk),
            tuple(map(shown, disk)),
            tuple(Value(size, None, _text(size, 2)) for size in disk.values()),
        )
    for device, return_type, runs in _groups(runs_of(dsi)):
        formats = tuple(dict.fromkeys(run.format for run in runs))
        consumers = tuple(dict.fromkeys(run.consumer for run in runs))
        for metric in METRICS:
            (what, unit), ending = _TITLES[metric], f"{metric}_{device}_{return_type}"
            values = {run: _value(figures, metric) for run, figures in runs.items()}
            for folder, fixed, names in (
                ("converter_graphs", "format", formats),
                ("consumer_graphs", "consumer", consumers),
            ):
                for one in names:
                    own = [run for run in runs if getattr(run, fixed) == one]
                    by_format = fixed == "consumer"
                    graphs[_path(f"{one}_{ending}", folder, metric)] = Bars(
                        caption(
                            f"{what} with {one if by_format else shown(one)} ({unit})",
                            [*_setting(own), *notes],
                            [run.format for run in own],
                            "Mean ± standard deviation of the rounds.",
                        ),
                        tuple(shown(run.format) if by_format else run.consumer for run in own),
                        tuple(values[run] for run in own),
                    )
            grid = {(run.consumer, run.format): value for run, value in values.items()}
            heat = HeatMap(
                caption(f"{what} ({unit})", [*_setting(runs), *notes], formats, "Mean of rounds."),
                consumers,
                tuple(map(shown, formats)),
                tuple(tuple(grid.get((row, form)) for form in formats) for row in consumers),
            )
            for stem, graph in ((ending, heat), (f"{ending}_label", replace(heat, labelled=True))):
                graphs[_path(stem, "summary_graphs", metric)] = graph
    return graphs


def earlier_graphs(out: Path) -> Iterator[Path]:
    """The files in `out` that have a graph's name."""
    for metric in METRICS:
        for folder, pattern in (
            ("converter_graphs", f".+_{metric}_{_ENDING}"),
            ("consumer_graphs", f".+_{metric}_{_ENDING}"),
            ("summary_graphs", f"{metric}_{_ENDING}(_label)?"),
        ):
            paths = (out / folder / metric).glob("*.png")
            yield from (p for p in paths if re.fullmatch(pattern, p.stem) and p.is_file())
    # This name says too little about who made the file.
    for path in filter(Path.is_file, out.glob("*_diskspace.png")):
        with path.open("rb") as file:
            head = file.read(256)
        if f"Software\0{MARK}".encode() in head:
            yield path


def _groups(runs: Mapping[Run, Any]) -> Iterator[tuple[str, str, dict[Run, Any]]]:
    return_types = dict.fromkeys(run.return_type for run in runs if run.return_type) or ["default"]
    devices = dict.fromkeys(run.device for run in runs)
    for device, return_type in itertools.product(devices, return_types):
        own = [r for r in runs if r.device == device and r.return_type in (None, return_type)]
        if own:
            yield device, return_type, {run: runs[run] for run in own}


def _setting(runs: Collection[Run]) -> list[str]:
    devices = {run.device for run in runs}
    return [*devices, *{f"return type {run.return_type}" for run in runs if run.return_type}]


def _value(figures: dict[str, Any], metric: str) -> Value:
    total, unit = figures[metric]["total"], 2**20 if metric == "ram" else 1
    mean = total["mean"] / unit
    deviation = total["stddev"] / unit if len(figures["time"]["raw"]) > 1 else None
    text = _text(mean, TIME_DECIMALS if metric == "time" else 2)
    return Value(mean, deviation, text + "?" * (deviation is None))


def _text(value: float, decimals: int) -> str:
    """Format a value with no more decimals than `raw_results.json` has."""
    if value == 0:
        return f"<{10**-decimals:.{decimals}f}"
    text = figure(value)
    return text if len(text.partition(".")[2]) <= decimals else f"{value:.{decimals}f}"


def _path(stem: str, *folders: str) -> Path:
    name = file_name(printable(stem))
    if len(name) > _LONGEST_NAME:
        name = f"{name[:100]}{hashlib.sha256(name.encode()).hexdigest()[:8]}{name[-60:]}"
    return Path(*folders, f"{name}.png")

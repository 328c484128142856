"""The tables and the chart of docs/performance.md, from what `--json` wrote."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.rows import ROWS

Finding = dict[str, Any]


def _table(titles: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    rows = [titles, ["---"] * len(titles), *lines]
    return "".join("| " + " | ".join(map(str, row)) + " |\n" for row in rows)


def _times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 0}f}x"


def speeds(rows: Sequence[Finding]) -> str:
    titles = ["Workload", "Fastest peer", "Samples/s", "Ratio", "Rounds"]
    lines = [
        [
            row["work"],
            row["peer"],
            f"{float(format(row['samples_per_second'], '.3g')):,.0f}",
            f"**{_times(row['ratio'])}**",
            " to ".join(_times(end)[:-1] for end in row["interval"]),
            " / ".join(f"{seconds:.1f}" for seconds in row["first_batch_seconds"]),
            f"{row['ceiling_share']:.0%}" if row["ceiling_share"] else "",
        ]
        for row in rows
    ]
    return _table([*titles, "First batch, s", "Of ceiling"], lines)


def resources(rows: Sequence[Finding], gil: dict[str, float]) -> str:
    titles = ["Workload", "CPU seconds", "The peer's", "Peak MiB", "The peer's", "Over one core"]
    lines = [
        [
            row["work"],
            *(f"{seconds:.2f}" for seconds in row["cpu_seconds"]),
            *(f"{size >> 20:,}" for size in row["peak_memory_bytes"]),
            _times(row["over_one_core"]),
            f"{gil[row['name']]:.0%}" if row["name"] in gil else "",
            _times(row["cold"]["ratio"]) if row["cold"] and row["cold"]["evicted"] else "",
        ]
        for row in rows
    ]
    return _table([*titles, "Holds the GIL", "Ratio, cold"], lines)


def chart(rows: Sequence[Finding], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = sorted(rows, key=lambda row: row["ratio"])
    figure = Figure(figsize=(11, 0.3 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        ratio, (low, high) = row["ratio"], row["interval"]
        axes.barh(place, ratio - 1, 0.6, left=1, color="#2a78b5" if ratio >= 1 else "#c8553d")
        axes.plot([low, high], [place, place], color="#222222", linewidth=1)
        axes.text(max(high, ratio, 1) * 1.06, place, f"{_times(ratio)}  {row['peer']}", va="center")
    ticks = [1, 2, 5, 10, 20, 50, 100]
    axes.set_xscale("log")
    axes.set_xlim(min(0.9, 0.8 * rows[0]["interval"][0]), 12 * rows[-1]["ratio"])
    axes.set_ylim(-0.6, len(rows) - 0.4)
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(rows)), [row["work"] for row in rows])
    axes.axvline(1, color="#222222", linewidth=0.8)
    axes.set_xlabel("Feedline's throughput over the peer's (log scale; lines span the rounds)")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="of a plain run, and of one with --gil")
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    found = [each for path in arguments.files for each in json.loads(path.read_text())["findings"]]
    latest = {each["name"]: each for each in found if "ceiling_share" in each}
    rows = [latest[f"row {name}"] for name in ROWS if f"row {name}" in latest]
    gil = {each["name"]: each["gil_share"] for each in found if "gil_share" in each}
    print(speeds(rows), resources(rows, gil), sep="\n")
    if arguments.chart:
        chart(rows, arguments.chart)


if __name__ == "__main__":
    main()

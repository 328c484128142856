"""Holds the advice of `feedline bench` against the truth: `python -m benchmarks.advice`.

Each data set gets several runs with the default settings, and the first also gets `--check`.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import feedline as fl
from benchmarks.data import advice as data
from feedline.bench.recommendation_text import name_of
from feedline.bench.results_ranking import Results, ranked, same_but_cache
from feedline.bench.statistics import tied

SOURCES: dict[str, Callable[[], Any]] = {
    "photos": data.photos,
    "table": data.table,
    "hdf5": data.hdf5,
    "tokens": lambda: data.tokens() and "benchmarks.data.advice:token_windows",
}


def _found(cells: list[Any], pick: Any) -> Any:
    return next((cell for cell in cells if same_but_cache(cell, pick)), None)


def _agree(run: Results, first: Results) -> bool:
    """Whether the picks are the same, or tie in either run."""
    picks = run["recommendation"], first["recommendation"]
    pairs = [[_found(ranked(r["cells"], "warm"), pick) for pick in picks] for r in (run, first)]
    return any(a and b and tied(a["seconds"], b["seconds"]) for a, b in pairs)


def judge(name: str, number: int, run: Results, first: Results) -> bool:
    """Print a run's figures, against the epochs that the first run timed at full size."""
    pick, cells = run["recommendation"], ranked(run["cells"], "warm")
    tried = [cell for cell in first["check"]["cells"] if cell["seconds"] and not cell["apart"]]
    size = run["data"]["samples"] / run["data"]["subset_samples"]
    on_raw = len({cell["consumer"] for cell in cells if cell["format"] == "raw"})
    formats = len({cell["format"] for cell in cells})
    line = f"{name} {number}: {size:.0f} times the subset, {on_raw} consumers on raw, "
    line += f"{formats} formats. {name_of(pick)}: predicted {pick['epoch_seconds']:.2f} s, "
    if (true := _found(tried, pick)) is None:
        print(f"{line}not tried at full size. MISSED")
        return False
    error = pick["epoch_seconds"] / true["epoch_seconds"] - 1
    behind = true["epoch_seconds"] / min(cell["epoch_seconds"] for cell in tried) - 1
    agree = _agree(run, first)
    holds = size >= 50 and on_raw >= 2 and formats >= 3 and abs(error) <= 0.25 and behind <= 0.15
    print(
        f"{line}true {true['epoch_seconds']:.2f} s ({error:+.0%}), {behind:.0%} behind the best of "
        f"{len(tried)}{'' if agree else ', and no tie with the first pick'}. "
        f"{'Holds' if holds and agree else 'MISSED'}"
    )
    return holds and agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="DATA", help=", ".join(SOURCES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--out", type=Path, required=True, help="runs found here are not repeated")
    arguments, holds = parser.parse_args(), True
    for name in arguments.names or SOURCES:
        runs: list[Results] = []
        for number in range(1, arguments.runs + 1):
            saved = arguments.out / f"{name}-{number}" / "results.json"
            if not saved.with_name("report.html").exists():
                fl.bench.run(SOURCES[name](), out=saved.parent)
            if number == 1 and "check" not in json.loads(saved.read_text()):
                fl.bench.run(SOURCES[name](), out=saved.parent, resume=True, check=True)
            runs.append(json.loads(saved.read_text()))
            holds &= judge(name, number, runs[-1], runs[0])
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())

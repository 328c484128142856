"""`feedline report`."""

from __future__ import annotations

import argparse
import dataclasses
import json
from pathlib import Path

from rich.console import Console

from feedline.bench.report import dsi_export
from feedline.bench.report.compare import compare
from feedline.bench.report.output_folder import PAGE, write_files, write_graphs, write_reports
from feedline.bench.report.saved_results import SavedResult, read_saved
from feedline.bench.report.terminal import print_dsi, print_results
from feedline.bench.report.terminal_comparison import print_comparisons
from feedline.bench.results_ranking import NAME
from feedline.bench.scaling.report import saved_readers
from feedline.cli.bench_ray import redraw_readers
from feedline.core.arguments import printable
from feedline.core.errors import UsageError
from feedline.stores.place import local_path

_DEFAULT_OUT = "feedline-report"
_COMPARISON = "comparison.json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="+",
        metavar="RESULTS",
        help=f"a result folder, a {NAME}, or a {dsi_export.NAME} of Feedline or DSI-Bench; "
        "several are compared with the first",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help=f"default: beside a {NAME}, and {_DEFAULT_OUT} for a {dsi_export.NAME}; "
        "a comparison is saved only if this is given",
    )


def run(arguments: argparse.Namespace) -> int:
    paths = [Path(local_path(word)) for word in arguments.results]
    out = None if arguments.out is None else Path(local_path(arguments.out))
    console = Console(highlight=False)
    if any(map(saved_readers, paths)):
        return redraw_readers(paths, out, console)
    first, *others = map(read_saved, paths)
    if others:
        return _compare(first, others, out, console)
    if first.results is None:
        _redraw_graphs(first, out, console)
        return 0
    out = out or first.path.parent
    _spare([first], out / dsi_export.NAME, out / PAGE)
    # A raw_results.json can be made again if it came from this file, or with a page of ours.
    foreign = (out / dsi_export.NAME).exists() and not (out / PAGE).exists()
    if (foreign or (out / NAME).exists()) and not _same(out / NAME, first.path):
        raise _taken(out)
    print_results(first.results, console)
    if not first.results["complete"]:
        print("\nThis run was interrupted, so a faster cell may be missing.")
    write_reports(first.results, out)
    print(f"\nReport: {printable(str(out / PAGE))}")
    return 0


def _redraw_graphs(saved: SavedResult, out: Path | None, console: Console) -> None:
    if out is None and _same(Path(_DEFAULT_OUT, saved.path.name), saved.path):
        raise UsageError(f"{saved.path} lies in the default output folder. Name one with --out.")
    out = out or Path(_DEFAULT_OUT)
    holds_result = (out / NAME).exists() or (out / dsi_export.NAME).exists()
    if holds_result and not _same(out / dsi_export.NAME, saved.path):
        raise _taken(out)
    print_dsi(saved, console)
    # DSI-Bench keeps a suite's name only as the name of its folder.
    write_graphs(saved.form, saved.path.resolve().parent.name or "benchmark", out)
    print(f"\nGraphs: {printable(str(out))}")


def _compare(
    first: SavedResult, others: list[SavedResult], out: Path | None, console: Console
) -> int:
    if out is not None:
        _spare([first, *others], out / _COMPARISON)
    comparisons = compare(first, others)
    print_comparisons(first, comparisons, console)
    if out is not None:
        runs = [dataclasses.asdict(each) for each in comparisons]
        text = json.dumps({"version": 1, "first": str(first.path), "runs": runs}, indent=2)
        write_files({Path(_COMPARISON): f"{text}\n".encode()}, out)
        print(f"\nFigures: {printable(str(out / _COMPARISON))}")
    return 0 if all(each.changes for each in comparisons) else 1


def _same(path: Path, other: Path) -> bool:
    return path.exists() and path.samefile(other)


def _spare(inputs: list[SavedResult], *targets: Path) -> None:
    for target in targets:
        if any(_same(target, saved.path) for saved in inputs):
            raise UsageError(f"{target} would be overwritten. Name another folder with --out.")


def _taken(out: Path) -> UsageError:
    return UsageError(f"{out} holds another result. Name another folder with --out.")

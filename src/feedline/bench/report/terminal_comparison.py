"""A comparison of saved results, for the terminal."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rich.console import Console

from feedline.bench.report.axis_ticks import figure
from feedline.bench.report.compare import Change, Comparison
from feedline.bench.report.saved_results import SavedResult
from feedline.bench.report.terminal import Row, print_line, print_rows
from feedline.core.errors import listing


def print_comparisons(
    first: SavedResult, comparisons: Sequence[Comparison], console: Console
) -> None:
    say = functools.partial(print_line, console)
    for each in comparisons:
        say(f"{each.path} against {first.path}", "bold")
        for warning in each.warnings:
            say(f"Note: {warning}", "yellow")
        if each.changes:
            titles = ("cell", "speed", "95% interval", "verdict")
            print_rows(console, titles, map(_row, each.changes))
        else:
            say("No cell has a usable time in both runs.", "red")
        for path, names in ((first.path, each.only_in_first), (each.path, each.only_here)):
            if names:
                say(f"Only {path} has a time for: {listing(names)}.", "dim")
        say()
    if tests := sum(change.p_value is not None for each in comparisons for change in each.changes):
        say(
            "Above 1x is faster than the first run. Each interval stands alone, and the verdicts "
            f"allow for {tests} comparison{'s' * (tests > 1)}. Neither covers a machine that was "
            "busier during one of the runs.",
            "dim",
        )


def _row(change: Change) -> Row:
    speed = f"{figure(change.ratio)}x"
    if change.interval is None:
        return change.cell, speed, "", "one round"
    direction = "faster" if change.ratio > 1 else "slower"
    verdict = direction if change.significant else "not significant"
    return change.cell, speed, " to ".join(map(figure, change.interval)), verdict

"""A result for the terminal: the answers, the code, and then the leading cells."""

from __future__ import annotations

import functools
import re
import statistics
import textwrap
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from feedline.bench.recommendation_text import OFFER, answers
from feedline.bench.report import dsi_export
from feedline.bench.report.saved_results import SavedResult
from feedline.bench.results_ranking import (
    Entry,
    Results,
    consumer_name,
    ranked,
    storage_name,
    workers_name,
)
from feedline.bench.settings import CACHES
from feedline.core.arguments import format_bytes, printable
from feedline.core.errors import listing

_MOST_ROWS = 5
_TITLES = ("format", "consumer", "workers", "samples/s", "±", "1st batch", "CPU", "memory")
_CHANGED = ("cropped pixels", "shrunk")
_WRAPPING: dict[str, Any] = {
    "initial_indent": "  ",
    "subsequent_indent": "  ",
    "break_long_words": False,
    "break_on_hyphens": False,
}

Row = Sequence[str]


def print_line(console: Console, text: str = "", style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def print_table(console: Console, table: Table) -> None:
    # A narrow terminal wraps lines, which is better than cutting figures off.
    table.width = console.measure(table, options=console.options.update(width=400)).maximum
    console.print(table, crop=False, width=max(console.width, table.width))


def print_rows(
    console: Console, titles: Row, rows: Iterable[Row], names: int = 1, bold: Container[int] = ()
) -> None:
    """A table after an empty line. The first `names` columns hold text, and the rest figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for number, title in enumerate(titles):
        table.add_column(title, justify="left" if number < names else "right", no_wrap=True)
    for number, row in enumerate(rows):
        table.add_row(*(Text(printable(text)) for text in row), style="bold" * (number in bold))
    print_line(console)
    print_table(console, table)


def print_results(results: Results, console: Console) -> None:
    say = functools.partial(print_line, console)
    data, settings, cells = results["data"], results["settings"], results["cells"]
    steps = re.sub(r"\(.*?\)(?=;|$)", "", settings["transform"] or "").replace(";", ",")
    work = [f"batches of {settings['batch_size']}", settings.get("clip"), settings["crop"], steps]
    say(f"{results['source']}{' (synthetic)' * results['synthetic']}", "bold")
    say(f"{data['samples']:,} samples in {data['format']}, {', '.join(filter(None, work))}")
    if baseline := results.get("baseline"):
        _section(console, "Against the baseline", baseline["summary"])
    if results["recommendation"] is None:
        say("No cell was measured, so there is no recommendation. See the reasons below.", "red")
    else:
        _print_advice(results, console)
    # A run with a budget has many cells with one round, which the report holds.
    most = _MOST_ROWS if settings["budget_seconds"] else len(cells)
    for cache in CACHES:
        rows, apart = ranked(cells, cache), ranked(cells, cache, apart=True)
        raw = [cell for cell in rows[most:] if cell["format"] == "raw"][:2]
        if shown := [*rows[:most], *raw, *apart[:2]]:
            _print_cells(console, shown, cache)
        if more := len(rows) + len(apart) - len(shown):
            say(f"and {more} slower {'cells' if more > 1 else 'cell'}, in the report", "dim")
    if any(cell["rank"] for cell in cells):
        say("± is the 95% interval, ? one round, and = a tie. CPU is in busy cores.", "dim")
    if any(cell["images"] in _CHANGED and cell["rank"] for cell in cells):
        say("* changes the data: it stores cropped pixels or shrunk photos.", "dim")
    for status, style in (("skipped", "dim"), ("failed", "red")):
        for line in _grouped(cells, status):
            say(line, style)
    for warning in results["warnings"]:
        say(f"Note: {warning}", "yellow")


def print_dsi(saved: SavedResult, console: Console) -> None:
    """Print a `raw_results.json`, which has figures and no advice."""
    say = functools.partial(print_line, console)
    system, disk = saved.form["system_information"], saved.form["used_diskspace"]
    say(f"{saved.path}{' (synthetic)' * dsi_export.is_synthetic(saved.form)}", "bold")
    say(", ".join(str(system[n]) for n in ("cpu", "gpu", "ram") if system.get(n)))
    runs = dsi_export.runs_of(saved.form).items()
    rows = (
        (
            str(run),
            f"{each['time']['total']['mean']:,.4f}",
            f"{each['time']['total']['stddev']:,.4f}" if each["time"]["raw"][1:] else "?",
            f"{each['cpu']['total']['mean']:,.0f}%",
            format_bytes(each["ram"]["total"]["mean"]),
            format_bytes(disk[run.format] * 2**20) if run.format in disk else "",
        )
        for run, each in sorted(runs, key=lambda run: run[1]["time"]["total"]["mean"])
    )
    print_rows(console, ("run", "seconds", "±", "CPU", "memory", "disk"), rows)
    say("± is the standard deviation, and ? is one round.", "dim")
    note = "Note: This file does not show that its runs did equal work, so none is recommended."
    say(note, "yellow")


def _section(console: Console, title: str, lines: list[str]) -> None:
    print_line(console)
    print_line(console, title, "bold")
    for line in lines:
        width = min(console.width, 100) if console.is_terminal else len(line) + 2
        print_line(console, textwrap.fill(line, width, **_WRAPPING))


def _print_advice(results: Results, console: Console) -> None:
    advice = results["recommendation"]
    for question, lines in answers(results).items():
        _section(console, question, lines)
    for snippet in filter(None, [advice["command"], advice["code"]]):
        print_line(console)
        print_line(console, snippet.rstrip(), "cyan")
    if offer := advice.get("offer"):
        _section(console, OFFER, offer["summary"])
        print_line(console)
        print_line(console, (offer["command"] or offer["code"]).rstrip(), "cyan")


def _print_cells(console: Console, cells: list[Entry], cache: str) -> None:
    remote = any(cell.get("storage_library") for cell in cells)
    shown = {"disk": cache == "warm", "read": cache == "cold" or remote, "requests": remote}
    last = [title for title in shown if shown[title]]
    sharing = Counter(cell["rank"] for cell in cells if not cell.get("apart"))
    rows = []
    for cell in cells:
        rate, interval = cell["samples_per_second"], cell["interval"]
        amounts = {
            "disk": format_bytes(cell["disk_bytes"]),
            "read": "" if cell["bytes_read"] is None else format_bytes(cell["bytes_read"]),
            "requests": f"{cell['requests']:,}" if cell.get("storage_library") else "local",
        }
        texts = (
            "" if cell.get("apart") else f"{cell['rank']}{'=' * (sharing[cell['rank']] > 1)}",
            storage_name(cell) + "*" * (cell["images"] in _CHANGED),
            consumer_name(cell),
            workers_name(cell),
            f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}",
            f"{(interval[1] - interval[0]) / 2 / rate:.0%}" if interval else "?",
            f"{cell['first_batch_seconds'] * 1000:,.0f} ms",
            f"{cell['cpu_seconds'] / statistics.fmean(cell['seconds']):.1f}",
            format_bytes(cell["peak_memory_bytes"]),
            *(amounts[title] for title in last),
        )
        rows.append(texts)
    best = [n for n, cell in enumerate(cells) if cell["rank"] == 1 and not cell.get("apart")]
    print_rows(console, (cache, *_TITLES, *last), rows, names=3, bold=best)


def _grouped(cells: list[Entry], status: str) -> list[str]:
    """One line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for cell in cells:
        if cell["status"] == status:
            name = f"{storage_name(cell)} x {consumer_name(cell)}"
            by_reason.setdefault(cell["reason"], []).append(name)
    most = 3 if status == "skipped" else 20
    return [
        f"{status.capitalize()}: {listing(dict.fromkeys(names), most)}: {reason.rstrip('.')}."
        for reason, names in by_reason.items()
    ]

"""The result in the terminal, and as `report.html`."""

from __future__ import annotations

import functools
import json
import statistics
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from feedline.bench.report.axis_ticks import figure, linear_ticks, short
from feedline.bench.report.output_folder import PAGE, write_files
from feedline.bench.report.terminal import print_line, print_table
from feedline.bench.results_ranking import NAME, Entry, Results, read_results
from feedline.bench.scaling.saturation import KIND
from feedline.core.arguments import format_bytes, printable
from feedline.core.errors import DataError

_HEADINGS = ("Readers", "Nodes", "Samples/s", "95%", "Speed-up", "Read/s", "CPU", "Slowest reader")


def saved_readers(path: Path) -> Results | None:
    """The result of `feedline bench --ray` in this file or folder, or None."""
    try:
        found = read_results(path / NAME if path.is_dir() else path)
    except DataError:
        return None
    return found if found.get("kind") == KIND else None


def _readers(count: int) -> str:
    return f"{count:,} reader{'s' * (count != 1)}"


def verdict(results: Results) -> list[str]:
    """The conclusion: a headline, and then advice."""
    good, found = [cell for cell in results["cells"] if cell["verified"]], results["saturation"]
    if not good:
        return ["The readers' shares do not add up to the data, so no figure counts."]
    if found is None:
        best = f"{figure(good[-1]['samples_per_second'])} samples/s"
        if len(good) == 1:
            return [f"{best} with {_readers(good[0]['readers'])}.", "Name several --readers."]
        return [
            f"Throughput still grows at {_readers(good[-1]['readers'])}, with {best}.",
            "The storage is not saturated. Try more --readers.",
        ]
    where = f"at {_readers(found['readers'])}, with {figure(found['samples_per_second'])} samples/s"
    lines = {
        "storage": [
            f"The storage saturates {where}.",
            "More readers add under 15% though their hosts have cores to spare, so the limit is "
            "the storage or the network to it.",
        ],
        "cpu": [
            f"The hosts' cores are used up {where}.",
            "The storage may have more to give. Add nodes, or convert to a format that is "
            "cheaper to decode.",
        ],
        "unknown": [
            f"Throughput stops growing {where}.",
            "The data may have come from a cache, so this says nothing of the storage.",
        ],
    }[found["limit"]]
    if not found["certain"]:
        lines[0] = f"Probably, {lines[0][0].lower()}{lines[0][1:]}"
        lines.append("The rounds are short or vary too much. Use more --samples or --rounds.")
    return lines


def _about(results: Results) -> str:
    data, settings = results["data"], results["settings"]
    cache = {"none": "from an object store"}.get(c := results["cells"][0]["cache"], f"{c} cache")
    parts = [
        f"{data['subset_samples']:,} of {data['samples']:,} samples in {data['format']}",
        f"shuffled batches of {settings['batch_size']}",
        settings["crop"],
        settings["transform"],
        cache,
    ]
    return ", ".join(filter(None, parts))


def _row(cell: Entry, base: Entry) -> list[str]:
    counts = [f"{cell['readers']:,}", f"{cell['nodes']:,}"]
    if not cell["verified"]:
        return [*counts, "failed", "", "", "", "", cell["reason"]]
    slowest, read = cell["each"][cell["slowest"]], cell["bytes_read"]
    usual = statistics.median(reader["samples_per_second"] for reader in cell["each"])
    return [
        *counts,
        figure(cell["samples_per_second"]),
        " to ".join(map(figure, cell["interval"])) if cell["interval"] else "one round",
        f"{cell['samples_per_second'] / base['samples_per_second']:.2f}x",
        "" if read is None else format_bytes(read / statistics.fmean(cell["seconds"])),
        f"{cell['cpu_busy']:.0%}",
        f"{figure(slowest['samples_per_second'])}/s, "
        f"{slowest['samples_per_second'] / usual:.0%} of the median, on {slowest['node']}",
    ]


def _rows(results: Results) -> list[list[str]]:
    cells = results["cells"]
    base = next((cell for cell in cells if cell["verified"]), cells[0])
    return [_row(cell, base) for cell in cells]


def print_readers(results: Results, console: Console) -> None:
    say = functools.partial(print_line, console)
    say(f"{results['source']}{' (synthetic)' * results['synthetic']}", "bold")
    say(f"{_about(results)}\n")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in _HEADINGS:
        table.add_column(heading, justify="left" if heading == _HEADINGS[-1] else "right")
    for row in _rows(results):
        table.add_row(*(Text(printable(text)) for text in row))
    print_table(console, table)
    say("Samples/s and Read/s are of all readers together. CPU is of the busiest host.", "dim")
    for warning in results["warnings"]:
        say(f"Note: {warning}", "yellow")
    headline, *rest = verdict(results)
    say(f"\n{headline}", "bold")
    for line in rest:
        say(line)


def _chart(results: Results) -> dict[str, Any] | None:
    """The chart's positions in percent. On its linear axes, perfect scaling is a straight line."""
    cells = [cell for cell in results["cells"] if cell["verified"]]
    if not cells:
        return None
    most = cells[-1]["readers"] * 1.05
    ticks = linear_ticks(1.3 * max(cell["samples_per_second"] for cell in cells))

    def height(rate: float) -> float:
        return round(100 - 100 * min(1, rate / ticks[-1]), 2)

    points = [
        {
            "x": round(100 * cell["readers"] / most, 2),
            "y": height(cell["samples_per_second"]),
            "spread": [height(rate) for rate in cell["interval"] or ()],
            "cell": cell,
            "marked": cell["readers"] == (results["saturation"] or {}).get("readers"),
        }
        for cell in cells
    ]
    slope = cells[0]["samples_per_second"] / cells[0]["readers"]
    reach = min(most, ticks[-1] / slope)
    return {
        "ticks": [(height(tick), short(tick)) for tick in ticks],
        "points": points,
        "ideal": (round(100 * reach / most, 2), height(slope * reach)),
    }


def write_readers(results: Results, out: Path) -> None:
    from feedline.bench.report.page import template

    page = template(__package__).render(
        results=results,
        about=_about(results),
        verdict=verdict(results),
        chart=_chart(results),
        headings=_HEADINGS,
        rows=_rows(results),
    )
    saved = json.dumps(results, indent=2) + "\n"
    write_files({Path(NAME): saved.encode(), Path(PAGE): page.encode()}, out)

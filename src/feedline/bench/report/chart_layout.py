"""What the page's charts show, and where. Positions across a chart are in percent."""

from __future__ import annotations

from typing import Any

from feedline.bench.report.axis_ticks import linear_ticks, log_range, log_share, log_ticks, short
from feedline.bench.results_ranking import Entry, consumer_name, ranked
from feedline.bench.settings import CACHES

_SCATTER_HEIGHT = 320
_LABEL_HEIGHT = 20
_MOST_POINTS = 5
_MOST_TIMELINES = 4
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def heat_maps(cells: list[Entry]) -> dict[str, Any]:
    """A heat map for each cache, on one scale. A square shows its fastest setting."""
    rates = [cell["samples_per_second"] for cache in CACHES for cell in ranked(cells, cache)]
    low, high = log_range(rates or [1.0])
    formats = list(dict.fromkeys(cell["format"] for cell in cells))
    maps = []
    for cache in CACHES:
        own, fit = [cell for cell in cells if cell["cache"] == cache], ranked(cells, cache)
        rows: dict[str, dict[str, Any]] = {consumer_name(cell): {} for cell in own}
        for cell in fit:
            share = log_share(cell["samples_per_second"], low, high)
            rows[consumer_name(cell)].setdefault(cell["format"], {"cell": cell, "share": share})
        for cell in sorted(own, key=lambda cell: cell["status"] == "skipped"):
            rows[consumer_name(cell)].setdefault(cell["format"], {"cell": cell, "share": None})
        squares = sum(s["share"] is not None for row in rows.values() for s in row.values())
        if own:
            folded, shown = 2 * squares < len(rows) * len(formats), rows if fit else {}
            maps.append({"cache": cache, "measured": squares, "folded": folded, "rows": shown})
    ticks = [(100 * log_share(tick, low, high), tick) for tick in log_ticks(low, high)]
    return {"maps": maps, "formats": formats, "ticks": ticks}


def scatter(cells: list[Entry]) -> dict[str, Any] | None:
    """Speed against disk space for each format's fastest cell. `cells` are ranked, of one cache."""
    best: dict[str, Entry] = {}
    for cell in cells:
        if cell["disk_bytes"]:
            best.setdefault(cell["format"], cell)
    # More labels would crowd each other, and the table below has them all.
    best = {f: c for n, (f, c) in enumerate(best.items()) if n < _MOST_POINTS or f == "raw"}
    if len(best) < 2:
        return None
    low, high = log_range([cell["samples_per_second"] for cell in best.values()])
    low, high = low / 1.3, high * 1.3
    largest = max(cell["disk_bytes"] for cell in best.values())
    power = min((int(largest).bit_length() - 1) // 10, len(_UNITS) - 1)
    sizes = linear_ticks(largest / 1024**power)

    def y_of(rate: float) -> float:
        return _SCATTER_HEIGHT * (1 - log_share(rate, low, high))

    points = [
        {
            "cell": cell,
            "x": 100 * cell["disk_bytes"] / 1024**power / sizes[-1],
            "y": y_of(cell["samples_per_second"]),
            "spread": [y_of(rate) for rate in cell["interval"] or ()],
        }
        for cell in best.values()
    ]
    # A label stands beside its dot on a wide screen, and in the margin on a narrow one.
    _place_labels(points, "beside", reach=25)
    _place_labels(points, "margin", reach=100)
    return {
        "cache": cells[0]["cache"],
        "height": _SCATTER_HEIGHT,
        "points": points,
        "unit": _UNITS[power],
        "sizes": [(100 * size / sizes[-1], short(size)) for size in sizes],
        "rates": [(y_of(rate), short(rate)) for rate in log_ticks(low, high)],
    }


def _place_labels(points: list[dict[str, Any]], key: str, reach: float) -> None:
    """Set each label's height, from the top, clear of the neighbours within `reach`."""
    for number, point in enumerate(points):
        above = [other[key] for other in points[:number] if abs(other["x"] - point["x"]) <= reach]
        point[key] = max([point["y"], *(y + _LABEL_HEIGHT for y in above)])
    floor = _SCATTER_HEIGHT
    if any(point[key] > floor for point in points):
        for point in sorted(points, key=lambda point: -point[key]):
            point[key] = min(point[key], floor)
            floor = point[key] - _LABEL_HEIGHT


def timelines(cells: list[Entry], recommended: Entry | None) -> dict[str, Any] | None:
    """CPU and memory over time, for the recommended cell, the best raw one and the leaders."""
    first = [cell for cell in cells if cell is recommended]
    first += [cell for cell in cells if cell["format"] == "raw"][:1]
    shown: dict[int, dict[str, Any]] = {}
    for cell in (*first, *cells):
        rounds = [each for each in cell["rounds"] if len(each["series"].get("seconds", ())) > 1]
        if rounds and len(shown) < _MOST_TIMELINES:
            median = sorted(rounds, key=lambda each: each["seconds"])[len(rounds) // 2]
            shown[id(cell)] = {"cell": cell, "epochs": median["epochs"], **median["series"]}
    if not shown:
        return None
    cards = sorted(shown.values(), key=lambda card: -card["cell"]["samples_per_second"])
    cores = linear_ticks(max(max(card["cpu_percent"]) for card in cards) / 100)[-1]
    memory = linear_ticks(max(max(card["memory_bytes"]) for card in cards) / 2**20)[-1] * 2**20
    for card in cards:
        card["cpu_path"] = _steps(card["seconds"], card["cpu_percent"], 100 * cores)
        card["memory_path"] = _steps(card["seconds"], card["memory_bytes"], memory)
    return {"cards": cards, "cores": cores, "memory": memory}


def _steps(times: list[float], values: list[float], top: float) -> str:
    """An SVG path in a square of 100. A reading stands for the time since the one before."""
    moves = (
        f"V{100 - 100 * value / top:.1f}H{100 * time / times[-1]:.2f}"
        for time, value in zip(times, values, strict=False)
    )
    return f"M0 100{''.join(moves)}V100"

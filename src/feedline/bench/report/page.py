"""`report.html`: one file that needs no network."""

from __future__ import annotations

import base64
import functools
import hashlib
import importlib.resources
import itertools
from collections import Counter

import jinja2
import numpy as np
from markupsafe import Markup

from feedline.bench.recommendation_text import DO, OFFER, answers
from feedline.bench.report import chart_layout
from feedline.bench.report.axis_ticks import figure, short
from feedline.bench.results_ranking import (
    Entry,
    Results,
    consumer_name,
    ranked,
    same_but_cache,
    storage_name,
    workers_name,
)
from feedline.bench.settings import CACHES
from feedline.core.arguments import format_bytes, printable

_SHADES = ((238, 246, 240), (112, 192, 178), (14, 74, 110))
"""The heat map's colours, from the slowest to the fastest."""


def render_page(results: Results) -> str:
    cells, advice = results["cells"], results["recommendation"]
    tables = {cache: rows for cache in CACHES if (rows := ranked(cells, cache))}
    apart = [cell for cache in CACHES for cell in ranked(cells, cache, apart=True)]
    advised = (c for c in cells if same_but_cache(c, advice) and c["cache"] == advice["cache"])
    recommended = advice and next(advised, None)
    deciding = tables.get(advice["cache"], []) if advice else []
    ties = [c for c in deciding if c["rank"] == 1 and c is not recommended]
    script = _asset("page.js")
    return template(__package__).render(
        results=results,
        advice=advice,
        recommended=recommended,
        answers=advice and answers(results),
        action=DO,
        offer_title=OFFER,
        ties=ties if ties and "answers" not in advice else [],
        apart=apart,
        tables=tables,
        remote=any(cell.get("storage_library") for cell in cells),
        sharing={cache: Counter(cell["rank"] for cell in rows) for cache, rows in tables.items()},
        unranked=_unranked(cells, set(map(id, itertools.chain(apart, *tables.values())))),
        cropped={cell["format"] for cell in cells if cell["images"] == "cropped pixels"},
        heat=chart_layout.heat_maps([cell for cell in cells if not cell.get("apart")]),
        scatter=chart_layout.scatter(deciding),
        timelines=chart_layout.timelines(deciding, recommended),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str, package: str = __package__) -> str:
    return importlib.resources.files(package).joinpath(name).read_text(encoding="utf-8")


@functools.cache
def template(package: str) -> jinja2.Template:
    """The package's `page.html`, with the style sheet and the filters that all pages share."""
    made = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # File names may hold bytes that are no UTF-8, or marks that turn the text around.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    made.filters.update(
        bytes=format_bytes,
        colour=_colour,
        consumer=consumer_name,
        figure=figure,
        short=short,
        storage=storage_name,
        workers=workers_name,
    )
    return made.from_string(_asset("page.html", package), {"style": Markup(_asset("page.css"))})


def _colour(share: float) -> str:
    channels = (np.interp(share, (0, 0.5, 1), stops) for stops in zip(*_SHADES, strict=True))
    return "#" + bytes(map(round, channels)).hex()


def _unranked(cells: list[Entry], fit: set[int]) -> dict[tuple[str, str], list[Entry]]:
    """Group the cells without a rank by their status and reason, failures first."""
    groups: dict[tuple[str, str], list[Entry]] = {}
    for cell in sorted(cells, key=lambda cell: cell["status"]):
        if id(cell) in fit:
            continue
        status, reason = cell["status"], cell["reason"] or "no reason was recorded"
        if status == "ok" and cell["verified"]:
            status, reason = "not cold", "too little was read from storage for a cold cache"
        elif status == "ok":
            status, reason = "unverified", "its samples were not checked against the source"
        groups.setdefault((status, reason), []).append(cell)
    return groups

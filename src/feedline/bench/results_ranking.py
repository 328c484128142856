"""`results.json`: reading it, and ranking its cells. docs/benchmark.md describes its fields."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from feedline.bench.settings import CACHES
from feedline.bench.statistics import tied
from feedline.core.errors import DataError, explain

NAME = "results.json"
VERSION = 1
KEY_FIELDS = ("format", "options", "consumer", "device", "return_type", "cache", "storage_library")
"""The fields that tell one cell from another."""

Results: TypeAlias = dict[str, Any]
Entry: TypeAlias = dict[str, Any]
"""One cell, as it stands in the file."""


def read_results(path: Path) -> Results:
    try:
        results = json.loads(path.read_bytes())
        version, _ = results["version"], results["cells"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DataError(f"{path} is no result of `feedline bench` ({explain(error)}).") from None
    if version != VERSION:
        raise DataError(
            f"{path} has version {version!r}, and this Feedline reads {VERSION}. Upgrade Feedline."
        )
    return dict(results)


def ranked(cells: Iterable[Entry], cache: str, apart: bool = False) -> list[Entry]:
    """The verified cells of one cache, fastest first. Cold cells need their eviction confirmed.

    Copies that change the data unasked are ranked `apart`.
    """
    fit = [c for c in cells if c["status"] == "ok" and c["verified"] and c["cache"] == cache]
    fit = [c for c in fit if bool(c.get("apart")) == apart]
    return sorted(
        (c for c in fit if c.get("cache_confirmed") is not False or cache == "warm"),
        key=lambda c: -c["samples_per_second"],
    )


def assign_ranks(cells: list[Entry]) -> None:
    """Rank the cells. One that ties with the first of its group shares that one's rank."""
    for cell in cells:
        cell["rank"] = None
    for cache, apart in itertools.product(CACHES, (False, True)):
        head = None
        for place, cell in enumerate(ranked(cells, cache, apart), 1):
            if head is None or not tied(head["seconds"], cell["seconds"]):
                head = cell
            cell["rank"] = place if head is cell else head["rank"]


def same_but_cache(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return all(one.get(name) == other.get(name) for name in KEY_FIELDS if name != "cache")


def storage_name(cell: Mapping[str, Any]) -> str:
    return " ".join([cell["format"], *(f"{k}={v}" for k, v in cell.get("options", {}).items())])


def consumer_name(cell: Mapping[str, Any]) -> str:
    extras = [cell.get("storage_library"), cell.get("return_type"), cell["device"]]
    shown = [word for word in extras if word not in (None, "python", "cpu")]
    return str(cell["consumer"]) + (f" ({', '.join(shown)})" if shown else "")


def workers_name(cell: Mapping[str, Any]) -> str:
    count = "auto" if cell.get("workers") is None else str(cell["workers"])
    return f"{count} proc" if cell.get("processes") else count

"""Reading a saved result of either kind, and refusing one that is damaged."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.bench import results_ranking as own
from feedline.bench.report import dsi_export
from feedline.bench.settings import CACHES
from feedline.core.errors import DataError, UsageError, explain


@dataclass(frozen=True)
class SavedResult:
    """A saved result in DSI-Bench's `form`, and in Feedline's unless it is a raw_results.json."""

    path: Path
    form: dsi_export.Dsi
    results: own.Results | None


def _amount(value: Any) -> bool:
    return type(value) in (int, float) and (value == 0 or 1e-15 < value < 1e30)


def _positive(value: Any) -> bool:
    return _amount(value) and value > 0


def _word(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _interval(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(map(_positive, value))


def _series(value: Any) -> bool:
    shape = {"seconds": [_positive], "cpu_percent": [_amount], "memory_bytes": [_amount]}
    return isinstance(value, dict) and not (any(value.values()) and _flaw(value, shape))


# A shape is a type, a test, a tuple of choices, a dict of shapes, or a list of one or more.
_TEXT = (str, None)
_KEY = {
    **dict.fromkeys(("format", "consumer", "device"), _word),
    "options": dict,
    "return_type": (_word, None),
    "cache": lambda value: value in CACHES,
}
_CELL = _KEY | {
    "status": lambda value: value in ("ok", "skipped", "failed"),
    "verified": bool,
    "reason": _TEXT,
    "images": _TEXT,
    "rank": (int, None),
    "cache_confirmed": (bool, None),
}
_MEASURED = {
    **dict.fromkeys(("first_batch_seconds", "cpu_seconds"), _amount),
    **dict.fromkeys(("peak_memory_bytes", "disk_bytes"), _amount),
    **dict.fromkeys(("samples", "samples_per_second"), _positive),
    **dict.fromkeys(("reader", "shuffle"), _TEXT),
    "bytes_read": (_amount, None),
    "interval": (_interval, None),
    "seconds": [_positive],
    "rounds": [
        {
            **dict.fromkeys(("cpu_seconds", "peak_memory_bytes"), _amount),
            **dict.fromkeys(("seconds", "epochs"), _positive),
            "series": _series,
        }
    ],
}
_ADVICE = _KEY | {
    **dict.fromkeys(("command", "code"), _TEXT),
    **dict.fromkeys(("samples_per_second", "extra_disk_bytes"), _amount),
    "speedup": (_amount, None),
    "speedup_interval": (_interval, None),
    "summary": [str],
}
_SAID = {"summary": [str]}
_LATER = {
    "answers": {"wait": [str], "do": [str], "sure": [str]},
    "epoch_seconds": _positive,
    "offer": (_SAID | dict.fromkeys(("command", "code"), _TEXT), None),
    "check": (_SAID, None),
    "baseline": _SAID | {"dropped": bool},
}
"""Parts of a result and of its recommendation that the first results of this version lack."""
_SYSTEM = dict.fromkeys(("platform", "host_name", "cpu"), str)
_RESULTS = {
    **dict.fromkeys(("name", "source", "started"), str),
    **dict.fromkeys(("synthetic", "complete"), bool),
    "wall_seconds": _amount,
    "data": {"format": str, "samples": int, "subset_samples": int, "schema": dict, "stamp": str},
    "settings": {
        **dict.fromkeys(("batch_size", "seed"), int),
        **dict.fromkeys(("crop", "transform"), _TEXT),
        "budget_seconds": (_amount, None),
    },
    "machine": _SYSTEM
    | dict.fromkeys(("operating_system", "python_version", "gpu"), str)
    | {"cores": int, "memory_bytes": _amount},
    "libraries": dict,
    "warnings": ([str], lambda value: value == []),
    "cells": list,
    "recommendation": (_ADVICE, None),
}
_DSI = {"system_information": _SYSTEM, "run_results": dict, "used_diskspace": dict}
_TOTAL = {"total": {"mean": _amount, "stddev": _amount}}
_RUN = {"cpu": _TOTAL, "ram": _TOTAL, "time": _TOTAL | {"raw": [_amount]}}


def read_saved(path: Path) -> SavedResult:
    """Read and validate a result file of either kind and any name, or a folder's."""
    if not path.exists():
        raise UsageError(f"{path} does not exist. Name a benchmark's --out folder.")
    if path.is_dir():
        found = [path / name for name in (own.NAME, dsi_export.NAME) if (path / name).is_file()]
        if not found:
            raise DataError(
                f"{path} holds neither {own.NAME} nor {dsi_export.NAME}. "
                "Name a benchmark's --out folder."
            )
        path = found[0]
    cure = f"Name a {own.NAME} or a {dsi_export.NAME}, or run the benchmark again."
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path} cannot be read as JSON ({explain(error)}). {cure}") from None
    if not isinstance(content, dict) or not content.keys() & {"cells", "run_results"}:
        raise DataError(f"{path} is no result of Feedline or DSI-Bench. {cure}")
    results = own.read_results(path) if "cells" in content else None
    if flaw := _dsi_flaw(content) if results is None else _results_flaw(results):
        raise DataError(f"{path} is damaged: {flaw.lstrip('.')}. {cure}")
    return SavedResult(path, content if results is None else dsi_export.to_dsi(results), results)


def _results_flaw(results: own.Results) -> str | None:
    if flaw := _flaw(results, _RESULTS):
        return flaw
    for part in (results, results["recommendation"] or {}):
        if flaw := _flaw(part, {name: shape for name, shape in _LATER.items() if name in part}):
            return flaw
    for number, cell in enumerate(results["cells"]):
        flaw = _flaw(cell, _CELL)
        if flaw := flaw or _flaw(cell, _MEASURED if cell["status"] == "ok" else {"reason": str}):
            return f"cells[{number}]{flaw}"
        remote = {"storage_library": _word} | (
            {"requests": _amount} if cell["status"] == "ok" else {}
        )
        if cell.get("storage_library") is not None and (flaw := _flaw(cell, remote)):
            return f"cells[{number}]{flaw}"
    return None


def _dsi_flaw(form: dsi_export.Dsi) -> str | None:
    if flaw := _flaw(form, _DSI):
        return flaw
    for key in form["run_results"]:
        if len(key.split()) not in (3, 4):
            return f"the run {key!r:.60} is not 'format consumer device [return type]'"
    shapes = {"run_results": _RUN, "used_diskspace": _amount}
    return _flaw(form, {part: dict.fromkeys(form[part], each) for part, each in shapes.items()})


def _flaw(value: Any, shape: Any) -> str | None:
    """The first place where `value` departs from `shape`."""
    wrong = f" cannot be {value!r:.40}" if not isinstance(value, dict | list) else " is malformed"
    if isinstance(shape, tuple):
        flaws = [_flaw(value, choice) for choice in shape]
        return flaws[0] if all(flaws) else None
    if isinstance(shape, dict) and isinstance(value, dict):
        for key, part in shape.items():
            if flaw := _flaw(value[key], part) if key in value else " is missing":
                return f".{key}{flaw}"
        return None
    if isinstance(shape, list) and isinstance(value, list) and value:
        found = (f"[{n}]{flaw}" for n, each in enumerate(value) if (flaw := _flaw(each, shape[0])))
        return next(found, None)
    if isinstance(shape, type):
        return None if isinstance(value, shape) else wrong
    return None if (shape(value) if callable(shape) else value is shape) else wrong

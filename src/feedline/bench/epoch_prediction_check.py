"""`--check`: timing the leading cells on all of the data, to test their predicted epochs."""

from __future__ import annotations

import math
import time
from typing import Any

from feedline.bench.cell_runner import Runner
from feedline.bench.cell_types import Cell
from feedline.bench.recommend import Option, choose
from feedline.bench.recommendation_text import duration, name_of
from feedline.bench.results_ranking import KEY_FIELDS, Results

_CELLS = 5
_LONG_SECONDS = 6.0
"""A cell gets no further round once its rounds have taken this long."""


def check(results: Results, whole: Runner) -> dict[str, Any] | None:
    """`whole` is a runner whose subset is all of the data. One copy is on disk at a time."""
    samples = len(whole.subset.data)
    if (choice := choose(results["cells"], samples, whole.settings)) is None:
        return None
    others = [option for option in choice.options if option is not choice.pick]
    options = [choice.pick, *others[: _CELLS - 1], *filter(None, [choice.offer])]
    saved = (Cell.from_json(option.cell) for option in options)
    cells = [Cell(cell.key, cell.parallelism) for cell in saved]
    for storage in dict.fromkeys(cell.key.storage for cell in cells):
        for cell in cells:
            if cell.key.storage == storage:
                whole.report(f"trying {cell.key} on all {samples:,} samples")
                _add_rounds(whole, cell)
        whole.conversions.discard(storage)
    pairs = zip(options, cells, strict=True)
    return _verdict([_row(whole, option, cell) for option, cell in pairs])


def _row(whole: Runner, option: Option, cell: Cell) -> dict[str, Any]:
    costs = whole.converted.get(cell.key.storage, {})
    return {name: option.cell[name] for name in (*KEY_FIELDS, "apart")} | {
        "predicted_seconds": option.epoch,
        "seconds": cell.seconds if cell.ok else [],
        "reason": cell.reason,
        "conversion_seconds": costs.get("conversion_seconds"),
        "epoch_seconds": cell.mean_seconds if cell.ok else None,
    }


def _add_rounds(whole: Runner, cell: Cell) -> None:
    started = math.inf
    for _ in range(whole.settings.rounds):
        whole.add_unverified_round(cell)
        started = min(started, time.monotonic() - sum(cell.seconds))
        if not cell.ok or time.monotonic() - started > _LONG_SECONDS:
            break


def _verdict(rows: list[dict[str, Any]]) -> dict[str, Any]:
    pick, error, behind = rows[0], None, None
    if pick["seconds"]:
        rivals = [row for row in rows if row["seconds"] and not row["apart"]]
        best = min(rivals, key=lambda row: row["epoch_seconds"])
        error = pick["predicted_seconds"] / pick["epoch_seconds"] - 1
        behind = pick["epoch_seconds"] / best["epoch_seconds"] - 1
        place = f"{behind:.0%} longer than with {name_of(best)}, " * (best is not pick)
        summary = [
            f"On all samples an epoch took {duration(pick['epoch_seconds'])}, so the prediction "
            f"was {abs(error):.0%} too {'long' if error > 0 else 'short'}. "
            f"That is {place}the best of {len(rivals)} tried at full size."
        ]
    else:
        summary = [f"It could not be tried on all samples: {pick['reason'].rstrip('.')}."]
    return {"cells": rows, "prediction_error": error, "behind_best": behind, "summary": summary}

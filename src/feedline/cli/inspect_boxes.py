"""What `feedline inspect` says of boxes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.core.schema import Schema
from feedline.formats.annotations.source import Annotated
from feedline.sources.mapped import unmapped

_MOST_CLASSES = 100
_QUANTILES = {"least": 0, "5%": 0.05, "median": 0.5, "95%": 0.95, "most": 1}


def has_boxes(schema: Schema) -> bool:
    boxes = schema.get("boxes")
    return boxes is not None and boxes.form != "sparse" and boxes.shape[1:] == (4,)


def box_facts(data: Dataset) -> dict[str, Any]:
    labels = data.schema.get("labels")
    numbered = labels is not None and labels.dtype.kind in "iu" and len(labels.shape) == 1
    rows = data._annotations(["boxes", "labels"][: 1 + numbered])
    sound = np.setdiff1d(np.arange(rows.size), list(rows.bad))
    columns = rows.take(sound).columns
    boxes = _flat(columns["boxes"]).reshape(-1, 4).astype(np.float64)
    boxes = boxes[np.isfinite(boxes).all(axis=1)]
    facts: dict[str, Any] = {
        "count": len(boxes),
        "negatives": sum(not len(each) for each in columns["boxes"]),
        "bad_annotations": len(rows.bad),
    }
    if len(boxes):
        for name, sides in (("width", boxes[:, 2]), ("height", boxes[:, 3])):
            found = np.quantile(sides, list(_QUANTILES.values())).round(1).tolist()
            facts[name] = dict(zip(_QUANTILES, found, strict=True))
    if numbered:
        found, counts = np.unique(_flat(columns["labels"]), return_counts=True)
        classes = dict(enumerate(data.classes or ()))
        counted = dict.fromkeys(classes, 0)
        counted |= zip(found.tolist(), counts.tolist(), strict=True)
        facts["classes"] = [
            {"label": label, "name": classes.get(label), "boxes": count}
            for label, count in counted.items()
        ]
    if isinstance(stored := unmapped(data._view.source), Annotated):
        fitted = stored.fitted
        facts |= {"clipped": int(fitted.clipped.sum()), "dropped": int(fitted.dropped.sum())}
    return facts


def _flat(values: Any) -> Any:
    return np.ravel(getattr(values, "values", values))


def box_lines(facts: dict[str, Any]) -> Iterator[str]:
    changes = [f"{facts[what]:,} {what}" for what in ("clipped", "dropped") if what in facts]
    yield f"  boxes    {facts['count']:,}" + (f" ({', '.join(changes)})" if changes else "")
    yield f"    negatives  {facts['negatives']:,} (images without a box)"
    if facts["bad_annotations"]:
        yield f"    bad        {facts['bad_annotations']:,} (--check lists them)"
    for name in ("width", "height"):
        if name in facts:
            yield f"    {name:9}  " + ", ".join(f"{k} {v:g}" for k, v in facts[name].items())
    classes = sorted(facts.get("classes", ()), key=lambda each: -each["boxes"])
    used = [each for each in classes if each["boxes"]]
    if used:
        yield "  boxes by class"
    for each in used[:_MOST_CLASSES]:
        yield f"    {each['boxes']:9,}  {each['name'] or ''} ({each['label']})"
    if len(used) > _MOST_CLASSES:
        yield "    ... --json lists them all."
    if used and (unused := len(classes) - len(used)):
        yield f"    {0:9}  {unused:,} other class{'es' * (unused > 1)}"

"""Choosing the recommended cell, and putting the advice into words."""

from __future__ import annotations

import math
import statistics
from pathlib import Path
from typing import Any

from feedline.bench import code_snippets
from feedline.bench.results_ranking import KEY_FIELDS, Entry, consumer_name, ranked, storage_name
from feedline.bench.settings import Settings
from feedline.bench.statistics import speedup
from feedline.bench.subset import Subset
from feedline.core.arguments import format_bytes
from feedline.core.errors import listing
from feedline.stores.objects import public


def recommend(
    cells: list[Entry], subset: Subset, settings: Settings, cacheable: float, out: Path | None
) -> dict[str, Any] | None:
    scale = len(subset.whole) / len(subset.data)
    warm, cold = ranked(cells, "warm"), ranked(cells, "cold")
    best = _choose(warm or cold)
    if best is None:
        return None
    too_large = max(best["disk_bytes"], subset.disk_bytes) * scale > cacheable
    # The cold figures decide only if they cover the warm winner and the data as it is.
    needed = {best["format"], *({"raw"} & {cell["format"] for cell in warm})}
    if too_large and needed <= {cell["format"] for cell in cold}:
        best = _choose(cold) or best
    raw = next(
        (
            c
            for c in ranked(cells, best["cache"])
            if c["format"] == "raw" and c["device"] == best["device"]
        ),
        None,
    )
    converts = best["format"] != "raw"
    raw = raw if converts else best
    ratio, interval = (
        speedup(raw["seconds"], best["seconds"])
        if raw and converts
        else (1.0 if raw else None, None)
    )
    saved = statistics.fmean(raw["seconds"]) - statistics.fmean(best["seconds"]) if raw else 0
    target = code_snippets.free_target(subset, settings, out, best["format"]) if converts else None
    advice = {
        **{n: best[n] for n in (*KEY_FIELDS, "workers", "processes", "samples_per_second")},
        "speedup": ratio,
        "speedup_interval": interval,
        "extra_disk_bytes": round(best["disk_bytes"] * scale) if converts else 0,
        "conversion_seconds": best["conversion_seconds"] * scale,
        "epochs_to_pay": best["conversion_seconds"] / saved if converts and saved > 0 else None,
        "command": target and code_snippets.convert_command(subset, best, target),
        "code": code_snippets.loader_code(subset, settings, best, target),
        "step": _step(best, raw, settings),
    }
    summary = _summary(advice, best, raw, ranked(cells, best["cache"]), scale)
    storage = subset.spec.storage
    if (hidden := storage.keys() - public(storage)) and (subset.remote or best["storage_library"]):
        summary.append(
            f"What is printed here leaves out {listing(sorted(hidden))}. "
            "Set the credentials in the environment, such as AWS_ACCESS_KEY_ID, or in a profile."
        )
    return advice | {"summary": summary}


def _choose(cells: list[Entry]) -> Entry | None:
    """Break a tie for first: prefer cells with several rounds, then raw, then the fastest."""
    first = [cell for cell in cells if cell["rank"] == 1]
    repeated = [cell for cell in first if len(cell["seconds"]) > 1] or first
    raw = [cell for cell in repeated if cell["format"] == "raw"]
    return next(iter(raw or repeated), None)


def _step(best: Entry, raw: Entry | None, settings: Settings) -> dict[str, Any] | None:
    if settings.step_time is None:
        return None
    needed = settings.batch_size / settings.step_time

    def answer(cell: Entry) -> dict[str, Any]:
        # Short epochs can hide a wait that the throughput makes certain.
        computed, measured = (
            max(0.0, 1 - cell["samples_per_second"] / needed),
            cell["waiting_share"],
        )
        return {
            "accelerators": math.floor(cell["samples_per_second"] / needed),
            "waiting_share": max(computed, measured or 0.0),
            "measured": measured is not None and measured >= computed,
        }

    return {
        "seconds": settings.step_time,
        "samples_per_second": needed,
        **answer(best),
        "raw": raw and answer(raw),
    }


def _summary(
    advice: dict[str, Any], best: Entry, raw: Entry | None, cells: list[Entry], scale: float
) -> list[str]:
    rate = f"{best['samples_per_second']:,.0f} samples/s with a {best['cache']} cache"
    if best["storage_library"] and best["cache_confirmed"] is None:
        rate = f"{best['samples_per_second']:,.0f} samples/s from object storage"
    if best["format"] == "raw":
        lines = [f"Keep the data as it is, and load it with {consumer_name(best)}: {rate}."]
        if any(cell["format"] != "raw" for cell in cells):
            lines.append("No conversion was measurably faster.")
    else:
        moves = raw is not None and raw["storage_library"] and not best["storage_library"]
        lines = [
            f"Convert to {storage_name(best)}{' on a local disk' * bool(moves)}, "
            f"and load it with {consumer_name(best)}: {rate}."
        ]
        if raw is not None:
            spread = advice["speedup_interval"]
            within = (
                f"{spread[0]:,.1f}x to {spread[1]:,.1f}x" if spread else "one round, so no interval"
            )
            lines.append(
                f"That is {advice['speedup']:,.1f}x ({within}) the speed of the data as it is, "
                f"with {consumer_name(raw)}."
            )
        cost = f"The copy takes {format_bytes(advice['extra_disk_bytes'])}"
        cost += f" and {_duration(advice['conversion_seconds'])}"
        cost += " (scaled up from the subset)" * (scale > 1)
        if advice["epochs_to_pay"] is not None:
            epochs = math.ceil(advice["epochs_to_pay"])
            cost += (
                f", and pays after {epochs:,} epoch{'s' * (epochs > 1)} if training waits for data"
            )
        lines.append(cost + ".")
    if best["images"] == "cropped pixels":
        lines.append("It stores the cropped pixels, which rules out random crops later.")
        if other := next((c for c in cells if c["images"] != "cropped pixels"), None):
            lines.append(
                f"For random crops, use {storage_name(other)} with {consumer_name(other)}: "
                f"{other['samples_per_second']:,.0f} samples/s."
            )
    if best["consumer"] != "feedline" and best["shuffle"]:
        lines.append(f"Its shuffle: {best['shuffle']}.")
    if step := advice["step"]:
        for words, answer in (
            ("this way", step),
            ("as it is", step["raw"] if raw is not best else None),
        ):
            if answer:
                lines.append(
                    f"With a step of {step['seconds']:g} s and the data {words}, "
                    f"one accelerator waits {answer['waiting_share']:.0%} of the time "
                    f"({'measured' if answer['measured'] else 'computed'}), "
                    f"and this machine can feed {answer['accelerators']:,} without a wait."
                )
    return lines


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"

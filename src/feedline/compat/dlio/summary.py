"""Merging the ranks' results into `summary.json`."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from feedline.compat.dlio.rank import Pass, RankResult
from feedline.compat.dlio.workload import Workload
from feedline.version import __version__

NAME = "summary.json"
VERSION = 1


def summarise(
    workload: Workload, results: Sequence[RankResult], start: datetime, end: datetime
) -> dict[str, Any]:
    """`results` has one entry for each rank, in their order."""
    first = results[0]
    together = list(zip(*(result.passes for result in results), strict=True))
    metric: dict[str, Any] = {}
    for phase in first.files:
        if epochs := [passes for passes in together if passes[0].phase == phase]:
            found = _metrics(epochs, workload.least_au)
            metric |= {f"{phase}_{name}": value for name, value in found.items()}
    per_file = sum(first.samples.values()) / sum(first.files.values())
    return {
        "version": VERSION,
        "feedline": __version__,
        "model": workload.model,
        "start": start.isoformat(),
        "end": end.isoformat(),
        "num_accelerators": len(results),
        "num_hosts": len({result.host for result in results}),
        "hostname": first.host,
        "num_files_train": first.files.get("train", 0),
        "num_files_eval": first.files.get("eval", 0),
        "num_samples_per_file": int(per_file) if per_file.is_integer() else per_file,
        "epochs": workload.epochs if workload.train.enabled else 0,
        "shuffle_seed": workload.shuffle_seed,
        "ignored_keys": list(workload.ignored),
        "metric": metric,
    }


def _metrics(epochs: Sequence[Sequence[Pass]], least_au: float) -> dict[str, Any]:
    """AU is the ranks' mean, and everything else their sum."""
    mean, stdev = statistics.fmean, statistics.pstdev
    au = [mean(100 * p.compute_seconds / p.timed_seconds for p in passes) for passes in epochs]
    rate = [sum(p.timed_samples / p.timed_seconds for p in passes) for passes in epochs]
    io = [sum(p.bytes / p.whole_seconds for p in passes) / 2**20 for passes in epochs]

    def totals(name: str) -> list[int | None]:
        counts = [[getattr(p, name) for p in passes] for passes in epochs]
        return [None if None in each else sum(each) for each in counts]

    return {
        "epochs": [passes[0].epoch for passes in epochs],
        "steps": [passes[0].steps for passes in epochs],
        "au_percentage": au,
        "au_mean_percentage": mean(au),
        "au_stdev_percentage": stdev(au),
        "au_meet_expectation": "success" if mean(au) >= 100 * least_au else "fail",
        "throughput_samples_per_second": rate,
        "throughput_mean_samples_per_second": mean(rate),
        "throughput_stdev_samples_per_second": stdev(rate),
        "io_MB_per_second": io,
        "io_mean_MB_per_second": mean(io),
        "io_stdev_MB_per_second": stdev(io),
        "io_bytes": totals("bytes"),
        "io_untimed_bytes": totals("untimed_bytes"),
        "io_storage_bytes": totals("storage_bytes"),
        "io_requests": totals("requests"),
    }

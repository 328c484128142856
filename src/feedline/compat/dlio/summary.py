"""Merging the ranks' results into `summary.json`, and each rank's own file."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from feedline.compat.dlio.rank import Pass, RankResult
from feedline.compat.dlio.workload import Workload
from feedline.version import __version__

NAME = "summary.json"
VERSION = 2
_GIB = 1 << 30


def summarise(
    workload: Workload, results: Sequence[RankResult], start: datetime, end: datetime
) -> dict[str, Any]:
    """`results` has one entry for each rank, in their order."""
    first = results[0]
    together = list(zip(*(result.passes for result in results), strict=True))
    metric: dict[str, Any] = {}
    for phase in first.files:
        if epochs := [passes for passes in together if passes[0].phase == phase]:
            found = _metrics(epochs, workload.least_au, first.record_bytes)
            metric |= {f"{phase}_{name}": value for name, value in found.items()}
    per_file = sum(first.samples.values()) / sum(first.files.values())
    hosts = {result.host: result for result in results}.values()
    data = _data_per_host(results)
    return {
        "version": VERSION,
        "feedline": __version__,
        "model": workload.model,
        "start": start.isoformat(),
        "end": end.isoformat(),
        "num_accelerators": len(results),
        "num_hosts": len(hosts),
        "hostname": first.host,
        "host_cpu_count": [host.cpu_count for host in hosts],
        "host_memory_GB": [host.memory_bytes / _GIB for host in hosts],
        "data_size_per_host_GB": data / _GIB,
        "potential_caching": [int(data < host.memory_bytes) for host in hosts],
        "record_length_bytes": first.record_bytes,
        "num_files_train": first.files.get("train", 0),
        "num_files_eval": first.files.get("eval", 0),
        "num_samples_per_file": int(per_file) if per_file.is_integer() else per_file,
        "epochs": workload.epochs if workload.train.enabled else 0,
        "shuffle_seed": workload.shuffle_seed,
        "ignored_keys": list(workload.ignored),
        "metric": metric,
    }


def _data_per_host(results: Sequence[RankResult]) -> float:
    """The bytes of training data that the first host's ranks read in an epoch."""
    first = results[0]
    own = sum(result.host == first.host for result in results)
    return own * first.samples.get("train", 0) // len(results) * first.record_bytes


def rank_outputs(results: Sequence[RankResult]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the content of each rank's file."""
    data = _data_per_host(results)
    for rank, result in enumerate(results):
        output: dict[str, Any] = {
            "version": VERSION,
            "feedline": __version__,
            "hostname": result.host,
            "host_cpu_count": result.cpu_count,
            "host_memory_GB": result.memory_bytes / _GIB,
            "potential_caching": int(data < result.memory_bytes),
        }
        for own in result.passes:
            load, compute, proc = own.step_seconds.T.tolist()
            figures = {"au": own.au, "throughput": own.throughput, "io_bytes": own.bytes}
            epoch = output.setdefault(str(own.epoch), {})
            for name, value in {**figures, "load": load, "compute": compute, "proc": proc}.items():
                epoch.setdefault(name, {})["block1" if own.phase == "train" else "eval"] = value
        yield rank_file(rank), output


def rank_file(rank: int) -> str:
    return f"{rank}_output.json"


def _metrics(epochs: Sequence[Sequence[Pass]], least_au: float, record: float) -> dict[str, Any]:
    """AU is the ranks' mean, and everything else their sum."""
    mean, stdev = statistics.fmean, statistics.pstdev
    au = [mean(p.au for p in passes) for passes in epochs]
    rate = [sum(p.throughput for p in passes) for passes in epochs]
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
        "io_mean_MB_per_second": mean(rate) * record / 2**20,
        "io_stdev_MB_per_second": stdev(rate) * record / 2**20,
        "io_MB_per_second": io,
        "io_measured_mean_MB_per_second": mean(io),
        "io_measured_stdev_MB_per_second": stdev(io),
        "io_bytes": totals("bytes"),
        "io_untimed_bytes": totals("untimed_bytes"),
        "io_storage_bytes": totals("storage_bytes"),
        "io_requests": totals("requests"),
    }

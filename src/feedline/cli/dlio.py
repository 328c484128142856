"""`feedline dlio`."""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import os
import time
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from feedline.cli.flags import RAY_HELP
from feedline.cluster.tasks import Cluster, cluster_at
from feedline.compat.dlio.document import named_workload
from feedline.compat.dlio.generate import generate
from feedline.compat.dlio.local import run_locally
from feedline.compat.dlio.on_ray import run_on_ray
from feedline.compat.dlio.summary import NAME, rank_file, rank_outputs, summarise
from feedline.compat.dlio.workload import Workload, read_workload
from feedline.core.arguments import format_bytes, integer, printable
from feedline.core.errors import UsageError, listing, warn
from feedline.core.progress_bar import progress_bar
from feedline.stores.staging import replace_file

_MOST_ACCELERATORS = 1024


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config-file", metavar="FILE", help="the workload's YAML")
    add("--config-dir", metavar="DIR", help="where workload=NAME is looked up (default: .)")
    add("--accelerators", type=int, default=1, metavar="N", help="one process each (default: 1)")
    add("--ray", metavar="ADDRESS", help=f"spread the accelerators over {RAY_HELP}")
    add("overrides", nargs="*", metavar="++KEY=VALUE", help="such as ++workload.train.epochs=2")


def run(arguments: argparse.Namespace) -> int:
    ranks = integer("--accelerators", arguments.accelerators, 1)
    if ranks > _MOST_ACCELERATORS and arguments.ray is None:
        raise UsageError(f"--accelerators can be at most {_MOST_ACCELERATORS:,} on one machine.")
    workload = _workload(arguments)
    if not workload.phases and not workload.generate:
        raise UsageError("The workflow does nothing. Turn on generate_data, train or evaluation.")
    if workload.ignored:
        warn(f"These keys have no effect: {listing(workload.ignored, 100)}.")
    target = Path(workload.output, NAME)
    if workload.phases:
        _require_writable(target)
    with nullcontext() if arguments.ray is None else cluster_at(arguments.ray) as cluster:
        if cluster is not None:
            cluster.check()
        if workload.generate:
            _generate(workload)
        if workload.phases:
            _measure(workload, ranks, cluster, target)
    return 0


def _workload(arguments: argparse.Namespace) -> Workload:
    words, file = arguments.overrides, arguments.config_file
    naming = [word for word in words if word.lstrip("+").startswith("workload=")]
    if len(naming) + (file is not None) != 1:
        raise UsageError("Name one workload: with --config-file FILE, or with workload=NAME.")
    if naming:
        file = named_workload(naming[0].partition("=")[2], arguments.config_dir or ".")
    elif arguments.config_dir is not None:
        raise UsageError("--config-dir is for workload=NAME. Leave it out with --config-file.")
    return read_workload(file, [word for word in words if word not in naming])


def _generate(workload: Workload) -> None:
    started = time.monotonic()
    with progress_bar(None) as update:
        files, size = generate(workload, lambda words: update(0, words))
    print(
        f"Generated {files:,} synthetic file{'s' * (files != 1)} "
        f"in {printable(workload.storage.folder)}: "
        f"{format_bytes(size)} in {time.monotonic() - started:.1f} s.",
        flush=True,
    )


def _measure(workload: Workload, ranks: int, cluster: Cluster | None, target: Path) -> None:
    start = datetime.now().astimezone()
    with progress_bar(None) as update:
        runner = run_locally if cluster is None else functools.partial(run_on_ray, cluster)
        results = runner(workload, ranks, lambda words: update(0, words))
    summary = summarise(workload, results, start, datetime.now().astimezone())
    print(printable("\n".join(_lines(workload, summary))))
    target.parent.mkdir(parents=True, exist_ok=True)
    for name, output in rank_outputs(results):
        replace_file(target.with_name(name), json.dumps(output) + "\n")
    _remove_other_ranks(target.parent, ranks)
    replace_file(target, json.dumps(summary, indent=2) + "\n")
    print(f"\nFigures: {printable(str(target))}")


def _remove_other_ranks(folder: Path, ranks: int) -> None:
    """Our files from an earlier run with more accelerators would pass for this run's."""
    for rank in itertools.count(ranks):
        if not (file := folder / rank_file(rank)).is_file():
            return
        with file.open("rb") as stream:
            ours = b'"feedline":' in stream.read(64)
        if ours:
            file.unlink()


def _require_writable(target: Path) -> None:
    """Checked before the run, which may take hours."""
    folder = next(parent for parent in target.parents if parent.exists())
    if target.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"{target} cannot be written. Set ++workload.output.folder to another.")


def _lines(workload: Workload, summary: dict[str, Any]) -> Iterator[str]:
    ranks = summary["num_accelerators"]
    yield f"{workload.model} on {workload.storage.folder}, {ranks} accelerator{'s' * (ranks > 1)}"
    for phase, key in ((workload.train, "computation_time"), (workload.evaluation, "eval_time")):
        prefix = f"{phase.name}_"
        m = {
            k.removeprefix(prefix): v for k, v in summary["metric"].items() if k.startswith(prefix)
        }
        if not m:
            continue
        yield f"\n{phase.name:7}{'steps':>10}{'AU':>8}{'samples/s':>14}{'MiB/s':>10}{'read':>11}"
        for n, epoch in enumerate(m["epochs"]):
            yield (
                f"{epoch:<7}{m['steps'][n]:10,}{m['au_percentage'][n]:7.1f}%"
                f"{m['throughput_samples_per_second'][n]:14,.1f}{m['io_MB_per_second'][n]:10,.1f}"
                f"{format_bytes(m['io_bytes'][n]):>11}"
            )
        yield (
            f"Mean AU is {m['au_mean_percentage']:.1f}%, and {100 * workload.least_au:g}% "
            f"is expected: {m['au_meet_expectation']}."
        )
        if not phase.step.mean:
            yield f"The workload has no {key}, so only the throughput says anything."
        if m["steps"][0] == 1:
            yield "An epoch has only one step, so these figures include starting up."
        stored, fetched = m["io_storage_bytes"], sum(m["io_bytes"])
        if 2 * (untimed := sum(m["io_untimed_bytes"])) > fetched:
            yield (
                f"{untimed / fetched:.0%} of the bytes were read before the first step ended, "
                "which is not timed, so AU and samples/s are too high. Use more data or steps."
            )
        if None not in stored and sum(stored) < 0.9 * fetched:
            yield (
                f"{1 - sum(stored) / fetched:.0%} of the bytes came from the page cache. To "
                "measure the storage, use more data than memory, or storage_type: direct_fs."
            )

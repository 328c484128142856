"""`feedline bench --ray`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from feedline.bench.report.output_folder import PAGE
from feedline.bench.results_ranking import NAME
from feedline.bench.scaling.report import print_readers, saved_readers, write_readers
from feedline.bench.settings import Settings
from feedline.cli.flags import RAY_HELP, origin_of
from feedline.core.arguments import printable
from feedline.core.errors import DataError, UsageError, explain, listing
from feedline.core.progress_bar import progress_bar
from feedline.stores.place import local_path

_DEFAULT_OUT = "feedline-readers"
_USED = [
    "batch_size",
    "crop",
    "transform",
    "workers",
    "samples",
    "rounds",
    "cache",
    "timeout",
    "seed",
    "out",
]


def add_ray_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("several machines").add_argument
    add("--ray", metavar="ADDRESS", help=f"measure Feedline's readers side by side on {RAY_HELP}")
    add(
        "--readers",
        nargs="+",
        type=int,
        metavar="N",
        help="the counts to try (default: 1, 2, 4 and so on, up to one for each node)",
    )


def _require_usable(arguments: argparse.Namespace, given: Mapping[str, Any]) -> None:
    if arguments.ray is None:
        raise UsageError("--readers run on a cluster. Name it with --ray ADDRESS.")
    if not arguments.source:
        raise UsageError("--ray needs a SOURCE that all nodes can see.")
    others = [n for n in ("suites", "configs", "cache_dir") if getattr(arguments, n) is not None]
    if unused := [f"--{n.replace('_', '-')}" for n in (*given, *others) if n not in _USED]:
        raise UsageError(
            f"--ray measures Feedline on the data as it is, so leave out {listing(unused)}."
        )
    for name in ("workers", "cache"):
        if len(given.get(name, ())) > 1:
            raise UsageError(f"With --ray, --{name} takes one value.")


def run_readers(arguments: argparse.Namespace, given: Mapping[str, Any]) -> int:
    from feedline.bench.scaling.run_readers import measure_readers
    from feedline.cluster.tasks import cluster_at

    _require_usable(arguments, given)
    settings = Settings.of({"out": _DEFAULT_OUT, **given})
    out = Path(local_path(str(settings.out)))
    _require_room(out)
    with cluster_at(arguments.ray) as cluster, progress_bar(None) as update:
        results = measure_readers(
            cluster, origin_of(arguments), settings, arguments.readers, lambda w: update(0, w)
        )
    print_readers(results, Console(highlight=False))
    write_readers(results, out)
    print(f"\nMeasured in {results['wall_seconds']:.0f} s. Report: {printable(str(out / PAGE))}")
    return 0 if all(cell["verified"] for cell in results["cells"]) else 1


def redraw_readers(paths: Sequence[Path], out: Path | None, console: Console) -> int:
    """`feedline report`."""
    from jinja2 import UndefinedError

    results = saved_readers(paths[0])
    if results is None or len(paths) > 1:
        raise UsageError("A result of `bench --ray` cannot be compared. Name it alone.")
    out = out or (paths[0] if paths[0].is_dir() else paths[0].parent)
    if (out / NAME).exists() and saved_readers(out) != results:
        raise UsageError(f"{out} holds another result. Name another folder with --out.")
    try:
        write_readers(results, out)
    except (LookupError, TypeError, ValueError, ArithmeticError, UndefinedError) as error:
        raise DataError(f"{paths[0]} is damaged ({explain(error)}). Measure again.") from None
    print_readers(results, console)
    print(f"\nReport: {printable(str(out / PAGE))}")
    return 0


def _require_room(out: Path) -> None:
    if (out / NAME).exists() and saved_readers(out) is None:
        raise UsageError(f"{out} holds another kind of result. Name another folder with --out.")
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"{out} cannot be written. Name another folder with --out.")

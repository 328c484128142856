"""Runs any or all rows. The exit status is 1 if one falls short of what it must reach."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.compare import Finding, compare, compare_workers
from benchmarks.costs import COSTS
from benchmarks.gil import gil_share
from benchmarks.rows import ROWS
from feedline.bench.machine import describe_machine, library_versions
from feedline.bench.measure.fresh_processes import Servers
from feedline.bench.preloaded_modules import COMMON_IMPORTS


def findings(names: list[str], rounds: int, measure: Callable[..., Finding]) -> Iterator[Finding]:
    with contextlib.closing(Servers([*COMMON_IMPORTS, "benchmarks.compare", "obstore"])) as servers:
        for name in names:
            if name in COSTS:
                yield from COSTS[name](servers, rounds)
            else:
                yield measure(servers, ROWS[name], rounds)


def main() -> int:
    rows = list(ROWS)
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:>5}  {row.work}" for name, row in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    words = f"a workload from the list below, or a cost: {' '.join(COSTS)} (default: all)"
    parser.add_argument("rows", nargs="*", metavar="ROW", help=words)
    parser.add_argument("--rounds", type=int, default=5)
    parser.set_defaults(measure=compare)
    for flag, measure, words in (
        ("--workers", compare_workers, "compare workers=None with fixed counts instead"),
        ("--gil", gil_share, "find what holds the GIL instead"),
    ):
        parser.add_argument(flag, action="store_const", dest="measure", const=measure, help=words)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing here")
    arguments = parser.parse_args()
    for name in set(arguments.rows) - {*rows, *COSTS}:
        parser.error(f"there is no row {name}")
    names = arguments.rows or ([*rows, *COSTS] if arguments.measure is compare else rows)
    # No peer may look for a cloud.
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_ALBUMENTATIONS_UPDATE": "1"}
    found = []
    about = {"machine": describe_machine(), "libraries": library_versions()}
    for finding in findings(names, arguments.rounds, arguments.measure):
        found.append(finding)
        print(
            f"{finding['name']:11}{'holds' if finding['holds'] else 'SHORT'}  {finding['text']}",
            flush=True,
        )
        if arguments.json:
            arguments.json.write_text(json.dumps(about | {"findings": found}, indent=2))
    return 0 if all(finding["holds"] for finding in found) else 1


sys.exit(main())

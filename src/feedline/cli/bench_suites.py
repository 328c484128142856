"""`feedline bench --suites`, and DSI-Bench's spellings of the flags."""

from __future__ import annotations

import argparse
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from feedline.api.source_spec import SourceSpec
from feedline.bench.settings import Settings
from feedline.bench.suites.config import Suite
from feedline.bench.suites.find_configs import choose_suites
from feedline.bench.suites.plan import SuiteSettings, open_suite, suite_settings, with_converters
from feedline.cli.flags import open_options
from feedline.core.arguments import printable
from feedline.core.errors import FeedlineError, UsageError, listing


class Spelled(argparse.Action):
    """Stores a value, and notes a spelling that only DSI-Bench has: one with an underscore."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        setattr(namespace, self.dest, self.const if self.nargs == 0 else values)
        if "_" in (option_string or ""):
            namespace.dsi_spelling = True


def add_suite_flags(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(dsi_spelling=False)
    add = parser.add_argument_group(
        "DSI-Bench's suites",
        "These take the place of SOURCE, and bring DSI-Bench's defaults: its formats, consumers "
        "and return types, cold rounds of all samples, and results/<prefix><suite>. Without "
        "SOURCE, a flag spelled with an underscore means all suites.",
    ).add_argument
    add(
        "--suites",
        "--executions",
        nargs="*",
        metavar="NAME",
        help="of your configs, or TEST, OADAT, ICON, ImageNet, ShapeNet (no name: all)",
    )
    add("--configs", metavar="DIR", help="the folder of your YAML files (default: ./configs)")
    add(
        "--name-prefix",
        "--name_prefix",
        action=Spelled,
        default="",
        metavar="TEXT",
        help="goes before the name of each result",
    )


def wants_suites(arguments: argparse.Namespace) -> bool:
    named = arguments.suites is not None or arguments.configs is not None
    if named and arguments.source:
        raise UsageError(
            f"{arguments.source[0]} is a SOURCE, and a suite names its own data. "
            "Leave out either it, or --suites and --configs."
        )
    return named or (arguments.dsi_spelling and not arguments.source)


def run_suites(
    arguments: argparse.Namespace,
    given: Mapping[str, Any],
    bench: Callable[[SourceSpec, Settings], int],
) -> int:
    """`bench` measures and shows one suite. Returns the worst exit status."""
    suites = choose_suites(arguments.suites or (), arguments.configs)
    asked = []
    for suite in suites:
        own = with_converters(suite, given, suites)
        if own["formats"]:
            asked.append((suite, suite_settings(suite, own, arguments.name_prefix)))
            SuiteSettings.of(asked[-1][1])
        else:
            _complain(f"suite {suite.name} is left out: it has no {listing(given['formats'])}.")
    options = open_options(arguments)
    statuses: dict[str, int] = {}
    ready = []
    # All are opened first, so that missing data shows now and not after hours.
    for suite, settings in asked:
        try:
            spec, defaults = open_suite(suite, options)
            ready.append((suite, spec, SuiteSettings.of(defaults | settings)))
        except FeedlineError as error:
            _give_up(suite, error, arguments.debug)
            statuses[suite.name] = 1
    for number, (suite, spec, chosen) in enumerate(ready):
        print("\n" * (number > 0) + printable(_heading(suite, spec)), flush=True)
        try:
            statuses[suite.name] = bench(spec, chosen)
        except FeedlineError as error:
            _give_up(suite, error, arguments.debug)
            statuses[suite.name] = 2 if isinstance(error, UsageError) else 1
    if len(suites) > 1 and (failed := [name for name, status in statuses.items() if status]):
        _complain(f"{len(failed)} of {len(suites)} suites had errors: {listing(failed, 30)}.")
    return max(statuses.values())


def _heading(suite: Suite, spec: SourceSpec) -> str:
    if suite.shipped:
        return (
            f"Suite {suite.name}: the shipped config, on synthetic data. "
            f"A config of yours with this suite_name replaces {suite.file}."
        )
    return f"Suite {suite.name}: {suite.file}{', on synthetic data' * spec.synthetic}."


def _give_up(suite: Suite, error: FeedlineError, debug: bool) -> None:
    if debug:
        traceback.print_exception(error)
    _complain(f"suite {suite.name} ({suite.file}) is not measured: {error}")


def _complain(message: str) -> None:
    sys.stdout.flush()
    print(f"feedline: {printable(message)}", file=sys.stderr)

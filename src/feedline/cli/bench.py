"""`feedline bench`."""

from __future__ import annotations

import argparse
import dataclasses
import math
import time
from pathlib import Path
from typing import Any

from rich.console import Console

from feedline.api.source_spec import SourceSpec
from feedline.bench.consumers import CONSUMERS
from feedline.bench.report.terminal import print_results
from feedline.bench.results_ranking import NAME, Results
from feedline.bench.run_benchmark import measure
from feedline.bench.settings import DEFAULT_BUDGET, DEFAULT_CONSUMERS, Settings
from feedline.bench.suites.scratch_from_env import tmp_data_directory
from feedline.bench.synthetic import demo_photos
from feedline.cli.bench_ray import add_ray_flags, run_readers
from feedline.cli.bench_suites import Spelled, add_suite_flags, run_suites, wants_suites
from feedline.cli.flags import SOURCE_HELP, add_open_flags, flag_adder, open_options, origin_of
from feedline.core.arguments import printable
from feedline.core.progress_bar import progress_bar
from feedline.formats.registry import writable_names
from feedline.stores.remote.settings import LIBRARIES

_DEFAULT_OUT = "feedline-results"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="*", metavar="SOURCE", help=f"{SOURCE_HELP} (default: synthetic photos)"
    )
    add = flag_adder(parser.add_argument_group("what is measured"))
    add(
        "--formats --converter_names NAME...",
        f"of raw, {', '.join(writable_names())}, or module:object (default: all)",
        action=Spelled,
    )
    add(
        "--consumers --data_loaders NAME...",
        f"of {', '.join(CONSUMERS.names())}, or module:object "
        f"(default: those of {', '.join(DEFAULT_CONSUMERS)} that suit the data)",
        action=Spelled,
    )
    add(
        "--storage-libraries NAME...",
        f"for URLs, of {', '.join(LIBRARIES)} (default: {LIBRARIES[0]})",
    )
    add("--batch-size N", "default: 32")
    add(
        "--crop SPEC",
        'default for photos: "RandomResizedCrop(224)", with flips and normalisation; '
        'with --formats, "CenterCrop(224, resize=256)"; or "none"',
    )
    add(
        "--clip SPEC", 'default for sound: "audio.Clip(5, rate=16000)"; for video: "video.Clip(16)"'
    )
    add(
        "--transform MODULE:FUNCTION",
        'your own function of a sample, or several steps: "Flip(); module:function"',
    )
    add("--to FRAMEWORK", "the Loader's to= (default: torch for photos, else numpy)")
    add("--workers N...", "the worker counts to try")
    add("--cache STATE...", "warm, cold or both (default: both)")
    add("--devices NAME...", "cpu, gpu or both (default: cpu)")
    add(
        "--return-types --return_types NAME...",
        "what rivals make of a sample: python, pytorch, tensorflow",
        action=Spelled,
    )
    add("--step-time SECONDS", "your training step, to learn whether it would wait")
    add("--tune", "also search codecs and block sizes")
    add("--check", "then convert in full, and try the five leading cells on all samples")
    add("--baseline RESULTS", "fail if throughput has dropped since this earlier result")
    add = flag_adder(parser.add_argument_group("how long"))
    add(
        "--budget SECONDS",
        f"default: {DEFAULT_BUDGET:g}, or none if formats and consumers are named",
    )
    add("--samples N", "the subset's size (default: what suits the budget)")
    add("--rounds N", "default: 3")
    add("--round-seconds SECONDS", "a shorter round repeats epochs (default: 0.3)")
    add("--timeout SECONDS", "a round that takes longer fails its cell (default: 600)")
    add("--seed N", "fixes the subset and the shuffles (default: 0)")
    add = flag_adder(parser.add_argument_group("files"))
    add("--out DIR", f"for the results (default: {_DEFAULT_OUT})")
    add("--resume", "continue the interrupted run in --out")
    add(
        "--scratch DIR",
        "a folder or URL for the conversions "
        "(default: TMP_DATA_DIRECTORY, or else your cache folder)",
    )
    keeps: dict[str, Any] = {"action": Spelled, "nargs": 0, "dest": "keep_conversions"}
    add("--keep-conversions --keep_conversions", "keep them for the next run", const=True, **keeps)
    add("--delete-conversions --delete_conversions", "the default", const=False, **keeps)
    add_ray_flags(parser)
    add_suite_flags(parser)
    add_open_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    names = [field.name for field in dataclasses.fields(Settings)]
    given: dict[str, Any] = {n: v for n in names if (v := getattr(arguments, n, None)) is not None}
    if arguments.ray is not None or arguments.readers:
        return run_readers(arguments, given)
    if wants_suites(arguments):
        return run_suites(arguments, given, lambda *job: exit_status(_measure_and_show(*job)))
    if "scratch" not in given:
        given["scratch"] = tmp_data_directory()
    if arguments.name_prefix:
        given["name"] = f"{arguments.name_prefix}benchmark"
    settings = Settings.of({"out": _DEFAULT_OUT} | given)
    if arguments.source:
        spec = origin_of(arguments)
    else:
        spec = SourceSpec(demo_photos(), open_options(arguments), synthetic=True)
    return exit_status(_measure_and_show(spec, settings))


def _measure_and_show(spec: SourceSpec, settings: Settings) -> Results:
    started = time.monotonic()
    with progress_bar(settings.seconds if math.isfinite(settings.seconds) else None) as update:
        results = measure(spec, settings, lambda words: update(time.monotonic() - started, words))
    print_results(results, Console(highlight=False))
    saved = Path(str(settings.out), NAME)
    print(f"\nMeasured in {results['wall_seconds']:.0f} s. Figures: {printable(str(saved))}.")
    return results


def exit_status(results: Results) -> int:
    statuses = {cell["status"] for cell in results["cells"]}
    dropped = results.get("baseline", {}).get("dropped")
    return 1 if dropped or "failed" in statuses or "ok" not in statuses else 0

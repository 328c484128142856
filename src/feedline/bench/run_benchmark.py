"""The main job, from opening the data to the saved result."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from feedline.api.source_spec import SourceSpec
from feedline.bench import epoch_prediction_check, regression_check
from feedline.bench.assemble_results import results_body, results_head
from feedline.bench.budget_scheduler import Scheduler
from feedline.bench.cell_runner import Runner
from feedline.bench.cell_types import Cell
from feedline.bench.conversions import COSTS, Conversions, require_outside
from feedline.bench.dsi_adapters.as_benchmark_data import imports_for
from feedline.bench.measure.budget_clock import BudgetClock
from feedline.bench.measure.fresh_processes import Servers
from feedline.bench.object_store_conversions import RemoteConversions
from feedline.bench.preloaded_modules import COMMON_IMPORTS
from feedline.bench.report.output_folder import write_reports
from feedline.bench.results_ranking import NAME, Results, read_results
from feedline.bench.settings import Settings
from feedline.bench.subset import Subset
from feedline.bench.synthetic import demo_photos
from feedline.core.errors import StorageError, UsageError
from feedline.formats.registry import names_code
from feedline.jit.loading import on_compiling
from feedline.stores.objects import is_remote
from feedline.stores.place import local_path
from feedline.stores.staging import replace_file

Progress = Callable[[str], None]

_SAME_WORK = ("batch_size", "crop", "transform", "to", "workers", "seed")
_CLOSING_SHARE = 0.06
"""The share of the budget that is kept for removing the conversions and for the report."""


def run(
    source: Any = None,
    *,
    open_options: dict[str, Any] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Results:
    """Measure formats and consumers on `source`, and return the contents of `results.json`.

    `source` is anything that `feedline.open` takes with `open_options`, or "module:object".
    Without it, a synthetic set of photos is used. `settings` are the command's flags; see
    docs/benchmark.md. Files are only written if `out` names a folder.
    """
    chosen = Settings.of(settings)
    spec = SourceSpec(source, open_options or {})
    if source is None:
        spec = SourceSpec(demo_photos(), spec.options, synthetic=True)
    return measure(spec, chosen, progress)


def measure(spec: SourceSpec, settings: Settings, progress: Progress | None = None) -> Results:
    started, clock = time.monotonic(), BudgetClock()
    report = progress or (lambda words: None)
    out = settings.out_folder
    earlier = _earlier_results(out, settings)
    before = regression_check.read_baseline(settings)
    if (model := earlier or before) is not None and settings.samples is None:
        settings = replace(settings, samples=model["settings"].get("samples"))
    with contextlib.ExitStack() as stack:
        on_compiling.append(clock.stand)
        stack.callback(on_compiling.remove, clock.stand)
        report("opening the data")
        subset = Subset(spec, settings, stack.enter_context(_own_cache(spec)))
        if settings.storage_libraries and not subset.remote and not is_remote(settings.scratch):
            raise UsageError(
                "--storage-libraries compares readers of object storage. "
                "Give a URL such as s3://bucket/data as the source, or as --scratch."
            )
        if out is not None:
            require_outside(out, subset, "--out")
        conversions = _conversions(subset, settings)
        stack.callback(conversions.close)
        imports = (*imports_for(spec), *COMMON_IMPORTS)
        servers = stack.enter_context(contextlib.closing(Servers(imports, clock)))
        closing = min(settings.seconds / 4, max(4.0, _CLOSING_SHARE * min(settings.seconds, 600)))
        runner = Runner(subset, settings, conversions, servers, settings.seconds - closing, report)
        head = results_head(runner)
        if earlier is not None:
            _resume(runner, head, earlier)
        required = regression_check.required_cells(before, head, settings) if before else ()
        scheduler = Scheduler(runner, required)
        runner.expected()
        # A finished run is checked as it stands, so that its own prediction is what is tried.
        predicts = earlier and "answers" in (earlier["recommendation"] or {})
        if earlier and predicts and earlier["complete"] and settings.check:
            results = earlier
            started -= earlier.get("wall_seconds", 0)  # Its time counts too.
        else:
            body = functools.partial(results_body, runner, started)
            if out is not None:
                runner.save = lambda: _save(out, head | body(complete=False))
                runner.save()
            scheduler.run()
            results = head | body(complete=True)
        if before is not None:
            results["baseline"] = regression_check.against(before, results)
        if settings.check:
            if out is not None:
                _save(out, results)
            results["check"] = _checked(results, runner)
        report("cleaning up")
    results["wall_seconds"] = time.monotonic() - started
    if out is not None:
        _save(out, results)
        write_reports(results, out)
    return results


def _checked(results: Results, runner: Runner) -> dict[str, Any] | None:
    whole = runner.subset.everything()
    settings = replace(runner.settings, budget=math.inf, keep_conversions=False, scratch_name=None)
    # An epoch of all samples may take far longer than the rounds for which the timeout is meant.
    longest = max((cell["epoch_seconds"] or 0 for cell in results["cells"]), default=0)
    settings = replace(settings, timeout=settings.timeout + 10 * longest)
    # A process's first epoch faults a mapped file in, which doubles a quick one. The prediction
    # is of later epochs, and a round leaves out a first one that is shorter than this.
    settings = replace(settings, round_seconds=5 * settings.round_seconds)
    with contextlib.closing(_conversions(whole, settings)) as conversions:
        full = Runner(whole, settings, conversions, runner.servers, math.inf, runner.report)
        return epoch_prediction_check.check(results, full)


@contextlib.contextmanager
def _own_cache(spec: SourceSpec) -> Iterator[Path | None]:
    """An empty cache on the disk of the user's `cache_dir`, whose contents stay as they are."""
    if spec.options.get("cache_dir") is None:
        yield None
        return
    folder = Path(local_path(spec.options["cache_dir"]))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        own = tempfile.TemporaryDirectory("", "feedline-run-", folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise StorageError(
            f"{folder} cannot hold a cache: {error.strerror}. Name another with --cache-dir."
        ) from error
    with own:
        yield Path(own.name)


def _conversions(subset: Subset, settings: Settings) -> Conversions:
    if is_remote(settings.scratch):
        return RemoteConversions(subset, str(settings.scratch))
    name = settings.scratch_name or ("benchmark" if settings.keep_conversions else None)
    scratch = None if settings.scratch is None else Path(local_path(settings.scratch))
    return Conversions(subset, scratch, name, settings.keep_conversions)


def _earlier_results(out: Path | None, settings: Settings) -> Results | None:
    if out is None or not (out / NAME).exists():
        if settings.resume and out is None:
            raise UsageError("resume needs out, the folder of the interrupted run.")
        return None
    # Read in any case, so that someone else's results.json is never replaced.
    results = read_results(out / NAME)
    return results if settings.resume else None


def _resume(runner: Runner, head: Results, earlier: Results) -> None:
    changed = regression_check.changed_settings(earlier, head, _SAME_WORK)
    if head["settings"]["remote_scratch"] != earlier["settings"].get("remote_scratch"):
        changed.append("the scratch")
    changed += ["the data"] * (head["data"]["stamp"] != earlier["data"]["stamp"] and not changed)
    changed += [f"the {part}" for part in ("machine", "libraries") if head[part] != earlier[part]]
    if changed:
        raise UsageError(
            f"The run cannot be resumed, because {' and '.join(changed)} changed since. "
            "Leave out --resume to start afresh."
        )
    for entry in earlier["cells"]:
        if names_code(entry["format"]) and entry["format"] not in (runner.settings.formats or ()):
            continue  # A file never chooses code to import.
        # What failed or was skipped gets another chance.
        if entry["status"] == "ok" and entry["consumer"] in runner.consumers:
            cell = Cell.from_json(entry)
            runner.cells[cell.key] = cell
            if entry["format"] != "raw":
                runner.converted[cell.key.storage] = {name: entry[name] for name in COSTS}


def _save(out: Path, results: Results) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        replace_file(out / NAME, json.dumps(results) + "\n")
    except OSError as error:
        raise StorageError(
            f"{out / NAME} cannot be written: {error.strerror}. Name another folder with --out."
        ) from error

"""Running a user's converter, and marking its output so that only that is ever removed."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from pathlib import Path

from feedline.bench.consumers.base import CannotRun
from feedline.bench.dsi_adapters.as_benchmark_data import FileSpec
from feedline.bench.dsi_adapters.dataset_source import files_at
from feedline.bench.measure.fresh_processes import Tell


def convert(spec: FileSpec, tell: Tell) -> float:
    """Returns the seconds. It writes to the final folder, as its files may hold absolute paths."""
    assert spec.reading is not None
    original = spec.source.original()
    os.sync()
    started = time.perf_counter()
    spec.source.converted(original, spec.reading.converter, spec.reading.folder)
    os.sync()
    return time.perf_counter() - started


def _note(target: Path) -> Path:
    """The marker file. It lies beside the folder, whose files the user's code may count."""
    return target.with_name(f".{target.name}.feedline-bench.json")


def _contents(target: Path) -> str:
    found = [os.lstat(path) for path in files_at(target)]
    latest = max((each.st_mtime_ns for each in found), default=0)
    return json.dumps([len(found), sum(each.st_size for each in found), latest])


def make_room(target: Path) -> None:
    """Remove an earlier conversion. It is never reused, since the user's code may have changed."""
    if os.path.lexists(target):
        if not _note(target).is_file() or _note(target).read_text() != _contents(target):
            raise CannotRun(f"{target} holds files that the benchmark did not make. Move them")
        remove(target)


def keep(target: Path) -> None:
    if target.exists():
        _note(target).write_text(_contents(target))


def remove(target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    for file in (target, _note(target)):  # A converter may write one file in place of a folder.
        with contextlib.suppress(OSError):
            file.unlink()

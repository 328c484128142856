"""What each hand-written fast path gains: the same work with it, and with it switched off."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.compare import Finding, median
from benchmarks.data import arrays, tables
from benchmarks.data.photos import SHARED
from benchmarks.row import feedline
from benchmarks.rows import ROWS
from benchmarks.timing import Contender, take_turns
from feedline.bench.measure.fresh_processes import Servers

LEAST_GAIN = 1.2


class Case(NamedTuple):
    """The path is off if the attribute `switch` holds `off`."""

    name: str
    data: Callable[[], Path]
    loader: Callable[..., Any]
    switch: str
    off: Any
    least: float = LEAST_GAIN
    """Lower for a workload that is shown beside the one on which the kernel earns its place."""


def _on_row(name: str, row: str, switch: str, off: Any = (None,)) -> Case:
    return Case(f"{name}, on row {row}", ROWS[row].data, ROWS[row].loader, switch, off)


def _only_opens(path: Path) -> None:
    feedline(1024)(path)


def _nothing(*arguments: Any) -> None:
    return None


def _taxi() -> Path:
    return SHARED / "tfrecord" / "chicago-taxi"


_PARQUET, _GATHER = "formats.parquet.footer:KERNEL._loaded", "jit.loading:GATHER._loaded"
CASES = [
    _on_row("JPEG regions", "A1", "vision.fast_path:decode_region", _nothing),
    _on_row("progressive JPEG", "A3", "vision.fast_path:decode_region", _nothing),
    _on_row("PNG's filters", "A5", "vision.decode:decode_png", _nothing),
    _on_row("normalising", "15", "vision.fast_path:normalize", _nothing),
    *(_on_row("Parquet pages", row, _PARQUET) for row in ("D1", "D2", "D3", "D5")),
    Case(
        "Parquet footers, opening 20,000 files",
        partial(tables.small_files, "parquet", 20_000),
        _only_opens,
        _PARQUET,
        (None,),
    ),
    _on_row("the shuffle by rows", "D4", "loader.row_shuffle:_KERNEL._loaded"),
    _on_row("CSV", "E", "formats.csv.parsing:KERNEL._loaded"),
    *(_on_row("gathering rows", row, _GATHER) for row in ("B", "F", "3")),
    _on_row("Zarr's chunks", "C1", _GATHER)._replace(least=1),
    Case(
        "Zarr's chunks, of 32 x 32 images",
        arrays.zarr_small_images,
        feedline(256, shuffle=True),
        _GATHER,
        (None,),
    ),
    _on_row("TFRecord", "7", "formats.tfrecord.wire:KERNEL._loaded"),
    Case(
        "TFRecord in NumPy, against protobuf, on the taxi trips",
        _taxi,
        feedline(256),
        "formats.tfrecord.decode:_FEW",
        1 << 60,
    ),
    _on_row("sparse RecordIO", "14", "formats.recordio.variable_layout:KERNEL._loaded"),
    _on_row(
        "dense RecordIO in NumPy", "13", "formats.recordio.fixed_layout:FixedLayout.read", _nothing
    ),
]


def _without(case: Case, path: Path) -> Any:
    module, _, attributes = case.switch.partition(":")
    owner, _, name = attributes.rpartition(".")
    holder = pkgutil.resolve_name(f"feedline.{module}:{owner}")
    getattr(holder, name)  # It must exist, or nothing would be switched off.
    setattr(holder, name, case.off)
    return case.loader(path)


def kernel_gains(servers: Servers, rounds: int) -> Iterator[Finding]:
    for case in CASES:
        if case.data is _taxi and not SHARED.is_dir():
            print(f"The public files are absent, so this is left out: {case.name}.")
            continue
        path = case.data()
        works = {"on": partial(case.loader, path), "off": partial(_without, case, path)}
        timings = take_turns(
            servers, {n: Contender((), w) for n, w in works.items()}, min(rounds, 3)
        )
        gain, cpu = (
            median(timings["off"], f) / median(timings["on"], f) for f in ("seconds", "cpu_seconds")
        )
        text = f"{case.name}: {gain:.2f}x, and {cpu:.2f}x by CPU time; at least {case.least:g}x"
        yield {"name": "kernels", "holds": gain >= case.least, "text": text}

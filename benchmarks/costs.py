"""What Feedline costs beside its throughput: its import, the benchmark's overhead, and scale."""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import feedline as fl
from benchmarks.compare import Finding
from benchmarks.data import arrays, tables
from benchmarks.data.corpora import three_corpora
from benchmarks.kernels import kernel_gains
from benchmarks.mlio import mlio_share
from benchmarks.planning import planning
from benchmarks.row import read_only
from benchmarks.rows.mixed_tokens import mixed
from benchmarks.rows.tables import CHOSEN
from benchmarks.small_files import small_files
from benchmarks.timing import TIMEOUT
from feedline.bench.measure.fresh_processes import Servers, Tell, Watcher
from feedline.bench.synthetic import cached, photo


def import_time(servers: Servers, rounds: int) -> Iterator[Finding]:
    """With the names that load on first use, and with cached bytecode as after an install."""

    def seconds(statement: str) -> float:
        code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code], env=environment))

    with tempfile.TemporaryDirectory() as bytecode:
        environment = dict(os.environ, PYTHONPYCACHEPREFIX=bytecode, PYTHONDONTWRITEBYTECODE="")
        everything = "from feedline import Loader, open, write"
        pairs = [(seconds(everything), seconds("import numpy")) for _ in range(3 * rounds + 1)][1:]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    text = (
        f"import feedline takes {ours * 1000:.0f} ms, {ours / theirs:.2f}x import numpy; at most 2x"
    )
    yield {"name": "import", "holds": ours <= 2 * theirs, "text": text}


def overhead(servers: Servers, rounds: int) -> Iterator[Finding]:
    """All that a cell of next to no work takes, once each framework has been imported."""
    consumers = ["feedline", "python", "pytorch", "tensorflow", "tensorflow_sequence"]
    formats = ["raw", "npy_single", "hdf5", "zarr", "parquet", "npy", "pickle"]
    times: list[tuple[float, str]] = []
    results = fl.bench.run(
        {"x": np.arange(64)},
        progress=lambda words: times.append((time.monotonic(), words)),
        formats=formats,
        consumers=consumers,
        workers=[2],
        rounds=1,
        cache=["warm"],
        round_seconds=0.001,
    )
    cells = [
        cell for cell in results["cells"] if cell["status"] == "ok" and cell["format"] != "raw"
    ]
    # The raw cells come first, and pay for the imports.
    start = next(at for at, words in times if words.startswith("converting"))
    each = (times[-1][0] - start) / len(cells)
    text = f"converting, checking and one round take {each:.2f} s a cell; under 1 s"
    yield {"name": "overhead", "holds": each < 1, "text": text}


class _PrivateMemory(Watcher):
    """The peak of anonymous memory: what the process holds beside cached files."""

    peak = 0

    def attach(self, process: int, server: int) -> None:
        self._process = psutil.Process(process)

    def told(self, word: str) -> None:
        self.tick()

    def tick(self) -> None:
        memory = self._process.memory_info()
        self.peak = max(self.peak, memory.rss - memory.shared)


def _epochs(
    path: Path, count: int, opened: Callable[[Path], Any], options: dict[str, Any], tell: Tell
) -> float:
    started = time.perf_counter()
    loader = fl.Loader(opened(path), shuffle=True, **options)
    for _ in range(count):
        for step, _ in enumerate(loader):
            if step == len(loader) // 2:
                tell("look")
    return time.perf_counter() - started


def _many_files(count: int) -> Path:
    """Tiny synthetic JPEGs in 100 class folders, as hard links, so that they take little disk."""

    def write(folder: Path) -> None:
        for label in range(100):
            first = folder / f"class{label}" / "0.jpg"
            first.parent.mkdir()
            first.write_bytes(photo(label, 16, 16))
            for number in range(1, count // 100):
                os.link(first, first.with_name(f"{number}.jpg"))

    return cached(f"benchmark-files-{count}", write)


def scale(servers: Servers, rounds: int) -> Iterator[Finding]:
    small_window = {"batch_size": 1024, "shuffle_memory": "32MiB"}
    undecoded = functools.partial(fl.open, decode=False)
    cases: list[tuple[str, Callable[[int], Path], int, Callable[[Path], Any], dict[str, Any]]] = [
        ("HDF5 rows", arrays.hdf5_rows, 1_000_000, fl.open, {"batch_size": 32}),
        ("Parquet row groups", tables.floats, 32, fl.open, small_window),
        ("image files, undecoded", _many_files, 200_000, undecoded, {"batch_size": 256}),
        ("documents a corpus, mixed and packed", three_corpora, 30_000, mixed, {"batch_size": 32}),
    ]
    for name, make, count, opened, options in cases:
        # Spare buffers gather with time, so the third run tells length of run from size of data.
        runs = [(make(count), 1), (make(10 * count), 1), (make(count), 10)]
        found: list[list[tuple[float, int]]] = [[], [], []]
        for _ in range(min(rounds, 3)):
            for (path, epochs), results in zip(runs, found, strict=True):
                if path.is_file():
                    read_only(path)  # Or only the larger one would meet a cold cache.
                memory = _PrivateMemory()
                task = functools.partial(_epochs, path, epochs, opened, options)
                results.append((servers.get().run(task, TIMEOUT, memory), memory.peak))
        (short, small), (long, large), (_, repeated) = (
            map(statistics.median, zip(*each, strict=True)) for each in found
        )
        yield {
            "name": "scale",
            "holds": long <= 11 * short and large <= 1.2 * small,
            "text": (
                f"{count:,} to {10 * count:,} {name}: {long / short:.1f}x the time ({long:.1f} s), "
                f"{large / small:.2f}x the memory ({large / 2**20:.0f} MiB); at most 11x and 1.2x; "
                f"{large / repeated:.2f}x the memory of ten epochs of the smaller"
            ),
        }


def projection(servers: Servers, rounds: int) -> Iterator[Finding]:
    """Counted by a proxy before the S3 server."""
    import pyarrow.parquet as pq

    from tests.support.s3 import serving

    footer = pq.read_metadata(path := tables.events())
    chunks = sum(
        footer.row_group(group).column(footer.schema.names.index(name)).total_compressed_size
        for group in range(footer.num_row_groups)
        for name in CHOSEN
    )
    with tempfile.TemporaryDirectory() as folder, serving(folder) as s3:
        opening = functools.partial(fl.open, s3.upload(path), storage_options=s3.options)
        with s3.watching() as log:
            servers.get().run(
                lambda _: len(list(fl.Loader(opening(columns=CHOSEN), 1024))), TIMEOUT
            )
    share = (sum(request.bytes for request in log) - footer.serialized_size) / chunks
    text = f"3 of 12 columns fetch {share:.3f}x their chunks, and the footer; at most 1.1x"
    yield {"name": "projection", "holds": share <= 1.1, "text": text}


COSTS = {
    "import": import_time,
    "overhead": overhead,
    "scale": scale,
    "projection": projection,
    "planning": planning,
    "mlio": mlio_share,
    "files": small_files,
    "kernels": kernel_gains,
}

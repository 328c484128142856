"""Deciding what to measure next, so that the budget goes to the cells that might win."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from feedline.bench.cell_runner import OutOfTime, Runner
from feedline.bench.cells import Cell, Storage, keys_for
from feedline.bench.format_tuning import tune_storage
from feedline.formats.registry import writable_names

_LIKELIEST = (
    "raw",
    "npy_single",
    "hdf5",
    "arrow",
    "parquet",
    "tfrecord_single",
    "zarr",
    "webdataset",
)
_LEADERS = 3
_HOPELESS = 3.0
"""A cell this many times slower than the best is not tuned."""


class Schedule:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._settings = settings = runner.settings
        self._limited = math.isfinite(settings.seconds)
        self._cache = "warm" if "warm" in settings.cache else "cold"
        formats = settings.formats or ["raw", *writable_names()]
        formats = sorted(
            formats, key=lambda f: _LIKELIEST.index(f) if f in _LIKELIEST else len(_LIKELIEST)
        )
        keys = [
            key
            for storage in map(Storage, formats)
            for key in keys_for(storage, settings, self._cache, runner.libraries(storage))
        ]
        first = keys[0].consumer
        keys.sort(key=lambda key: (key.storage.format != "raw", key.consumer != first))
        self._queue = [runner.cell(key) for key in keys]
        for cell in self._queue:
            self._twin(cell)

    def _twin(self, cell: Cell) -> Cell | None:
        """The cold cell that matches a warm one, if both are measured."""
        if self._cache == "cold" or "cold" not in self._settings.cache:
            return None
        return self._runner.cell(replace(cell.key, cache="cold"))

    def run(self) -> None:
        with contextlib.suppress(OutOfTime):
            self._screen(until=0.25 if self._settings.tune else 0.5)
            if self._settings.tune:
                self._tune(until=0.7)
            self._settle()
            # With time to spare, the unlikely cells get their turn, and a new leader its rounds.
            self._screen(until=0.9)
            self._settle()
        self._share_reasons()

    def _spent(self) -> float:
        return 1 - self._runner.left / self._settings.seconds if self._limited else 0.0

    def _allowance(self) -> float:
        """How long one conversion or one cell's first round may take."""
        return min(self._settings.seconds / 12, self._runner.left)

    def _screen(self, until: float) -> None:
        while self._queue and (self._spent() < until or not self._ranked()):
            cell = self._queue.pop(0)
            if cell.open and cell.status != "ok":
                # Until one cell has a result, slowness is no reason to give up.
                allowance = self._allowance() if self._ranked() else self._runner.left
                self._runner.try_out(cell, cell.parallelism, allowance)

    def _ranked(self) -> list[Cell]:
        cells = [
            c
            for c in self._runner.cells.values()
            if c.status == "ok" and c.key.cache == self._cache
        ]
        return sorted(cells, key=lambda cell: cell.mean_seconds)

    def _finalists(self) -> list[Cell]:
        ranked = self._ranked()
        raw = [cell for cell in ranked if cell.key.storage.format == "raw"]
        first = [*ranked[:1], *raw[:1], *ranked[1:_LEADERS], *raw[1:]] if self._limited else ranked
        return list({cell.key: cell for cell in first}.values())

    def _tune_workers(self, cells: Iterable[Cell], until: float) -> None:
        for cell in cells:
            for way in self._runner.choices(cell.key):
                if (
                    cell.status == "ok"
                    and way not in cell.trials
                    and not cell.rounds
                    and self._spent() < until
                ):
                    self._runner.try_out(cell, way, self._allowance())

    def _tune(self, until: float) -> None:
        ranked = self._ranked()
        hopeful = [c for c in ranked if c.mean_seconds < _HOPELESS * ranked[0].mean_seconds]
        self._tune_workers(hopeful, until - 0.3)
        best = {
            cell.key.storage.format: cell for cell in reversed(self._ranked()) if cell in hopeful
        }
        for cell in sorted(best.values(), key=lambda cell: cell.mean_seconds):
            tune_storage(self._runner, cell, lambda: self._allowance() * (self._spent() < until))

    def _settle(self) -> None:
        """Tune and repeat the finalists, until no other cell has become one."""
        settled: list[Cell] = []
        while fresh := [cell for cell in self._finalists() if cell not in settled]:
            self._tune_workers(fresh, until=0.7)
            self._repeat(fresh)
            settled += fresh
        finalists = self._finalists()
        if self._settings.step_time is not None:
            raw = [cell for cell in finalists if cell.key.storage.format == "raw"]
            for cell in [*finalists[:1], *raw[:1], *finalists[1:_LEADERS]]:
                if cell.waiting_share is None:
                    self._runner.measure_waiting(cell, self._settings.step_time)
        cold = []
        for cell in finalists:
            if (twin := self._twin(cell)) is not None and twin.open:
                twin.parallelism = twin.parallelism if twin.rounds else cell.parallelism
                cold.append(twin)
        self._repeat(cold)

    def _repeat(self, cells: Sequence[Cell]) -> None:
        """Add rounds to these cells in turn, so that a slow minute affects all alike."""
        for _ in range(self._settings.rounds):
            for cell in cells:
                # The trial that won a tuning does not count once there is another round.
                done = len(cell.rounds) + (len(cell.trials) == 1)
                if cell.open and done < self._settings.rounds:
                    self._runner.add_round(cell)

    def _share_reasons(self) -> None:
        for cell in list(self._runner.cells.values()):
            twin = self._runner.cells.get(replace(cell.key, cache="cold"))
            if twin is None or twin is cell or not twin.open:
                continue
            if cell.status == "failed":
                twin.status, twin.reason = cell.status, cell.reason
            elif twin.status != "ok":
                leaders_only = "the budget goes to cold rounds of raw and the leaders"
                unreached = cell.status == "ok" and cell in self._finalists()
                twin.reason = twin.reason if unreached else cell.reason or leaders_only

"""Choosing what to measure next, so that the time budget goes to the cells that might win.

Cells are screened with one round each. The fastest then get tuning and further rounds.
"""

from __future__ import annotations

import contextlib
import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from feedline.bench.cell_runner import OutOfTime, Runner
from feedline.bench.cell_types import FOR_BUDGET, Cell, Key, Storage, keys_for
from feedline.bench.format_tuning import tune_storage
from feedline.bench.statistics import tied
from feedline.formats.registry import writable_names

_LIKELIEST = (
    *("raw", "npy_single", "hdf5", "arrow", "parquet"),
    *("tokens", "tfrecord_single", "zarr", "webdataset"),
)
_LEADERS = 3
_LEAST_FORMATS = 3
_HOPELESS = 3.0
"""A cell this many times slower than the best is not tuned, and its consumer goes no further."""
_BEHIND = 1.5
"""A cell this many times slower than the best gets no more rounds."""
_WORTH_TELLING = 1.08
"""Cells that tie, though they differ by this much, get up to three times the rounds."""


class Scheduler:
    """`required` are cells that get their rounds whatever their rank."""

    def __init__(self, runner: Runner, required: Collection[Key] = ()) -> None:
        self._runner = runner
        self._settings = settings = runner.settings
        self._limited = math.isfinite(settings.seconds)
        self._cache = "warm" if "warm" in settings.cache else "cold"
        keys = [
            key
            for storage in self._storages()
            for key in keys_for(storage, settings, self._cache, runner.libraries(storage))
            if settings.consumers or runner.runs_by_default(key)
        ]
        self._first = keys[0].consumer
        keys.sort(key=lambda key: (not key.storage.raw, key.consumer != self._first))
        self._field = [runner.cell(key) for key in keys]
        self._required = [runner.cell(replace(key, cache=self._cache)) for key in required]
        self._tried: set[Key] = set()
        self._attempts: Counter[Key] = Counter()
        for cell in self._field:
            self._twin(cell)

    def _storages(self) -> list[Storage]:
        runner, named = self._runner, self._settings.formats
        formats = sorted(
            named or ["raw", *writable_names()],
            key=lambda f: _LIKELIEST.index(f) if f in _LIKELIEST else len(_LIKELIEST),
        )
        storages = list(map(Storage, formats))
        if named:
            return storages
        if any(column.kind == "text" for column in runner.subset.schema.values()):
            storages.sort(key=lambda each: each.format not in ("raw", "arrow", "parquet"))
        if (crop := runner.subset.crop) and crop.random:
            storages = [s for s in storages if s.raw or not runner.apart(s)]
        if side := runner.subset.shrunk_side:
            storages.insert(1, Storage("arrow", (("shrink", side),)))
        return storages

    def _twin(self, cell: Cell) -> Cell | None:
        """The cold cell that matches a warm one, if both are measured."""
        if self._cache == "cold" or "cold" not in self._settings.cache:
            return None
        return self._runner.cell(replace(cell.key, cache="cold"))

    def run(self) -> None:
        settings = self._settings
        heats = [c for c in self._field if c.key.consumer == self._first]
        with contextlib.suppress(OutOfTime):
            self._screen([c for c in self._field if c.key.storage.raw], until=0.6)
            self._screen(self._required, until=1)
            self._screen(heats, until=0.25 if settings.tune else 0.35)
            if self._limited:
                self._screen_rivals(until=0.3 if settings.tune else 0.45)
            else:
                self._screen(self._field, until=1)
            if settings.tune:
                self._tune(until=0.7)
            self._settle()
            # With time to spare, the unlikely cells get their turn, and a new leader its rounds.
            asked = settings.formats or settings.consumers or settings.budget
            self._screen(self._field if asked else heats, until=0.85 if asked else 0.6)
            self._settle()
        self._give_reasons()

    def _spent(self) -> float:
        return 1 - self._runner.left / self._settings.seconds if self._limited else 0.0

    def _allowance(self) -> float:
        """How long one conversion or one cell's first round may take."""
        return min(self._settings.seconds / 12, self._runner.left)

    def _screen(self, cells: Iterable[Cell], until: float) -> None:
        for cell in cells:
            ranked = self._ranked()
            formats = {each.key.storage.format for each in ranked}
            # However slow the data is, there must be something to compare.
            needed = len(ranked) < 2 if cell.key.storage.raw else len(formats) < _LEAST_FORMATS
            if self._spent() >= until and not (needed and self._spent() < 0.7) and ranked:
                return
            if cell.open and not cell.ok and cell.key not in self._tried:
                self._tried.add(cell.key)
                allowance = self._allowance() if ranked else self._runner.left
                self._runner.try_out(cell, cell.parallelism, allowance)

    def _screen_rivals(self, until: float) -> None:
        """Rivals meet the leading copy, and those that keep up with it meet the next ones."""
        copies = [c.key.storage for c in self._ranked() if not c.key.storage.raw]
        out: set[str] = set()
        for storage in list(dict.fromkeys(copies))[:_LEADERS]:
            cells = [c for c in self._field if c.key.storage == storage]
            self._screen((c for c in cells if c.key.consumer not in out), until)
            times = {c.key.consumer: c.mean_seconds for c in cells if c.ok}
            out |= {name for name, time in times.items() if time > _BEHIND * min(times.values())}

    def _time(self, cell: Cell) -> float:
        return statistics.fmean(self._runner.predicted(cell))

    def _ranked(self, apart: bool = False) -> list[Cell]:
        cells = [c for c in self._runner.cells.values() if c.ok and c.key.cache == self._cache]
        own = [c for c in cells if self._runner.apart(c.key.storage) == apart]
        return sorted(own, key=self._time)

    def _leaders(self) -> list[Cell]:
        """The best cell, the best on the data as it is, and those that might yet beat them."""
        ranked, found = self._ranked(), []
        raw = [cell for cell in ranked if cell.key.storage.raw]
        for cells in (ranked[:_LEADERS], raw[:2]):
            found += [c for c in cells if self._time(c) < _BEHIND * self._time(cells[0])]
        return found

    def _finalists(self) -> list[Cell]:
        ranked, apart = self._ranked(), self._ranked(apart=True)
        if self._limited:  # One unlucky round must not put out the likeliest cell of all.
            offers = [c for c in apart[:1] if not ranked or self._time(c) < self._time(ranked[0])]
            ranked, apart = [*self._leaders(), *self._required, self._field[0]], offers
        keys = {cell.key for cell in (*ranked, *apart) if cell.ok}
        return [cell for cell in self._runner.cells.values() if cell.key in keys]

    def _tune_workers(self, cells: Iterable[Cell], until: float) -> None:
        for cell in cells:
            for way in self._runner.choices(cell.key):
                untried = way not in cell.trials and way not in cell.rejected
                if cell.ok and untried and not cell.rounds and self._spent() < until:
                    self._runner.try_out(cell, way, self._allowance())

    def _tune(self, until: float) -> None:
        ranked = self._ranked()
        hopeful = [c for c in ranked if c.mean_seconds < _HOPELESS * ranked[0].mean_seconds]
        self._tune_workers(hopeful, until - 0.3)
        best = {c.key.storage.format: c for c in reversed(self._ranked()) if c in hopeful}
        for cell in sorted(best.values(), key=lambda cell: cell.mean_seconds):
            tune_storage(self._runner, cell, lambda: self._allowance() * (self._spent() < until))

    def _settle(self) -> None:
        """Give the finalists rounds in turn, so that a slow minute affects all alike."""
        runner = self._runner
        self._tune_workers(self._headliners() if self._limited else self._finalists(), until=0.55)
        while lap := [cell for cell in self._wanting_rounds() if cell.open]:
            for cell in lap:
                self._attempts[cell.key] += 1
                runner.add_round(cell)
        if self._settings.step_time is not None:
            for cell in self._headliners():
                if cell.waiting_share is None:
                    runner.measure_waiting(cell, self._settings.step_time)
        for cell in self._headliners() if self._limited else ():
            if (twin := self._cold(cell)) is not None and not twin.rounds:
                runner.add_round(twin)

    def _headliners(self) -> list[Cell]:
        ranked = self._ranked()
        raw = [cell for cell in ranked if cell.key.storage.raw]
        return list({cell.key: cell for cell in (*ranked[:1], *raw[:1])}.values())

    def _cold(self, cell: Cell) -> Cell | None:
        if (twin := self._twin(cell)) is None or not twin.open:
            return None
        if not twin.rounds:
            twin.parallelism, twin.samples = cell.parallelism, cell.samples
        return twin

    def _wanting_rounds(self) -> list[Cell]:
        rounds, finalists = self._settings.rounds, self._finalists()
        wanted = dict.fromkeys((cell.key for cell in finalists), rounds)
        leaders = self._leaders() if self._limited and rounds > 1 else []
        for cell in leaders[1:]:
            times = [self._runner.predicted(each) for each in (leaders[0], cell)]
            if self._time(cell) > _WORTH_TELLING * self._time(leaders[0]) and tied(*times):
                wanted |= dict.fromkeys((leaders[0].key, cell.key), 3 * rounds)
        for cell in finalists:
            matters = not self._limited or self._runner.cached_share(cell.key) < 1
            if matters and (twin := self._cold(cell)) is not None:
                wanted[twin.key] = wanted[cell.key]
        cells = (self._runner.cells[key] for key in wanted)
        return [
            cell
            for cell in cells
            # The trial that won a tuning does not count once there is another round.
            if max(len(cell.rounds) + (len(cell.trials) == 1), self._attempts[cell.key])
            < wanted[cell.key]
        ]

    def _give_reasons(self) -> None:
        cells = self._runner.cells
        measured = {cell.key.storage for cell in cells.values() if cell.ok}
        for cell in self._field:
            unseen = cell.status == "skipped" and cell.open and cell.key not in self._tried
            if unseen and cell.key.storage in measured:
                cell.reason = f"left out, so that the {FOR_BUDGET} goes to the leaders"
        for cell in list(cells.values()):
            twin = cells.get(replace(cell.key, cache="cold"))
            if twin is None or twin is cell or not twin.open:
                continue
            if cell.status == "failed":
                twin.status, twin.reason = cell.status, cell.reason
            elif not twin.ok:
                leaders_only = f"the {FOR_BUDGET} goes to cold rounds of raw and the leaders"
                twin.reason = cell.reason or leaders_only

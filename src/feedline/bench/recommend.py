"""Choosing what to recommend. `recommendation_text` puts it into words."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from typing import Any

from feedline.bench import code_snippets
from feedline.bench.epoch_prediction import blended
from feedline.bench.results_ranking import KEY_FIELDS, Entry, ranked, same_but_cache
from feedline.bench.settings import Settings
from feedline.bench.statistics import rate_interval, speedup, tied
from feedline.bench.subset import Subset

Advice = dict[str, Any]

LEAST_GAIN = 1.1
"""A copy that is faster by less is not worth its disk."""
_HEADROOM = 1.25
"""How much faster than the step needs the data must come for a copy to be of no use."""


@dataclass(frozen=True)
class Option:
    """A cell with the page cache as it would be at full size. `seconds` has one for each round."""

    cell: Entry
    seconds: list[float]
    samples: int
    lacks_cold: bool

    @property
    def epoch(self) -> float:
        return statistics.fmean(self.seconds)

    @property
    def rate(self) -> float:
        return self.samples / self.epoch

    @property
    def raw(self) -> bool:
        return bool(self.cell["format"] == "raw")

    @property
    def repeated(self) -> bool:
        return len(self.seconds) > 1


@dataclass(frozen=True)
class Choice:
    """`passed_over` is a faster option that is not recommended, and `why` the reason."""

    options: list[Option]
    pick: Option
    raw: Option | None
    offer: Option | None
    passed_over: Option | None = None
    why: str = ""


def options_of(cells: list[Entry], samples: int, apart: bool = False) -> list[Option]:
    """Fastest first. A cell that needs cold rounds and has none counts only if all lack them."""
    cold, found = ranked(cells, "cold", apart), []
    for cell in ranked(cells, "warm", apart) or cold:
        twin: list[float] = next((c["seconds"] for c in cold if same_but_cache(c, cell)), [])
        seconds = blended(cell["seconds"], twin, cell["cached_share"])
        whole = [each * samples / cell["samples"] for each in seconds]
        found.append(Option(cell, whole, samples, cell["cached_share"] < 1 and not twin))
    known = [option for option in found if not option.lacks_cold]
    comparable = known and any(o.raw for o in known) == any(o.raw for o in found)
    return sorted(known if comparable else found, key=lambda option: option.epoch)


def _best(options: list[Option]) -> Option | None:
    """Rounds count for more than luck, and a close tie goes to the Loader's shorter code."""
    options = [option for option in options if option.repeated] or options
    close = [
        option
        for option in options
        if option.epoch < LEAST_GAIN * options[0].epoch and tied(option.seconds, options[0].seconds)
    ]
    return next((o for o in close if o.cell["consumer"] == "feedline"), next(iter(options), None))


def _surely_faster(option: Option, than: Option) -> bool:
    gains = than.epoch > LEAST_GAIN * option.epoch
    return gains and option.repeated and not tied(option.seconds, than.seconds)


def choose(cells: list[Entry], samples: int, settings: Settings) -> Choice | None:
    options = options_of(cells, samples)
    if (best := _best(options)) is None:
        return None
    raw = _best([o for o in options if o.raw and o.cell["device"] == best.cell["device"]])
    why, step = "", settings.step_time
    if raw is not None and not best.raw:
        if raw.epoch < LEAST_GAIN * best.epoch:
            why = "small"
        elif step and raw.rate > _HEADROOM * settings.batch_size / step:
            why = "fed"
        elif not (best.repeated and raw.repeated):
            why = "once"
        elif tied(raw.seconds, best.seconds):
            why = "noisy"
    pick = raw if raw is not None and (why or best.raw) else best
    offer = _best(options_of(cells, samples, apart=True))
    if offer and (why == "fed" or not _surely_faster(offer, pick)):
        offer = None
    if not options[0].repeated and pick.epoch > LEAST_GAIN * options[0].epoch and why != "fed":
        best, why = options[0], "once"
    return Choice(options, pick, raw, offer, best if why else None, why)


def described(option: Option, raw: Option | None, subset: Subset, settings: Settings) -> Advice:
    """An option's figures for the whole data, with its command and code."""
    cell = option.cell
    scale = option.samples / cell["samples"]
    ratio, interval = speedup(raw.seconds, option.seconds) if raw else (None, None)
    saved = raw.epoch - option.epoch if raw else 0
    label = cell["format"] + "-shrunk" * ("shrink" in cell["options"])
    target = None if option.raw else code_snippets.free_target(subset, settings, label)
    rates = rate_interval(option.samples, option.seconds)
    return {
        **{name: cell[name] for name in (*KEY_FIELDS, "workers", "processes", "cached_share")},
        "samples_per_second": option.rate,
        "epoch_seconds": option.epoch,
        "epoch_interval": rates and [option.samples / rate for rate in reversed(rates)],
        "speedup": ratio,
        "speedup_interval": None if option.raw else interval,
        "extra_disk_bytes": 0 if option.raw else round(cell["disk_bytes"] * scale),
        "conversion_seconds": cell["conversion_seconds"] * scale,
        "epochs_to_pay": cell["conversion_seconds"] * scale / saved if saved > 0 else None,
        "command": target and code_snippets.convert_command(subset, cell, target),
        "code": code_snippets.loader_code(subset, settings, cell, target),
        "step": _step(option, raw, settings),
    }


def _step(pick: Option, raw: Option | None, settings: Settings) -> Advice | None:
    if settings.step_time is None:
        return None
    needed = settings.batch_size / settings.step_time

    def answer(option: Option) -> Advice:
        # Short epochs can hide a wait that the throughput makes certain.
        computed, measured = max(0.0, 1 - option.rate / needed), option.cell["waiting_share"]
        if option.cell["workers"] == 0:  # Nothing is loaded during a step.
            computed = needed / (needed + option.rate)
        return {
            "accelerators": math.floor(option.rate / needed),
            "waiting_share": max(computed, measured or 0.0),
            "measured": measured is not None and measured >= computed,
        }

    return {
        "seconds": settings.step_time,
        "samples_per_second": needed,
        **answer(pick),
        "raw": raw and answer(raw),
    }

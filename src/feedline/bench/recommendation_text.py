"""The advice in words: whether the accelerator will wait, what to do, and how sure that is."""

from __future__ import annotations

import math

from feedline.bench.recommend import Advice, Choice, Option, choose, described
from feedline.bench.results_ranking import Entry, Results, consumer_name, storage_name
from feedline.bench.settings import Settings
from feedline.bench.statistics import tied
from feedline.bench.subset import Subset
from feedline.core.arguments import format_bytes
from feedline.core.errors import listing
from feedline.core.worker_count import available_cores
from feedline.stores.objects import public
from feedline.vision.shrink import QUALITY

WAIT, DO, SURE = "Will my accelerator wait?", "What should I do?", "How sure is that?"
OFFER = "Faster, if the data may change"
_WAITS = 0.05
"""A smaller share of waiting is what handing a batch over costs anyway."""
_FEW_BYTES = 1 << 20
_MEMORY_SPEED = 3 << 30
"""From these bytes a second on, loading is mostly copying memory."""
_DISTURBED = 0.2
"""The share of the cores that other programs may take before it is said."""
_PASSED_OVER = {
    "small": "The best copy, {name}, gains less than 10%.",
    "fed": "{name} is {gain} as fast, but your step would not notice.",
    "once": "{name} looked {gain} as fast, but one round is too few to go by. "
    "Raise --rounds or --budget.",
    "noisy": "{name} looked {gain} as fast, but the rounds vary too much to be sure. "
    "Run again on a quiet machine, or raise --rounds.",
}


def recommendation(cells: list[Entry], subset: Subset, settings: Settings) -> Advice | None:
    if (choice := choose(cells, len(subset.whole), settings)) is None:
        return None
    advice = described(choice.pick, choice.raw, subset, settings)
    said = {
        "wait": _wait(choice, advice, settings),
        "do": [*_do(choice, advice), *_changes(choice.pick.cell, subset, settings)],
        "sure": _sure(choice, advice, subset),
    }
    offer = None
    if choice.offer is not None:
        offer = described(choice.offer, choice.raw, subset, settings)
        offer["summary"] = [*_copy(choice.offer, choice.raw, offer), _loss(choice.offer.cell)]
    summary = [*said["do"], *said["wait"], *said["sure"]]
    return advice | {"answers": said, "summary": summary, "offer": offer}


def answers(results: Results) -> dict[str, list[str]]:
    """The lines under each question. The first results of version 1 answer only one."""
    advice = results["recommendation"]
    if "answers" not in advice:
        return {DO: advice["summary"]}
    wait, do, sure = (advice["answers"][name] for name in ("wait", "do", "sure"))
    if check := results.get("check"):
        sure = [*check["summary"], *(line for line in sure if "--check" not in line)]
    return {WAIT: wait, DO: do, SURE: sure}


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.0f} ms" if seconds >= 0.01 else f"{1000 * seconds:.2g} ms"
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 20 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def name_of(cell: Entry) -> str:
    return f"{storage_name(cell)} with {consumer_name(cell)}"


def _speed(option: Option) -> str:
    cold = " from a cold cache" * (option.cell["cache"] == "cold")
    return f"{option.rate:,.0f} samples/s{cold}, or {duration(option.epoch)} an epoch"


def _wait(choice: Choice, advice: Advice, settings: Settings) -> list[str]:
    pick, raw, size = choice.pick, choice.raw, settings.batch_size
    if (step := advice["step"]) is None:
        line = f"Only if a step on {size:,} samples takes less than {duration(size / pick.rate)}"
        if raw is not None and raw is not pick:
            line += f", or {duration(size / raw.rate)} with the data as it is"
        return [f"{line}. Give --step-time to have it tried."]
    verdict = "Yes" if step["waiting_share"] > _WAITS else "No"
    lines = [f"{verdict}. With a step of {step['seconds']:g} s, {_waiting(step)}."]
    if step["raw"] and not pick.raw:
        lines.append(f"With the data as it is, {_waiting(step['raw'])}.")
    return lines


def _waiting(answer: Advice) -> str:
    share, count = answer["waiting_share"], answer["accelerators"]
    how = "measured" if answer["measured"] else "computed"
    line = f"it waits {share:.0%} of the time ({how})"
    feeds = "though the throughput alone would" if share > _WAITS else "and this machine can"
    return f"{line}, {feeds} feed {count:,}" if count > 1 else line


def _do(choice: Choice, advice: Advice) -> list[str]:
    pick = choice.pick
    if pick.raw:
        loading = f"load it with {consumer_name(pick.cell)}: {_speed(pick)}"
        lines = [f"Keep the data as it is, and {loading}."]
    else:
        lines = _copy(pick, choice.raw, advice)
        lines += [_loss(pick.cell)] * (pick.cell["images"] == "cropped pixels")
    if "fl.bench.rival" in advice["code"]:
        same = (o for o in choice.options if storage_name(o.cell) == storage_name(pick.cell))
        if loader := next((o for o in same if o.cell["consumer"] == "feedline"), None):
            lines.append(f"To do without the benchmark's helper, fl.Loader gives {_speed(loader)}.")
    if (other := choice.passed_over) is not None:
        gain = f"{pick.epoch / other.epoch:,.1f}x"
        lines.append(_PASSED_OVER[choice.why].format(name=name_of(other.cell), gain=gain))
    elif pick.raw and (copies := {o.cell["format"] for o in choice.options if not o.raw}):
        lines.append(f"A copy in {listing(sorted(copies), 4)} was no faster.")
    return lines


def _copy(option: Option, raw: Option | None, figures: Advice) -> list[str]:
    cell = option.cell
    moves = raw is not None and raw.cell["storage_library"] and not cell["storage_library"]
    lines = [
        f"Convert to {storage_name(cell)}{' on a local disk' * bool(moves)}, "
        f"and load it with {consumer_name(cell)}: {_speed(option)}."
    ]
    gain = f"That is {figures['speedup']:,.1f}x the speed of the data as it is. " if raw else ""
    cost = f"The copy takes {format_bytes(figures['extra_disk_bytes'])}"
    cost += f" and about {duration(figures['conversion_seconds'])}"
    if figures["epochs_to_pay"] is not None:
        epochs = math.ceil(figures["epochs_to_pay"])
        cost += f", and pays after {epochs:,} epoch{'s' * (epochs > 1)} if training waits for data"
    return [*lines, f"{gain}{cost}."]


def _loss(cell: Entry) -> str:
    if side := cell["options"].get("shrink"):
        return (
            f"Photos are shrunk to a shorter side of {side} and saved again as JPEG of quality "
            f"{QUALITY}. Random crops still work, but small ones are blurrier: check your accuracy."
        )
    return "It stores the cropped pixels, which rules out random crops later."


def _changes(cell: Entry, subset: Subset, settings: Settings) -> list[str]:
    """All in the printed code that the user did not ask for."""
    lines = []
    if subset.recipe.assumed:
        own = " and your transform" if settings.transform else ", flips and ImageNet's mean and std"
        lines.append(f"This assumes random crops{own}. Name your own with --crop and --transform.")
    if subset.filled:
        lines.append(
            f"Missing values in {listing(map(repr, subset.filled))} become 0, since a tensor "
            "cannot hold them. Choose others with --option fill=VALUE."
        )
    if cell["consumer"] != "feedline":
        lines += [f"Its shuffle: {cell['shuffle']}."] * bool(cell["shuffle"])
    elif cell["workers"] is not None and not settings.workers:
        lines.append(
            f"workers={cell['workers']} beat the automatic count here. On another machine, "
            "leave it out."
        )
    storage = subset.spec.storage
    if (hidden := storage.keys() - public(storage)) and (subset.remote or cell["storage_library"]):
        lines.append(
            f"What is printed here leaves out {listing(sorted(hidden))}. "
            "Set the credentials in the environment, such as AWS_ACCESS_KEY_ID, or in a profile."
        )
    return lines


def _sure(choice: Choice, advice: Advice, subset: Subset) -> list[str]:
    pick, cell = choice.pick, choice.pick.cell
    if spread := advice["epoch_interval"]:
        low, high = map(duration, spread)
        line = f"{len(pick.seconds)} rounds put the epoch between {low} and {high}"
        if gain := advice["speedup_interval"]:
            line += f", and the gain between {gain[0]:,.1f}x and {gain[1]:,.1f}x"
        lines = [f"{line} (95%)."]
    else:
        lines = ["Not very: it rests on a single round."]
    ties = [o for o in choice.options if o is not pick and tied(o.seconds, pick.seconds)]
    if ties:
        lines[0] += f" It ties with {listing((name_of(o.cell) for o in ties), 3)}."
    lost = [each["cores_lost"] for option in choice.options for each in option.cell["rounds"]]
    if disturbed := sum(cores > _DISTURBED * available_cores() for cores in lost):
        lines.append(
            f"Other programs took CPU time in {disturbed} of {len(lost)} rounds."
            + " Run again on a quiet machine." * (4 * disturbed > len(lost))
        )
    if pick.lacks_cold:
        lines.append("The data does not fit in memory, and no cold round tells what that costs.")
    elif cell["cached_share"] < 1 and cell["cache"] == "warm":
        lines.append(
            f"The data does not fit in memory, so {1 - cell['cached_share']:.0%} of it is "
            "counted at the cold rate."
        )
    if (measured := cell["verified_samples"]) < len(subset.whole):
        lines.append(
            f"It is predicted from {measured:,} of {len(subset.whole):,} samples. "
            "--check tries it on all."
        )
        if measured * subset.sample_bytes < _FEW_BYTES < len(subset.whole) * subset.sample_bytes:
            lines.append("So few fit in the CPU's caches, which may flatter them. Raise --samples.")
        elif pick.rate * subset.sample_bytes > _MEMORY_SPEED:
            lines.append("At this speed it mostly copies memory, and the prediction is rough.")
    return lines

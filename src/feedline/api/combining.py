"""`feedline.concat`, `feedline.zip` and `feedline.mix`."""

from __future__ import annotations

import builtins
import functools
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset, Origin, combined, concatenated
from feedline.api.opening import open as open_data
from feedline.core.arguments import integer
from feedline.core.errors import UsageError, listing, warn
from feedline.core.ragged import Indices
from feedline.sources.mix import COLUMN, Mixed
from feedline.sources.view import View
from feedline.sources.widen import widened
from feedline.sources.zip import Zipped


def concat(parts: Iterable[Any]) -> Dataset:
    """The samples of all parts, one part after the other. Their columns must agree.

    A part is a data set, or anything that `feedline.open` takes.
    """
    if isinstance(parts, Dataset | str | bytes | dict) or not isinstance(parts, Iterable):
        raise UsageError(
            f"concat takes a list, as in concat([a, b]), not a {type(parts).__name__}."
        )
    return concatenated(_opened("concat", list(parts)))


def zip(*parts: Any) -> Dataset:
    """The columns of all parts side by side. They have equal lengths, and share no name."""
    return _zipped(_opened("zip", parts))


def _zipped(opened: Sequence[Dataset]) -> Dataset:
    views = [part._view for part in opened]
    # The part that costs most to read keeps its stored order.
    lead = max(views, key=lambda view: view.base.sample_bytes)
    equal = len(set(map(len, opened))) == 1
    sources = [view.source_ordered_like(lead) if equal else view.source for view in views]
    source = Zipped(sources, [part._called(number) for number, part in enumerate(opened)])
    return combined(lead.over(source), "zip", Origin(_zipped, opened))


def mix(
    parts: Mapping[str, Any],
    weights: Mapping[str, float] | None = None,
    samples: int | None = None,
) -> Dataset:
    """The parts in the shares of `weights`, by default by their sizes, with the column `source`.

    An epoch has `samples`, by default as many as all parts. A part repeats no sample before it has
    given them all, across a Loader's epochs too.
    """
    if not isinstance(parts, Mapping) or not isinstance(weights, Mapping | None):
        raise UsageError('mix takes dicts: mix({"web": a, "code": b}, {"web": 0.7, "code": 0.3}).')
    opened = dict(builtins.zip(parts, _opened("mix", list(parts.values())), strict=True))
    sizes = {name: len(part) for name, part in opened.items()}
    shares = _shares(sizes, sizes if weights is None else weights)
    total = sum(sizes.values()) if samples is None else integer("samples", samples, 1)
    counts = np.diff(
        [round(total * share) for share in itertools.accumulate([Fraction(), *shares])]
    )
    for (name, part), share, count in builtins.zip(opened.items(), shares, counts, strict=True):
        if COLUMN in part.schema:
            raise UsageError(f"mix adds the column {COLUMN!r}, which {name!r} has. Use rename=.")
        if share and not count:
            warn(f"{name!r} has too small a weight for one of {total:,} samples. Raise samples=.")
    return _mixed(list(map(repr, parts)), counts, list(opened.values()))


def _mixed(names: Sequence[str], counts: Indices, parts: Sequence[Dataset]) -> Dataset:
    sources = [part._view.source_ordered_like() for part in parts]
    source = Mixed(widened(sources, sources[0].schema), names, counts)
    return combined(View(source), "mix", Origin(functools.partial(_mixed, names, counts), parts))


def _shares(sizes: Mapping[str, int], weights: Mapping[str, Any]) -> list[Fraction]:
    if odd := sizes.keys() ^ weights.keys():
        raise UsageError(
            f"Each part needs a weight, and each weight a part: {listing(map(repr, odd))}."
        )
    for name, weight in weights.items():
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise UsageError(f"The weight of {name!r} must be a number of at least 0: {weight!r}.")
        if weight and not sizes[name]:
            raise UsageError(f"{name!r} has no samples. Leave it out, or give it the weight 0.")
    exact = [Fraction(float(weights[name])) for name in sizes]
    if not any(exact):
        raise UsageError("mix needs a part with samples, and a weight above 0.")
    return [weight / sum(exact) for weight in exact]


def _opened(function: str, parts: Sequence[Any]) -> list[Dataset]:
    if not parts:
        raise UsageError(f"{function} needs at least one data set.")
    if function == "zip" and isinstance(parts[0], list) and Dataset in map(type, parts[0][:1]):
        raise UsageError("zip takes the data sets one by one: zip(a, b).")
    return [open_data(part) for part in parts]

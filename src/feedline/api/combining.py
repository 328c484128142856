"""`feedline.concat` and `feedline.zip`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from feedline.api.dataset import Dataset, concatenated
from feedline.api.opening import open as open_data
from feedline.core.errors import UsageError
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
    opened = _opened("zip", parts)
    views = [part._view for part in opened]
    # The part that costs most to read keeps its stored order.
    lead = max(views, key=lambda view: view.base.sample_bytes)
    equal = len(set(map(len, opened))) == 1
    sources = [view.source_ordered_like(lead) if equal else view.source for view in views]
    source = Zipped(sources, [part._called(number) for number, part in enumerate(opened)])
    data = Dataset(lead.over(source), "zip", [root for part in opened for root in part._roots])

    def with_fewer(columns: Sequence[str]) -> Dataset:
        shares = [(part, [name for name in columns if name in part.schema]) for part in opened]
        return zip(*(part._only(names) for part, names in shares if names))

    data._reopen = with_fewer
    return data


def _opened(function: str, parts: Sequence[Any]) -> list[Dataset]:
    if not parts:
        raise UsageError(f"{function} needs at least one data set.")
    if function == "zip" and isinstance(parts[0], list) and Dataset in map(type, parts[0][:1]):
        raise UsageError("zip takes the data sets one by one: zip(a, b).")
    return [open_data(part) for part in parts]

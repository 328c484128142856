"""Splits within one file, which its arrays' names show: `train/x`, `x_test`, `valX`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from feedline.core.errors import UsageError, listing, unknown
from feedline.formats.selection.splits import ALL, meaning_of

_WORDS = re.compile(r"\b[XYxy](?=[a-z]{3})|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def _by_split(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each split as it is spelt, its arrays' names by what they are without that word."""
    splits: dict[str, dict[str, str]] = {}
    for name in names:
        if words := [word for word in _WORDS.finditer(name) if meaning_of(word[0])]:
            # In `val/train_id` the group counts, and in `std_dev_train` the plainer word.
            groups = name.split("/")[:-1]
            word = min(words, key=lambda w: (w[0] not in groups, meaning_of(w[0]) == "validation"))
            before, after = name[: word.start()], name[word.end() :]
            if after[:1] in ("", "/") and not before.endswith("/"):
                before = before.rstrip("_-. ")
            else:
                after = after.lstrip("_-. /")
            own = splits.setdefault(word[0].lower(), {})
            column = (before + after).strip("/") or "data"
            own[name if column in own else column] = name
    return splits


def chooses(split: str | None) -> bool:
    return split not in (None, ALL)


def names_in_split(names: Iterable[str], split: str | None, place: str) -> dict[str, str]:
    """The stored name of each column that `split` has."""
    if not chooses(split):
        return {name: name for name in names}
    splits, word = _by_split(names), str(split).lower()
    if not splits:
        raise UsageError(f"{place} shows no splits, so it has no {split!r}. Leave split= out.")
    alike = [word] if word in splits else [s for s in splits if meaning_of(s) == meaning_of(word)]
    if len(alike) != 1:
        raise unknown("split", split, splits, place)
    if splits[alike[0]].keys() <= {"mask", "idx", "index", "indices"}:
        raise UsageError(
            f"{place}: {listing(splits[alike[0]].values())} only says which samples are in the "
            "split. Leave split= out, and choose them with data.filter() or data.subset()."
        )
    return splits[alike[0]]


def split_note(names: Collection[str], equal_lengths: bool) -> str | None:
    """What to tell of arrays that are opened side by side, if they are several splits."""
    splits = _by_split(names)
    columns = [column for own in splits.values() for column in own]
    # Beside `x` and `y` of the same length, `train_mask` and `test_mask` are plain columns.
    if len(set(columns)) == len(columns) or (equal_lengths and len(columns) < len(names)):
        return None
    merge = ', or split="all" to keep them side by side' if equal_lengths else ""
    return (
        f"It holds the splits {listing(splits)}. Pass split= to choose one, such as "
        f'split="{max(splits, key=lambda word: meaning_of(word) == "train")}"{merge}.'
    )

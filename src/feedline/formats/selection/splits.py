"""The splits that file and folder names show, and the choice of one."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from feedline.core.errors import UsageError, listing, warn
from feedline.stores.place import Files

ALL = "all"
"""The value of `split` that merges them knowingly."""
_MEANINGS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
    "holdout": "holdout",
}
SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_MEANINGS)})(?:set)?(?![a-z])", re.I)
"""A split's usual name, as a word of a longer name."""
_HUB_SHARD = re.compile(r"([A-Za-z]\w*)-\d{5}-of-\d{5}\b")


@dataclass(frozen=True)
class Splits:
    """`of` gives the split of a file's relative name, if it has one. `counts` has their files."""

    of: Callable[[str], str | None]
    counts: dict[str, int]

    @classmethod
    def counted(cls, of: Callable[[str], str | None], names: Iterable[str]) -> Splits:
        return cls(of, {split: n for split, n in Counter(map(of, names)).items() if split})

    def folder(self, split: str, names: Iterable[str]) -> str:
        """The folder that is named for the split and holds all of `names`, or ""."""
        folders = list({posixpath.dirname(name) for name in names})
        parts = posixpath.commonpath(folders).split("/")
        own = split.rpartition("/")[2]
        for depth, part in reversed(list(enumerate(parts, 1))):
            if own in (part, _word_in(part)):
                return "/".join(parts[:depth])
        return ""


def named_splits(data: Files) -> Splits:
    """Splits that most of the files are named for. One class called "train" makes none."""
    if not any(map(SPLIT_WORD.search, data.names)):
        return Splits(lambda name: None, {})
    shared = len(posixpath.commonpath(list({posixpath.dirname(name) for name in data.names})))

    def of(name: str) -> str | None:
        *folders, file = name[shared:].split("/")
        hub = _HUB_SHARD.match(file)
        own = hub[1] if hub else _word_in(file)
        return next(filter(None, map(_word_in, folders)), own) or _word_in(name[:shared])

    splits = Splits.counted(of, data.names)
    if 2 * sum(splits.counts.values()) < len(data):
        splits.counts.clear()
    return splits


def choose_split(wanted: str, names: Collection[str], place: str) -> str:
    """The split of that name, or else the only one that means the same, as "val" and "dev" do."""
    if wanted in names:
        return wanted
    alike = [name for name in names if _meaning(name) == (meaning_of(wanted) or "?")]
    alike = [name for name in alike if "/" not in name] or alike
    if len(alike) == 1:
        return alike[0]
    if not names:
        raise UsageError(
            f"{place} shows no splits in its names, so there is no {wanted!r}. Leave out split=, "
            "or make random ones with data.split()."
        )
    raise UsageError(f"{place} has no split {wanted!r}. Choose from: {listing(names, 30)}, {ALL}.")


def meaning_of(word: str) -> str | None:
    """The split that a word means, under one name for all its spellings."""
    return _MEANINGS.get(word.lower())


def splits_named(path: str) -> list[str]:
    """The split that a file's or a folder's own name shows, if any."""
    return list(filter(None, [_word_in(posixpath.basename(path))]))


def warn_of_merged(place: str, names: Iterable[str]) -> None:
    warn(
        f"{place} holds the splits {listing(names)}, and all are delivered together. Choose one "
        f'with split=, or merge them knowingly with split="{ALL}".'
    )


def _word_in(name: str) -> str | None:
    found = SPLIT_WORD.search(name)
    return found[1].lower() if found else None


def _meaning(name: str) -> str | None:
    return meaning_of(_word_in(name.rpartition("/")[2]) or "")

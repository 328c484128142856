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
_FLAG = re.compile(rf"^(is_)?({'|'.join(_MEANINGS)})=")
"""`is_train=false` is no training split."""
_HUB_SHARD = re.compile(r"([A-Za-z]\w*)-\d{5}-of-\d{5}\b")


@dataclass(frozen=True)
class Splits:
    """`of` gives the splits of a file's relative name, mostly one. `counts` has their files."""

    of: Callable[[str], Collection[str]]
    counts: dict[str, int]

    @classmethod
    def counted(cls, of: Callable[[str], Collection[str]], names: Iterable[str]) -> Splits:
        return cls(of, dict(Counter(split for name in names for split in of(name))))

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
    """Splits that most files or folders are named for. One class called "train" makes none."""
    if not any(map(SPLIT_WORD.search, data.names)):
        return Splits(lambda name: (), {})
    folders = list({posixpath.dirname(name) for name in data.names})
    common = posixpath.commonpath(folders)
    shared, above = len(common), _outermost(map(_word_in, common.split("/")))

    def of(name: str) -> list[str]:
        *outer, file = name[shared:].split("/")
        hub = _HUB_SHARD.match(file)
        own = hub[1] if hub else _word_in(file)
        split = _outermost([*map(_word_in, outer), own]) or above
        return [split] if split else []

    splits = Splits.counted(of, data.names)
    if 2 * sum(splits.counts.values()) < len(data):
        # An `unlabeled` folder may outweigh `train` and `test`.
        tops = {folder[shared:].strip("/").partition("/")[0] for folder in folders}
        named = list(filter(None, map(_word_in, tops)))
        if len(set(named)) < 2 or 2 * len(named) < len(tops):
            splits.counts.clear()
    return splits


def _outermost(words: Iterable[str | None]) -> str | None:
    """The first, unless it names several, as `train_val` does, and a later one tells them apart."""
    first, *inner = list(filter(None, words)) or [""]
    return next((word for word in inner if word in first.split("_")), first) or None


def matching(wanted: str, names: Collection[str]) -> list[str]:
    """The split of that name, or else those that mean the same, as "val" and "dev" do."""
    if wanted in names:
        return [wanted]
    alike = [name for name in names if _meaning(name) == (meaning_of(wanted) or "?")]
    return [name for name in alike if "/" not in name] or alike


def choose_split(wanted: str, names: Collection[str], place: str) -> str:
    if len(alike := matching(wanted, names)) == 1:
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


def meaning_of_path(name: str) -> str | None:
    """The split that a relative path is named for, under the name that all its spellings share."""
    return meaning_of(_outermost(map(_word_in, name.split("/"))) or "")


def splits_named(paths: Iterable[str]) -> list[str]:
    """The split that the own name of each of these files or folders shows, if any."""
    words = {_word_in(posixpath.basename(path)) for path in paths}
    return list(filter(None, words)) if len(words) == 1 else []


def warn_of_merged(place: str, names: Iterable[str]) -> None:
    warn(
        f"{place} holds the splits {listing(names)}, and all are delivered together. Choose one "
        f'with split=, or merge them knowingly with split="{ALL}".'
    )


def _word_in(name: str) -> str | None:
    """Several are joined, since `train_val` is neither."""
    words = SPLIT_WORD.findall(_FLAG.sub("", name.lower()))
    return "_".join({_MEANINGS.get(word): word for word in words}.values()) if words else None


def _meaning(name: str) -> str | None:
    return meaning_of(_word_in(name.rpartition("/")[2]) or "")

"""Which members make one sample, where they are not neighbours or their stems have dots."""

from __future__ import annotations

import contextlib
import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from feedline.core.errors import listing, warn
from feedline.core.ragged import Indices, edges, ranges
from feedline.formats.records import Records
from feedline.formats.webdataset import tar
from feedline.stores.file_names import Names
from feedline.stores.place import Files

_MOST_PROBED = 8


def _members(records: Records) -> Iterator[tuple[int, str]]:
    """Each record's file and name. The one that stands for a damaged rest has no name."""
    for number, notes in enumerate(records.notes):
        yield from ((number, name) for name in notes["names"] + [""] * bool(notes["damage"]))


class ByName:
    """Samples of the members whose names agree up to a dot, in the order of their first members.

    Where names repeat, they must agree in the folder too, or else in the tar file, or in both.
    """

    def __init__(self, records: Records, last_dot: bool) -> None:
        parts = [(n, *(tar.split(name, last_dot) or ("", ""))) for n, name in _members(records)]
        self.extensions = Counter(extension for _, _, extension in parts if extension)
        for by_file, by_folder in itertools.product((False, True), repeat=2):
            keys = [
                (file * (by_file or not stem), stem if by_folder else posixpath.basename(stem))
                for file, stem, _ in parts
            ]
            if len({(key, p[2].lower()) for key, p in zip(keys, parts, strict=True)}) == len(keys):
                break
        numbers: dict[object, int] = {}
        owners = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
        self._order = np.argsort(owners, kind="stable")
        self._edges = edges(np.bincount(owners))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def records_of(self, samples: Indices) -> tuple[Indices, Indices]:
        """The samples' records, and how many each has."""
        counts = self._edges[samples + 1] - self._edges[samples]
        return self._order[ranges(self._edges[samples], counts)], counts


def warn_if_parted(records: Records, counts: Mapping[str, int], sound: int, label: str) -> None:
    """Warn if grouping by neighbours seems to have split samples, or cut their names wrongly.

    `counts` says how many of the `sound` samples have each column. If several samples all have
    one of them, they are taken to be whole, and nothing is read.
    """
    if not sound or (sound > 1 and max(counts.values()) >= sound):
        return
    numbers, files = _suspects(records), records.files
    names = Names(files.names[number] for number in numbers)
    with contextlib.closing(Records(Files(files.store, files.base, names), tar.MEMBERS)) as some:
        joined = ByName(some, last_dot=False)
    parted = sum(records.notes[number]["count"] for number in numbers)
    if odd := _parts_of_stems(joined.extensions, len(joined)):
        cause = f"names are cut at their first dot, which gives the columns {listing(odd, 4)}"
    elif len(joined) < parted:
        cause = (
            f"members with the same name do not lie side by side, so {len(joined):,} samples come "
            f"as {parted:,} with parts missing"
        )
    else:
        return
    warn(
        f'{label}: {cause}. Pass group="{"last" if odd else "first"}_dot" to join the members '
        'whose names agree up to there, or group="neighbours".'
    )


def _suspects(records: Records) -> list[int]:
    """A few files: the first with each extension, and those in which no extension is whole."""
    firsts, gaps = dict[str, int](), []
    for number, notes in enumerate(records.notes):
        for extension in notes["members"]:
            firsts.setdefault(extension, number)
        if max(notes["members"].values(), default=0) < notes["count"] - bool(notes["damage"]):
            gaps.append(number)
    return sorted({*sorted(set(firsts.values()))[:_MOST_PROBED], *gaps[:_MOST_PROBED]})


def _parts_of_stems(counts: Mapping[str, int], samples: int) -> list[str]:
    """Extensions such as 1.wav and 2.wav. left.jpg and right.jpg come together in most samples."""
    by_ending = defaultdict(list)
    for name in counts:
        by_ending[name.rpartition(".")[2]].append(name)
    for names in by_ending.values():
        own = [counts[name] for name in names]
        apart = sum(own) <= samples or 2 * max(own) <= samples
        numbered = samples == 1 and any(re.search(r"\d.*\.", name) for name in names)
        if len(names) > 1 and (apart or numbered):
            return names
    return []

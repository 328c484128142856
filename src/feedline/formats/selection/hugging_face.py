"""The files in which Hugging Face's `datasets` says what belongs to a data set and its splits."""

from __future__ import annotations

import functools
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from feedline.core.errors import DataError, listing
from feedline.core.storage_interface import read_sidecar
from feedline.formats.selection.splits import Splits, meaning_of_path
from feedline.stores.file_names import fits_glob
from feedline.stores.place import Files, Place

_DERIVED = re.compile(r"(^|/)cache-[0-9a-f]{16}[^/]*\.arrow$")
_FRONT_MATTER = re.compile(rb"\W*?---\s*?\n(.*?)\n---", re.S)
_MALFORMED = (RecursionError, LookupError, TypeError, AttributeError, ValueError)


def without_stale_shards(place: Place) -> Place:
    """`save_to_disk` leaves earlier shards where they are, and `map` keeps its results there."""
    files = place.files
    if not any(name.endswith(".arrow") for name in files.names):
        return place
    listed = {}
    for state in files.where(lambda name: posixpath.basename(name) == "state.json").names:
        folder = posixpath.dirname(state)
        if shards := _saved_shards(files, state):
            listed[folder] = {posixpath.join(folder, shard) for shard in shards}
    if lost := set().union(*listed.values()).difference(files.names):
        raise DataError(
            f"{place.label} lacks {listing(sorted(lost))}, which state.json lists. "
            "Copy or save the data set again."
        )

    def is_current(name: str) -> bool:
        own = listed.get(posixpath.dirname(name))
        return own is None or name in own or not name.endswith(".arrow")

    if place.folder:
        place = place.keeping(lambda n: not _DERIVED.search(n), "cached by datasets' map")
    return place.keeping(is_current, "not listed in state.json")


def _saved_shards(files: Files, state: str) -> list[str]:
    """Other programs keep a `state.json` too. That of `datasets` has a companion."""
    path = posixpath.join(files.base, state)
    try:
        entries = json.loads(read_sidecar(files.store, path) or "{}").get("_data_files")
        return [str(entry["filename"]) for entry in entries or ()]
    except _MALFORMED as error:
        if posixpath.join(posixpath.dirname(state), "dataset_info.json") in files.names:
            raise _damaged(path, error) from None
        return []


def declared_splits(place: Place, data: Files) -> tuple[str, Splits] | None:
    """A manifest's name and its splits, if it names any of the `data` files."""
    for manifest, read in (("dataset_dict.json", _saved_dict), ("README.md", _dataset_card)):
        if place.folder and manifest in place.files.names and (found := read(place.files)):
            splits = Splits.counted(functools.partial(_matches, found), data.names)
            if splits.counts:
                return manifest, splits
    return None


Matchers = list[tuple[str, Callable[[str], Any]]]


def _matches(matchers: Matchers, name: str) -> list[str]:
    """Configurations often share files, as "all" does with each language."""
    return list(dict.fromkeys(split for split, matches in matchers if matches(name)))


def _saved_dict(files: Files) -> Matchers:
    path = posixpath.join(files.base, "dataset_dict.json")
    try:
        splits = list(map(str, json.loads(read_sidecar(files.store, path) or "{}")["splits"]))
    except _MALFORMED as error:
        if any(name.endswith("/dataset_info.json") for name in files.names):
            raise _damaged(path, error) from None
        return []
    return [(split, re.compile(f"{re.escape(split)}/").match) for split in splits]


def _dataset_card(files: Files) -> Matchers:
    """With several configurations, a split is called "config/split", except in the default one."""
    import yaml

    card = read_sidecar(files.store, posixpath.join(files.base, "README.md"))
    front = _FRONT_MATTER.match(card or b"")
    try:
        configs = yaml.safe_load(front[1])["configs"] if front else []
        matchers: Matchers = []
        for config in sorted(configs, key=lambda config: not _is_default(config)):
            own = "" if len(configs) == 1 or _is_default(config) else f"{config['config_name']}/"
            folder = config.get("data_dir", "")
            for split, pattern in _patterns(config.get("data_files") or []):
                parts = posixpath.normpath(posixpath.join(folder, pattern)).split("/")
                matchers.append((own + split, functools.partial(_fits, parts)))
            if folder and not config.get("data_files"):
                start = f"{posixpath.normpath(folder)}/"
                for split in ("train", "validation", "test"):
                    matchers.append((own + split, functools.partial(_named_for, split, start)))
        return matchers
    except (yaml.YAMLError, *_MALFORMED):
        return []  # Any folder may have a README, and the files' names still show the splits.


def _fits(pattern: list[str], name: str) -> bool:
    return fits_glob(name.split("/"), pattern)


def _named_for(split: str, folder: str, name: str) -> bool:
    return name.startswith(folder) and (meaning_of_path(name[len(folder) :]) or "train") == split


def _is_default(config: dict[str, Any]) -> bool:
    return bool(config.get("default")) or config.get("config_name") == "default"


def _patterns(data_files: Any, split: str = "train") -> Iterator[tuple[str, str]]:
    for entry in data_files if isinstance(data_files, list) else [data_files]:
        if isinstance(entry, str):
            yield split, entry
        else:
            paths = entry["path"] if isinstance(entry["path"], list) else [entry["path"]]
            yield from ((str(entry["split"]), path) for path in paths)


def _damaged(path: str, error: Exception) -> DataError:
    return DataError(
        f"{path} is damaged ({error}). Save the data set again, or name its files with a glob."
    )

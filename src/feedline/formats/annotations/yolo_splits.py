"""The images that a YOLO data set's YAML file names for a split."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Collection, Sequence

from feedline.core.errors import DataError
from feedline.core.storage_interface import Store
from feedline.core.text_decoding import text_of
from feedline.formats.annotations.find import stem
from feedline.formats.annotations.layout import SPLIT, parent_of

Listed = dict[str, str] | None
"""For the stem of each wanted image, the file that lists it. None wants the whole folder."""


def _resolve(store: Store, base: str, path: str) -> str | None:
    """The longest tail of the path that exists, since its start may be another machine's."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for first, part in enumerate(parts):
        if store.kind(found := posixpath.join(base, *parts[first:])):
            return found
        if SPLIT.fullmatch(part):
            break
    return None if parts else base


def listed_images(
    store: Store, file: str, paths: Sequence[str], folders: Collection[str]
) -> dict[str, Listed]:
    """The wanted images by folder. It is empty if none of the YAML `file`'s `paths` fits."""
    locate = functools.cache(functools.partial(_resolve, store))
    located = {path: locate(parent_of(file), path) for path in paths}
    chosen: dict[str, Listed] = {}
    for path, found in located.items():
        if found is None and any(located.values()):
            raise DataError(f"{file} names {path}, which is missing. Correct the path.")
        if found is None:
            continue
        if store.kind(found) == "folder":
            chosen |= {folder: None for folder in folders if f"{folder}/".startswith(f"{found}/")}
            continue
        for line in filter(None, map(str.strip, text_of(store.read(found)).splitlines())):
            inner, name = posixpath.split(line.replace("\\", "/"))
            near = (locate(base, inner) for base in (parent_of(found), parent_of(file)))
            folder = next((each for each in near if each in folders), None)
            if folder is None:
                raise DataError(f"{found} lists {line[:200]}, whose folder is missing. Correct it.")
            if (listed := chosen.setdefault(folder, {})) is not None:
                listed[stem(name)] = found
    return chosen

"""The images that a YOLO data set's YAML file names for a split."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Collection, Sequence

from feedline.core.errors import DataError
from feedline.core.storage_interface import Store
from feedline.core.text_decoding import text_of
from feedline.formats.annotations.find import stem
from feedline.formats.annotations.layout import SPLIT, as_written, images_by_stem, parent_of
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.stores.file_names import natural_sort

Listed = dict[str, str] | None
"""For the stem of each wanted image, the file that lists it. None wants the whole folder."""


def _resolve(store: Store, base: str, path: str) -> str | None:
    """The path as written, or else its longest tail, as its start may be another machine's."""
    if found := as_written(store, base, path):
        return found
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for first, part in enumerate(parts):
        if store.kind(found := posixpath.join(base, *parts[first:])):
            return found
        if SPLIT.fullmatch(part):
            break
    return None if parts else base


def located(store: Store, file: str, paths: Sequence[str]) -> dict[str, str | None]:
    """Where each of the YAML `file`'s paths leads."""
    return {path: _resolve(store, parent_of(file), path) for path in paths}


def _image_folders(store: Store, top: str, known: Collection[str]) -> list[str]:
    if found := [folder for folder in known if f"{folder}/".startswith(f"{top}/")]:
        return found
    paths = (f"{top}/{name}" for name in store.walk(top) if name.lower().endswith(IMAGE_SUFFIXES))
    return list(natural_sort(set(map(parent_of, paths))))


def listed_images(
    store: Store, file: str, paths: Sequence[str], folders: Collection[str]
) -> dict[str, Listed]:
    """The wanted images by folder. It is empty if none of the YAML `file`'s `paths` fits.

    `folders` are the folders of images beside the file.
    """

    @functools.cache
    def folder_of(inner: str, bases: tuple[str, ...]) -> str | None:
        written = [as_written(store, base, inner) for base in bases]
        guessed = [_resolve(store, base, inner) for base in bases]
        held = (f for f in written if f and (f in folders or images_by_stem(store, f)))
        return next(held, None) or next((f for f in guessed if f in folders), None)

    places = located(store, file, paths)
    chosen: dict[str, Listed] = {}
    for path, found in places.items():
        # A guess that ends at another path's folder would silently halve the split.
        shared = list(places.values()).count(found) > 1
        lost = found is None or (shared and not as_written(store, parent_of(file), path))
        if lost and any(places.values()):
            raise DataError(f"{file} names {path}, which is missing. Correct the path.")
        if found is None:
            continue
        if store.kind(found) == "folder":
            if not (inside := _image_folders(store, found, folders)):
                raise DataError(f"{file} names {path}, and {found} holds no images. Correct it.")
            chosen |= dict.fromkeys(inside)
            continue
        for line in filter(None, map(str.strip, text_of(store.read(found)).splitlines())):
            inner, name = posixpath.split(line.replace("\\", "/"))
            if (folder := folder_of(inner, (parent_of(found), parent_of(file)))) is None:
                raise DataError(f"{found} lists {line[:200]}, whose folder is missing. Correct it.")
            if (listed := chosen.setdefault(folder, {})) is not None:
                listed[stem(name)] = found
    return chosen

"""Finding annotation files and the images that they name."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from feedline.core.errors import DataError, StorageError, UsageError, listing, warn
from feedline.core.source import spread
from feedline.core.storage_interface import Store
from feedline.formats.annotations.entries import Entry
from feedline.formats.annotations.find import likely_files, stem
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.formats.selection.splits import ALL
from feedline.stores.file_names import natural_sort
from feedline.stores.place import Place, StoreFor, path_of, url_scheme

SPLIT = re.compile(r"(obj_)?(train|val|valid|validation|test)(\d*|_data)", re.I)
_SPLIT_WORD = re.compile(r"(?<![a-z])((train|test)(val|ing)?|val(id|idation)?)(?![a-z])", re.I)
_FILES_AT_ONCE = 512


def scheme_of(path: str) -> str:
    """The start of a URL, such as "s3://", or "" for a local path."""
    return path[: path.index("://") + 3] if url_scheme(path) else ""


def parent_of(path: str) -> str:
    """The parent folder. A bucket and the root are their own parents."""
    parent = posixpath.dirname(path)
    return parent if len(parent) > len(scheme_of(path)) else path


def as_written(store: Store, base: str, path: str) -> str | None:
    """Where a path in an annotation file leads from `base`, if anything is there.

    A file in an object store leads neither out of its bucket nor to the local disk.
    """
    path = path.replace("\\", "/")
    if scheme_of(path) or (store.remote and path.startswith("/")) or "\0" in path:
        return None
    found = "/" if path.startswith("/") else base
    for part in path.split("/"):
        if part == "..":  # Only the file system knows where that leads from a link.
            found = parent_of(os.path.realpath(found) if os.path.islink(found) else found)
        elif part not in ("", "."):
            found = posixpath.join(found, part)
    # It may be another user's path, on the machine where the data was labelled.
    with contextlib.suppress(StorageError):
        return found if store.kind(found) else None
    return None


def image_folder(
    images: object, store_for: StoreFor, near: Place | None = None
) -> tuple[Store, str]:
    if not isinstance(images, str | os.PathLike):
        raise UsageError(f"images must be the path of a folder, not {images!r}.")
    path = path_of(images)
    same = near is not None and scheme_of(path) == scheme_of(near.roots[0])
    store = near.store if near and same else store_for(images)[0]
    if store.kind(path) != "folder":
        raise UsageError(f"images is {images}, which is no folder. Check the path.")
    return store, path


def has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", text, re.I))


def paths_of_split(split: str | None, paths: Iterable[str], cut: int = 0) -> list[str]:
    """The paths with a folder or file named as the split, or else with the split as a word.

    The first `cut` characters of each path are ignored. `ALL` is all, unless some have that name.
    """
    found = list(paths)
    if split is None:
        return found
    exact = re.compile(rf"(^|/){re.escape(split)}(/|(\.json|\.txt)?$)", re.I)
    named = [p for p in found if exact.search(p[cut:])]
    return named or [p for p in found if has_word(p[cut:], split)] or found * (split == ALL)


def splits_in(paths: Iterable[str], cut: int = 0) -> list[str]:
    """The splits that these paths are named for, after their first `cut` characters."""
    words = (_SPLIT_WORD.findall(path[cut:]) for path in set(paths))
    return sorted({found[-1][0].lower() for found in words if found})


def images_by_stem(store: Store, folder: str) -> dict[str, str]:
    """The paths of the images directly inside, in natural order."""
    if store.kind(folder) != "folder":
        return {}
    names = (name for name, inner in store.children(folder) if not inner and name[0] != ".")
    found: dict[str, str] = {}
    for name in natural_sort(n for n in names if n.lower().endswith(IMAGE_SUFFIXES)):
        if other := found.get(stem(name)):
            raise DataError(
                f"{other} and {name} would share one annotation file. Rename or remove one."
            )
        found[stem(name)] = posixpath.join(folder, name)
    return found


def read_files(store: Store, paths: Sequence[str]) -> Iterator[bytes]:
    for first in range(0, len(paths), _FILES_AT_ONCE):
        yield from store.read_all(paths[first : first + _FILES_AT_ONCE])


class Layout:
    """Locates annotation files and images. `store` and `folder` say where the images are.

    `splits` collects those that were seen on the way, and `details` what `inspect` shows.
    """

    def __init__(self, place: Place, images: object = None, split: object = None) -> None:
        self.place = place
        self.split = None if split is None else str(split)
        self.splits: set[str] = set()
        self.details: dict[str, str] = {}
        self.store, self.folder = place.store, None
        if images is not None:
            self.store, self.folder = image_folder(images, place.store_for, place)

    def report_splits(self) -> None:
        names = listing(sorted(self.splits))
        if self.splits:
            self.details["splits"] = names
        if self.split is None and len(self.splits) > 1:
            warn(
                f"{self.place.label} holds the splits {names}, which are read as one. Choose one "
                f'with split=, or pass split="{ALL}".'
            )

    def annotation_files(self, format: str, suffix: str) -> list[str]:
        """The files that were named, or those of the split in a folder."""
        place = self.place
        if all(place.store.kind(root) == "file" for root in place.roots):
            self.splits.update(splits_in(place.files.names))
            roots = list(place.roots)
            return paths_of_split(self.split, roots, len(place.files.base)) or roots
        names = [name for name in place.files.names if name.lower().endswith(suffix)]
        # A file that looks wrong is still parsed if it is alone, because that names the fault.
        names = list(likely_files(place, names, format)) or names
        if not names:
            raise DataError(f"{place.label} holds no {suffix} file of annotations. Name that file.")
        chosen = paths_of_split(self.split, names) or names
        # COCO's keypoint files repeat a part of its boxes.
        chosen = [name for name in chosen if "keypoints" not in name] or chosen
        self.splits.update(splits_in(chosen if self.split is None else names))
        if len(chosen) > 1 and self.split != ALL:
            raise UsageError(
                f"{place.label} holds several annotation files: {listing(chosen)}. "
                "Open one of them, or choose with split=."
            )
        return [posixpath.join(place.files.base, name) for name in chosen]

    def in_split(self, entries: list[Entry], file: str) -> list[Entry]:
        """All entries of a file that is named for the split, else those in such a folder."""
        name = file[len(self.place.files.base) :]
        folders = {entry.image: posixpath.dirname(entry.image) for entry in entries}
        if not splits_in([name]):
            self.splits.update(splits_in(folders.values()))
        if self.split is None or has_word(name, self.split):
            return entries
        kept = set(self.folders_in_split(folders.values()))
        return [entry for entry in entries if folders[entry.image] in kept]

    def folders_in_split(self, folders: Iterable[str], cut: int = 0) -> list[str]:
        found = list(dict.fromkeys(folders))
        kept = paths_of_split(self.split, found, cut)
        if found and not kept:
            raise UsageError(
                f"{self.place.label}: no annotation file or image folder is named for the split "
                f"{self.split!r}. The images lie in {listing(f[cut:] or '.' for f in found)}."
            )
        return kept

    def resolve_images(self, entries: list[Entry], file: str) -> list[Entry]:
        """The split's entries, with each image's name replaced by its path."""
        entries, details = self.in_split(entries, file), self.details
        if named := [entry for entry in entries if entry.image]:
            folder, shorten = self._find_images([named[n] for n in spread(len(named), 8)], file)
            for entry in named:
                entry.image = posixpath.join(folder, shorten(entry.image))
            for key, value in (("annotations", file), ("images", folder)):
                details[key] = f"{details[key]}, {value}" if key in details else value
        return entries

    def _find_images(self, probes: list[Entry], file: str) -> tuple[str, Callable[[str], str]]:
        """Their folder, and what turns a name as it is written into the name there."""
        guesses = {self.folder: ""} if self.folder else _usual_folders(file)
        if not self.folder and all("/" in entry.image for entry in probes):
            guesses = {parent_of(file): ""} | guesses  # A path as it is written comes first.
        # Labelling tools write paths of the machine that they ran on.
        folders = {posixpath.dirname(entry.image) for entry in probes}

        def shorten(path: str) -> str:
            return posixpath.basename(path) if posixpath.dirname(path) in folders else path

        for rename in (str, shorten) if len(folders) == 1 else (str,):
            names = [rename(entry.image) for entry in probes]
            for folder in guesses:
                if self._holds_any(folder, names):
                    self._require_unambiguous(folder, guesses, names, file)
                    return folder, rename
        tried = listing(folder for folder in guesses if self.store.kind(folder) == "folder")
        raise DataError(
            f"{file}, {probes[0].position}: the image {probes[0].image} is missing, like all "
            f"others that were tried, in {tried}. Name their folder with images=."
        )

    def _holds_any(self, folder: str, names: Iterable[str]) -> bool:
        kinds = (self.store.kind(posixpath.join(folder, name)) for name in names)
        return self.store.kind(folder) == "folder" and "file" in kinds

    def _require_unambiguous(
        self, folder: str, guesses: dict[str, str], names: list[str], file: str
    ) -> None:
        """Raises if another split's folder fits too, as for a file named val_from_train."""
        for other, word in guesses.items():
            rival = guesses[folder] and word != guesses[folder] and SPLIT.fullmatch(word)
            if rival and self._holds_any(other, names):
                raise UsageError(
                    f"{file}: its images may be those in {folder} or in {other}. "
                    "Name their folder with images=."
                )


def _usual_folders(file: str) -> dict[str, str]:
    """Likely image folders, each with the word of the file's name that suggests it, or "".

    Those that are named for the file's split come first, since splits may repeat names.
    """
    here, whole = parent_of(file), stem(file)
    words = [word for word in re.split(r"[_.-]", whole) if word]
    found: dict[str, str] = {}
    for base in (here, parent_of(here)):
        for split in (whole, *words[:0:-1][:3], *words[:1]):
            for inner in (split, f"images/{split}", f"{split}/images", f"WIDER_{split}/images"):
                found.setdefault(posixpath.join(base, inner), split * (split != whole))
        for folder in (base, *(posixpath.join(base, n) for n in ("images", "data", "JPEGImages"))):
            found.setdefault(folder, "")
    return found

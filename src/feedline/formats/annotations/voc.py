"""`voc`: one XML file for each image, as in PASCAL VOC."""

from __future__ import annotations

import contextlib
import functools
import posixpath
import re
from xml.etree import ElementTree

import numpy as np

from feedline.core.errors import DataError, StorageError, UsageError, listing, warn
from feedline.core.text_decoding import text_of
from feedline.formats.annotations import entries as checks
from feedline.formats.annotations.entries import Entry, Parsed
from feedline.formats.annotations.find import stem, swapped
from feedline.formats.annotations.layout import (
    SPLIT,
    Layout,
    as_written,
    images_by_stem,
    parent_of,
    read_files,
    splits_in,
)
from feedline.formats.annotations.source import detection_format
from feedline.stores.file_names import natural_key
from feedline.stores.place import Place

_BOX_COLUMNS = {"box_difficult": np.bool_, "box_truncated": np.bool_}
_ENCODING = re.compile(rb"<\?xml[^>]*encoding=[\"'](?!utf)([\w-]+)", re.I)
_LISTS = ("train", "val", "trainval", "test")
_FOLDERS = [
    (annotations, images)
    for annotations in ("Annotations", "annotations", "labels", "xmls")
    for images in ("JPEGImages", "images", "Images", "Data")
]


def _root(data: bytes) -> ElementTree.Element:
    try:
        # The XML parser knows no encoding with several bytes, such as GBK.
        declared = _ENCODING.match(data)
        text = data.decode(declared[1].decode()) if declared else text_of(data)
        if "<!ENTITY" in text:
            raise ValueError("it defines entities, which can expand without bound")
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"the XML is cut off or damaged ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag[:60]}>, and VOC's files hold <annotation>")
    return root


def _image(
    layout: Layout, file: str, root: ElementTree.Element, images: dict[str, str], folder: str
) -> str:
    """The path of an XML file's image. `images` are those in the usual `folder`."""
    name, path = ((root.findtext(tag) or "").strip() for tag in ("filename", "path"))
    bases = [folder] if layout.folder else [folder, parent_of(file), parent_of(parent_of(file))]

    def written(text: str) -> str | None:
        paths = (as_written(layout.store, base, text) for base in bases if text)
        return next((p for p in paths if p and layout.store.kind(p) == "file"), None)

    if re.search(r"[/\\]", name) and (found := written(name)):
        return found
    # Renaming or copying both files leaves a bare <filename> and <path> stale.
    if found := images.get(stem(file)) or (None if layout.folder else written(path)):
        return found
    name = checks.image_name(name or stem(file))
    return images.get(stem(name)) or f"{folder}/{posixpath.basename(name)}"


def _entry(
    layout: Layout, origin: int, file: str, data: bytes, images: dict[str, str], folder: str
) -> Entry:
    entry = Entry(file, None, images.get(stem(file), ""), columns={"image_id": stem(file)})
    position = None
    try:
        root = _root(data)
        entry.image = _image(layout, file, root, images, folder)
        sides = ((root.findtext(f"size/{side}") or "").strip() for side in ("height", "width"))
        entry.size = checks.stated_size(*sides)
        for number, thing in enumerate(root.findall("object"), 1):
            position = f"object {number}"
            corners = {part.tag: part.text for part in thing.findall("bndbox/*")}
            x, y, w, h = checks.between_corners(corners, origin)
            entry.add(
                (x - origin, y - origin, w, h),
                checks.class_name(thing.findtext("name")),
                box_difficult=checks.flag(thing.findtext("difficult")),
                box_truncated=checks.flag(thing.findtext("truncated")),
            )
    except ValueError as error:
        entry.spoil(error, position)
    return entry


def _split(layout: Layout, files: list[str]) -> list[str]:
    """The files that the split's list in ImageSets names, or else those in its folders."""
    store, base = layout.place.store, layout.place.files.base
    for root in dict.fromkeys(parent_of(parent_of(file)) for file in files):
        listed = f"{root}/ImageSets/Main/{layout.split}.txt"
        if (data := store.read_if_present(listed)) is None:
            continue
        known = {stem(file): file for file in files if parent_of(parent_of(file)) == root}
        ids = list(filter(None, map(str.strip, text_of(data).splitlines())))
        if lost := [name for name in ids if name not in known]:
            raise DataError(f"{listed} lists {listing(lost, 4)}, and no XML file has that name.")
        rest = [file for file in files if parent_of(parent_of(file)) != root]
        return [known[name] for name in ids] + (_split(layout, rest) if rest else [])
    kept = set(layout.folders_in_split(map(parent_of, files), len(base) + 1))
    return [file for file in files if parent_of(file) in kept]


def _splits_seen(place: Place, files: list[str]) -> list[str]:
    """The splits that the folders are named for, and those whose lists name any of the files."""
    found = splits_in(map(parent_of, files), len(place.files.base))
    stems = set(map(stem, files))
    for root in list(dict.fromkeys(parent_of(parent_of(file)) for file in files))[:8]:
        # The user may not have named that folder, and may have no right to read it.
        with contextlib.suppress(StorageError):
            for split in _LISTS if len(files) > 1 else ():
                data = place.store.read_if_present(f"{root}/ImageSets/Main/{split}.txt")
                found += [split] * (not stems.isdisjoint(text_of(data or b"").split()))
    # Beside train or val, trainval is only their sum.
    return [split for split in found if split != "trainval" or not {"train", "val"} & set(found)]


def _find_images(layout: Layout, folder: str) -> tuple[dict[str, str], str]:
    """The images for a folder of XML files, by stem, and their folder."""
    guesses = [folder, *filter(None, (swapped(folder, *pair) for pair in _FOLDERS))]
    if layout.folder:
        guesses = [layout.folder + folder[len(layout.place.files.base) :], layout.folder]
    for guess in guesses:
        if images := images_by_stem(layout.store, guess):
            return images, guess
    return {}, next(filter(layout.store.kind, guesses[1:]), guesses[0])


def _parse(layout: Layout, *, origin: int = 0) -> Parsed:
    if origin not in (0, 1):
        raise UsageError(f"origin must be 0 or 1, not {origin!r}.")
    place = layout.place
    files = [path for path in place.files if path.lower().endswith(".xml")]
    if not files:
        raise DataError(f"{place.label} holds no XML files. Check the path.")
    chosen = files if layout.split is None else _split(layout, files)
    layout.splits.update(_splits_seen(place, files))
    find = functools.cache(functools.partial(_find_images, layout))
    entries = {
        file: _entry(layout, origin, file, data, *find(parent_of(file)))
        for file, data in zip(files, read_files(place.store, files), strict=True)
    }
    sound = {parent_of(file) for file, entry in entries.items() if not entry.fault}
    bare = {folder for folder in sound if not find(folder)[0]}
    for file, entry in entries.items():
        if parent_of(file) in bare and entry.image and layout.store.kind(entry.image):
            bare.remove(parent_of(file))
    if bare:
        raise DataError(
            f"No images were found for the XML files in {min(bare)}. Name their folder with "
            f"images=. {checks.IMAGES_ALONE}"
        )
    owners = {e.image: file for file, e in entries.items() if stem(e.image) == stem(file)}
    for file, entry in entries.items():
        if entry.image in owners and stem(entry.image) != stem(file):
            entry.spoil(
                f"its image {stem(file)}.* is missing, and the one in its <filename> belongs to "
                f"{owners[entry.image]}"
            )
    # Taken from all splits, so that they number them alike.
    names = {name for entry in entries.values() for name in entry.labels}
    classes = {name: name for name in sorted(names, key=natural_key)}
    folders = {name: images for images, name in map(find, map(parent_of, chosen))}
    layout.details["images"] = listing(folders, 4)
    unused = {path for images in folders.values() for path in images.values()}
    unused -= {entry.image for entry in entries.values()}
    if unused and place.folder:
        layout.details["left out"] = f"images without an XML file: {len(unused):,}"
    return Parsed(layout.store, [entries[file] for file in chosen], classes, _BOX_COLUMNS)


def _other_splits(place: Place) -> list[str]:
    """The folders of sibling splits, such as test/ beside the train/ that was opened."""
    base = place.files.base
    # The user did not name the folder above, and may have no right to read it.
    with contextlib.suppress(StorageError):
        for own in (base, parent_of(base)):
            if SPLIT.fullmatch(posixpath.basename(own)):
                names = (n for n, inner in place.store.children(parent_of(own)) if inner)
                paths = (posixpath.join(parent_of(own), n) for n in names if SPLIT.fullmatch(n))
                return sorted(path for path in paths if path != own)
    return []


def _warn_of_other_splits(place: Place) -> None:
    if others := _other_splits(place):
        warn(
            f"{place.label}: the classes are numbered by the names that occur here, which may "
            f"differ in {listing(others)}. Pass classes=, or open {parent_of(others[0])} with "
            "split=."
        )


VOC = detection_format("voc", _parse, _warn_of_other_splits)

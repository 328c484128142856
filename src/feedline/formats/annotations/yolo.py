"""`yolo`: one text file for each image, with a class, a centre and a size on each line."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from feedline.core.errors import DataError, explain, listing, warn
from feedline.core.text_decoding import text_of
from feedline.formats.annotations import entries as checks
from feedline.formats.annotations.entries import Box, Entry, Parsed, shown
from feedline.formats.annotations.find import YOLO_NAMES, stem, swapped
from feedline.formats.annotations.layout import (
    SPLIT,
    Layout,
    images_by_stem,
    parent_of,
    read_files,
    splits_in,
)
from feedline.formats.annotations.source import detection_format
from feedline.formats.annotations.table import MOST_CLASSES
from feedline.formats.annotations.yolo_splits import Listed, listed_images, located
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.formats.selection.splits import ALL
from feedline.stores.place import Place

_YAML = (".yaml", ".yml")
_LISTS = (".names", "classes.txt", "_darknet.labels")
_LARGEST_SHARE = 2
"""A larger value is in pixels, and no box that merely overhangs."""


@dataclass(frozen=True)
class _Names:
    file: str
    classes: dict[int, str]
    keypoints: bool = False
    splits: dict[str, list[str]] = field(default_factory=dict)


def _read_names(place: Place, file: str) -> _Names | None:
    text = text_of(place.store.read(file))
    if not file.endswith(_YAML):
        return _Names(file, dict(enumerate(map(str.strip, text.rstrip().splitlines()))))
    if not YOLO_NAMES.search(text):
        return None
    import yaml

    try:
        # As text, because a class may be called "no" or "007".
        content: Any = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{file} is no valid YAML ({explain(error)}). Repair it.") from None
    names = content.get("names") if isinstance(content, dict) else None
    if names is None:
        return None
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise DataError(f"{file}: names must be a list, or give a name to 0, 1, 2 and so on.")
    root = content["path"] if isinstance(content.get("path"), str) else ""
    splits = {}
    for split in filter(SPLIT.fullmatch, content):
        paths = content[split] if isinstance(content[split], list) else [content[split]]
        splits[split] = [posixpath.join(root, p) for p in paths if p and isinstance(p, str)]
    return _Names(file, dict(enumerate(names)), "kpt_shape" in content, splits)


def _find_names(place: Place, labels: str) -> _Names | None:
    """The class names, from the opened file or the nearest one in or above the labels."""
    if place.roots[0].endswith(_YAML):
        return _read_names(place, place.roots[0])
    folder = labels
    for _ in range(3):
        inside = place.store.children(folder) if place.store.kind(folder) == "folder" else ()
        files = sorted(n for n, inner in inside if not inner and n.endswith(_YAML + _LISTS))
        found = [_read_names(place, posixpath.join(folder, n)) for n in files if n[0] != "."]
        names = [each for each in found if each and each.classes]
        if any(each.classes != names[0].classes for each in names):
            raise DataError(
                f"{listing(each.file for each in names)} name different classes. Open the YAML "
                "file that counts, or move the others away."
            )
        # Further up lie other data sets' files.
        if names or not (folder.startswith(f"{place.files.base}/") or _in_layout(folder)):
            return names[0] if names else None
        folder = parent_of(folder)
    return None


def _in_layout(folder: str) -> bool:
    parts = folder.lower().split("/")
    return "labels" in parts[-2:] or bool(SPLIT.fullmatch(parts[-1]))


def _box(fields: list[str], keypoints: bool) -> Box:
    values = [checks.number(text, "a value") for text in (fields[:4] if keypoints else fields)]
    polygon = len(values) >= 6 and len(values) % 2 == 0
    if not polygon and len(values) not in (4, 5):  # A fifth is a detector's score.
        raise ValueError(f"{len(values)} values follow the class, and a box has 4")
    values = values if polygon else values[:4]
    if (largest := max(map(abs, values))) >= _LARGEST_SHARE:
        raise ValueError(f"{largest:g} is no share of the image's size, which lies from 0 to 1")
    if polygon:
        xs, ys = values[::2], values[1::2]
        return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    x, y, w, h = values
    return x - w / 2, y - h / 2, w, h


def _add_boxes(entry: Entry, data: bytes, names: _Names | None) -> None:
    for number, line in enumerate(text_of(data).splitlines(), 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        try:
            label = checks.number(fields[0], "the class")
            if label % 1 or not 0 <= label < MOST_CLASSES:
                raise ValueError(f"the class is {shown(fields[0])}, and must be 0, 1, 2 or so on")
            if names and label not in names.classes:
                raise ValueError(
                    f"the class {label:g} is unknown: {names.file} names {len(names.classes)}"
                )
            entry.add(_box(fields[1:], bool(names and names.keypoints)), int(label))
        except ValueError as error:
            entry.spoil(error, f"line {number}")


def _labels_for(place: Place, folder: str) -> str:
    labels = swapped(folder, "images", "labels")
    return labels if labels and place.store.kind(labels) else folder


def _folder_pairs(layout: Layout, place: Place) -> dict[str, str]:
    """The folder of labels for each folder of images."""
    base = place.files.base
    if layout.folder:
        texts = (path for path in place.files if path.endswith(".txt"))
        folders = dict.fromkeys(map(parent_of, texts))
        return {layout.folder + folder[len(base) :]: folder for folder in folders}
    images = (path for path in place.files if path.lower().endswith(IMAGE_SUFFIXES))
    pairs = {folder: _labels_for(place, folder) for folder in dict.fromkeys(map(parent_of, images))}
    if not pairs:
        folders = dict.fromkeys(map(parent_of, place.files))
        pairs = {found: f for f in folders if (found := swapped(f, "labels", "images"))}
    # Pictures beside images/ and labels/, such as plots, are no samples.
    apart = any(images != labels for images, labels in pairs.items())
    return {i: found for i, found in pairs.items() if not apart or swapped(i, "images", "labels")}


def _as_yaml_says(
    layout: Layout, place: Place, pairs: dict[str, str]
) -> tuple[_Names | None, dict[str, Listed]]:
    """The YAML file and the images that it names. Without any, the folders' names decide."""
    base, named, store = place.files.base, layout.place.roots[0], place.store
    beside = [f"{base}/{n}" for n in place.files.names if n.endswith(_YAML) and "/" not in n]
    files = [] if layout.folder else [named] if named.endswith(_YAML) else beside
    found = [names for file in files if (names := _read_names(place, file)) and names.splits]
    if not found:
        return None, {}
    places = {
        split: frozenset(filter(None, located(store, found[0].file, paths).values()))
        for split, paths in found[0].splits.items()
    }
    # Small examples name one folder for both train and val, which is then one split.
    layout.splits.update({own: split for split, own in reversed(places.items()) if own}.values())
    told = [(names, paths) for names in found if (paths := names.splits.get(layout.split or ""))]
    if any(paths != told[0][1] for _, paths in told):
        raise DataError(
            f"{listing(names.file for names, _ in told)} differ on the split {layout.split!r}. "
            "Open the YAML file that counts."
        )
    inside = all(f"{path}/".startswith(f"{base}/") for own in places.values() for path in own)
    if layout.split in (None, ALL) and not inside:  # Then the folder does not hold all splits.
        paths = [path for split, own in found[0].splits.items() if places[split] for path in own]
        told = [(found[0], paths)]
    if not told:
        return None, {}
    return told[0][0], listed_images(store, told[0][0].file, told[0][1], pairs)


def _warn_of_unpaired(place: Place, pairs: dict[str, str]) -> None:
    folders = dict.fromkeys(parent_of(path) for path in place.files if path.endswith(".txt"))
    paired, cut = set(pairs.values()), len(place.files.base)
    if left := [f for f in folders if f not in paired and "/labels/" in f[cut:]]:
        warn(
            f"The labels in {listing(left, 4)} are left out, since no folder of images has the "
            "same path with images for labels. Rename the folder, or move it away."
        )


def _parse(layout: Layout) -> Parsed:
    place = layout.place
    if place.roots[0].endswith(_YAML):
        place = Place(place.store, [parent_of(place.roots[0])], place.label)
    elif any(place.store.kind(root) != "folder" for root in place.roots):
        raise DataError(
            f"{place.label} is a file. Open a YOLO data set's folder, or its YAML file."
        )
    pairs, cut = _folder_pairs(layout, place), len(layout.folder or place.files.base) + 1
    yaml, chosen = _as_yaml_says(layout, place, pairs)
    if not chosen:
        if not any(map(layout.store.kind, pairs)):
            raise DataError(
                f"No images were found for {place.label}. Name their folder with images=."
            )
        if layout.split in (None, ALL):
            _warn_of_unpaired(place, pairs)
        chosen = dict.fromkeys(layout.folders_in_split(pairs, cut))
    if len(layout.splits) < 2:
        layout.splits = set(splits_in(pairs, cut)) or layout.splits
    folders = list(chosen)
    names = _find_names(layout.place, pairs[folders[0]]) if folders[0] in pairs else yaml
    pairs |= {folder: _labels_for(place, folder) for folder in folders if folder not in pairs}
    entries = (entry for f in folders for entry in _entries(layout, f, pairs[f], names, chosen[f]))
    layout.details = {"images": listing(folders, 4)} | ({"names": names.file} if names else {})
    return Parsed(layout.store, entries, names.classes if names else None, fractions=True)


def _entries(
    layout: Layout, folder: str, labels: str, names: _Names | None, listed: Listed
) -> Iterator[Entry]:
    store = layout.place.store
    images = images_by_stem(layout.store, folder)
    texts = {
        stem(name): f"{labels}/{name}"
        for name, inner in sorted(store.children(labels))
        if not inner and name.lower().endswith(".txt") and name[0] != "."
    }
    if images and texts.keys().isdisjoint(images):
        usual = labels == folder and swapped(folder, "images", "labels")
        warn(
            f"No image in {folder} has a label file in {usual or labels}, so all count as "
            "negatives. Put the labels there, or one empty file if they are negatives."
        )
    if listed is not None:
        images = {name: path for name, path in images.items() if name in listed}
        texts = {name: path for name, path in texts.items() if name in images}
    read = read_files(store, [texts[name] for name in images if name in texts])
    for name, image in images.items():
        entry = Entry(texts.get(name, image), None, image, columns={"image_id": name})
        if name in texts:
            _add_boxes(entry, next(read), names)
        yield entry
    for name, file in (listed or {}).items():
        if name not in images:
            entry = Entry(file, None)
            entry.spoil(f"its image {folder}/{name}.* is missing")
            yield entry
    strays = [path for name, path in texts.items() if name not in images]
    for path, data in zip(strays, read_files(store, strays), strict=True):
        entry = Entry(path, None)
        _add_boxes(entry, data, None)
        if entry.boxes:  # Otherwise it is a list of classes or of images, or a note.
            entry.spoil(f"its image {folder}/{stem(path)}.* is missing")
            yield entry


YOLO = detection_format("yolo", _parse)

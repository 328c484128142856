"""`tt100k`: one JSON file with each image's path and traffic signs."""

from __future__ import annotations

from typing import Any

from feedline.core.errors import DataError
from feedline.core.storage_interface import Store
from feedline.formats.annotations import entries as checks
from feedline.formats.annotations.entries import Entry, Parsed, shown
from feedline.formats.annotations.layout import Layout
from feedline.formats.annotations.source import detection_format
from feedline.stores.file_names import natural_key


def _entry(file: str, key: str, image: Any) -> Entry:
    position = f"imgs[{shown(key)}]"
    entry = Entry(file, position, columns={"image_id": key})
    try:
        if not isinstance(image, dict) or not isinstance(image.get("objects", []), list):
            raise ValueError(f'{shown(image)} is no object with a "path" and a list of "objects"')
        entry.image = checks.image_name(image.get("path"))
        for number, sign in enumerate(image.get("objects", [])):
            position = f"{entry.position}.objects[{number}]"
            if not isinstance(sign, dict) or not isinstance(sign.get("bbox"), dict):
                raise ValueError(f'{shown(sign)} has no "bbox" with xmin, ymin, xmax and ymax')
            # Both corners are pixels of the sign.
            box = checks.between_corners(sign["bbox"], 1)
            entry.add(box, checks.class_name(sign.get("category")))
    except ValueError as error:
        entry.spoil(error, position)
    return entry


def read_tt100k(store: Store, file: str) -> tuple[dict[str, Entry], list[str]]:
    """The entries by id, and the categories that the file lists."""
    content = checks.read_json(store, file)
    images, types = content.get("imgs"), content.get("types", [])
    if not isinstance(images, dict):
        raise DataError(f'{file}: "imgs" is {shown(images)}, and in TT100K it is an object.')
    if not isinstance(types, list) or not all(isinstance(name, str) for name in types):
        raise DataError(f'{file}: "types" is {shown(types)}, and must be a list of names.')
    return {key: _entry(file, key, image) for key, image in images.items()}, types


def _parse(layout: Layout) -> Parsed:
    entries: list[Entry] = []
    classes: list[str] = []
    for file in layout.annotation_files("tt100k", ".json"):
        by_id, types = read_tt100k(layout.place.store, file)
        # Taken from the whole file, so that all splits number them alike.
        used = {label for entry in by_id.values() for label in entry.labels}
        classes += types or sorted(used, key=natural_key)
        if unknown := used.difference(classes):
            for entry in by_id.values():
                for name in sorted(unknown.intersection(entry.labels)):
                    entry.spoil(f'the category {shown(name)} is not among the file\'s "types"')
        entries += layout.resolve_images(list(by_id.values()), file)
    return Parsed(layout.store, entries, {name: name for name in classes})


TT100K = detection_format("tt100k", _parse)

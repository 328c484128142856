"""`coco`: one JSON file with images, annotations and categories."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

from feedline.core.errors import DataError, FeedlineWarning
from feedline.core.store import Store
from feedline.formats.detection import entries as checks
from feedline.formats.detection.entries import Entry, Parsed, shown
from feedline.formats.detection.layout import Layout
from feedline.formats.detection.source import detection_format

_BOX_COLUMNS = {"box_crowd": np.bool_, "box_id": np.int64, "box_category_id": np.int64}


def _key(value: Any) -> int | str:
    """An id. Writers mix 7, 7.0 and "7" in one file."""
    if type(value) is int and abs(value) < 1 << 63:
        return value
    if not isinstance(value, str | int | float) or isinstance(value, bool):
        raise ValueError(f"{shown(value)} is no id")
    whole = re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?", str(value))
    return int(whole[1]) if whole else str(value)


def _identified(file: str, content: dict[str, Any], part: str) -> dict[int | str, dict[str, Any]]:
    found: dict[int | str, dict[str, Any]] = {}
    for number, item in enumerate(_part(file, content, part)):
        try:
            key = _key(item.get("id"))
        except ValueError as error:
            raise DataError(f'{file}, {part}[{number}]: {error}. Give it an "id".') from None
        if key in found:
            raise DataError(f"{file}, {part}[{number}]: the id {key} comes twice. Renumber it.")
        found[key] = item
    return found


def _part(file: str, content: dict[str, Any], part: str) -> list[dict[str, Any]]:
    # The files for test sets have no annotations.
    items = content.get(part, None if part == "images" or "images" not in content else [])
    if not isinstance(items, list):
        raise DataError(f'{file}: "{part}" is {shown(items)}, and in COCO\'s format it is a list.')
    for number, item in enumerate(items):
        if not isinstance(item, dict):
            raise DataError(f"{file}, {part}[{number}]: {shown(item)} is no object. Remove it.")
    return items


def read_coco(store: Store, file: str) -> tuple[list[Entry], dict[int | str, str]]:
    """The images in the file's order, labelled with category ids, and those ids' names in order."""
    content = checks.read_json(store, file)
    categories = _identified(file, content, "categories")
    ids = sorted(categories, key=lambda key: (isinstance(key, str), key))
    images = _identified(file, content, "images")
    numbered = all(isinstance(key, int) for key in images)
    entries = {}
    for number, (key, image) in enumerate(images.items()):
        entry = entries[key] = Entry(file, f"images[{number}]")
        entry.columns["image_id"] = key if numbered else str(key)
        try:
            # LVIS gives only the address that the image came from.
            name = image.get("file_name") or "/".join(
                str(image.get("coco_url", "")).split("/")[-2:]
            )
            entry.image = checks.image_name(name)
            entry.size = checks.stated_size(image.get("height"), image.get("width"))
        except ValueError as error:
            entry.spoil(error)
    strays = []
    for number, annotation in enumerate(_part(file, content, "annotations")):
        try:
            entry = entries[_key(annotation.get("image_id"))]
        except (KeyError, ValueError):
            strays.append(number)
            continue
        try:
            _add(entry, annotation, categories)
        except ValueError as error:
            entry.spoil(error, f"annotations[{number}]")
    if strays:
        warnings.warn(
            f"{file}, annotations[{strays[0]}]: no image has the id "
            f"{shown(content['annotations'][strays[0]].get('image_id'))}. Such annotations are "
            f"left out, {len(strays):,} in all.",
            FeedlineWarning,
            stacklevel=1,
        )
    return list(entries.values()), {key: _name(categories[key].get("name"), key) for key in ids}


def _name(given: Any, key: int | str) -> str:
    return ("" if given is None else str(given).strip()) or str(key)


def _add(entry: Entry, annotation: dict[str, Any], categories: dict[int | str, Any]) -> None:
    category = annotation.get("category_id")
    if category is None or (category := _key(category)) not in categories:
        raise ValueError(f'the category {shown(category)} is not among the file\'s "categories"')
    own = _key(annotation["id"]) if isinstance(annotation.get("id"), str | int | float) else -1
    entry.add(
        checks.four_numbers(annotation.get("bbox"), '"bbox"'),
        category,
        box_crowd=checks.flag(annotation.get("iscrowd")),
        box_id=own if isinstance(own, int) else -1,
        box_category_id=category if isinstance(category, int) else -1,
    )


def _parse(layout: Layout) -> Parsed:
    entries: list[Entry] = []
    parsed = Parsed(layout.store, entries, None, _BOX_COLUMNS)
    files = layout.annotation_files("coco", ".json")
    for file in files:
        found, classes = read_coco(layout.place.store, file)
        if parsed.classes not in (None, classes):
            raise DataError(f"{file} and {files[0]} have different categories. Open them apart.")
        parsed.classes = classes
        entries += layout.placed(found, file, parsed.details)
    return parsed


COCO = detection_format("coco", _parse)

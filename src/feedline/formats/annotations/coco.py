"""`coco`: one JSON file with images, annotations and categories."""

from __future__ import annotations

import re
from array import array
from typing import Any

import numpy as np

from feedline.core import arguments
from feedline.core.errors import DataError, UsageError, warn
from feedline.core.storage_interface import Store
from feedline.formats.annotations import entries as checks
from feedline.formats.annotations.entries import OUTLINE, Entry, Parsed, shown
from feedline.formats.annotations.layout import Layout
from feedline.formats.annotations.outlines import with_packed_outline
from feedline.formats.annotations.source import detection_format
from feedline.stores.index_cache import Found, Index

_BOX_COLUMNS = {"box_crowd": np.bool_, "box_id": np.int64, "box_category_id": np.int64}
_CROWD, _IGNORE = 1, 2


def _id_of(value: Any) -> int | str:
    """An id. Writers mix 7, 7.0 and "7" in one file."""
    if type(value) is int and abs(value) < 1 << 63:
        return value
    if not isinstance(value, str | int | float) or isinstance(value, bool):
        raise ValueError(f"{shown(value)} is no id")
    whole = re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?", str(value))
    return int(whole[1]) if whole else str(value)


def _by_id(file: str, content: dict[str, Any], part: str) -> dict[int | str, dict[str, Any]]:
    found: dict[int | str, dict[str, Any]] = {}
    for number, item in enumerate(_objects(file, content, part)):
        try:
            key = _id_of(item.get("id"))
        except ValueError as error:
            raise DataError(f'{file}, {part}[{number}]: {error}. Give it an "id".') from None
        if key in found:
            raise DataError(f"{file}, {part}[{number}]: the id {key} comes twice. Renumber it.")
        found[key] = item
    return found


def _objects(file: str, content: dict[str, Any], part: str) -> list[dict[str, Any]]:
    # The files for test sets have no annotations.
    items = content.get(part, None if part == "images" or "images" not in content else [])
    if not isinstance(items, list):
        raise DataError(
            f'{file}: "{part}" is {shown(items)}, and in COCO\'s format it is a list. '
            + checks.IMAGES_ALONE
        )
    for number, item in enumerate(items):
        if not isinstance(item, dict):
            raise DataError(f"{file}, {part}[{number}]: {shown(item)} is no object. Remove it.")
    return items


def _image(image: dict[str, Any]) -> tuple[str, tuple[int, int]]:
    # LVIS gives only the address that the image came from.
    name = image.get("file_name") or "/".join(str(image.get("coco_url", "")).split("/")[-2:])
    return checks.image_name(name), checks.stated_size(image.get("height"), image.get("width"))


def _scan(store: Store, file: str, masks: bool) -> Found:
    """A row for each box: its image's number, label, flags, id, and x y w h as float64.

    With `masks`, where each one's outline starts follows, and then the outlines as int32.
    """
    content = checks.read_json(store, file, *[with_packed_outline] * masks)
    categories = _by_id(file, content, "categories")
    ids = sorted(categories, key=lambda key: (isinstance(key, str), key))
    images = _by_id(file, content, "images")
    labels, owners = ({key: number for number, key in enumerate(keys)} for keys in (ids, images))
    listed, faults, strays = [], {}, []
    for number, (key, image) in enumerate(images.items()):
        try:
            listed.append((key, *_image(image)))
        except ValueError as error:
            listed.append((key, "", (0, 0)))
            faults[number] = str(error), f"images[{number}]"
    facts, boxes = array("q"), array("d")
    starts, outlines, bare = array("q"), array("i"), []
    for number, annotation in enumerate(_objects(file, content, "annotations")):
        try:
            owner = owners[_id_of(annotation.get("image_id"))]
        except (KeyError, ValueError):
            strays.append((number, shown(annotation.get("image_id"))))
            continue
        try:
            box = checks.four_numbers(annotation.get("bbox"), '"bbox"')
            if isinstance(outline := annotation.get("segmentation"), ValueError):
                raise outline
            facts.extend((owner, *_box_facts(annotation, labels)))
            boxes.extend(box)
            if masks:
                starts.append(len(outlines))
                outlines.extend(outline or [0])
                bare += [number] * (not outline)
        except ValueError as error:
            faults.setdefault(owner, (str(error), f"annotations[{number}]"))
    table = np.hstack([np.reshape(facts, (-1, 4)), np.reshape(boxes, (-1, 4)).view(np.int64)])
    names = [(key, _name(categories[key].get("name"), key)) for key in ids]
    notes = {"images": listed, "classes": names, "faults": list(faults.items())}
    notes["strays"] = [len(strays), *strays[:1]]
    order = np.argsort(table[:, 0], kind="stable")
    if not masks:
        return table[order].reshape(-1), notes
    notes |= {"boxes": len(table), "bare": [len(bare), *bare[:1]]}
    outlines.extend([0] * (len(outlines) % 2))
    places = np.array(starts, np.int64)[order] + 2 * (table.size + len(table))
    return np.concatenate([table[order].reshape(-1), places, np.frombuffer(outlines, "<i8")]), notes


def _name(given: Any, key: int | str) -> str:
    return ("" if given is None else str(given).strip()) or str(key)


def _box_facts(annotation: dict[str, Any], labels: dict[int | str, int]) -> tuple[int, int, int]:
    category, own = annotation.get("category_id"), annotation.get("id")
    if category is None or (label := labels.get(_id_of(category))) is None:
        raise ValueError(f'the category {shown(category)} is not among the file\'s "categories"')
    own = _id_of(own) if type(own) in (int, str, float) else -1
    flags = _CROWD * checks.flag(annotation.get("iscrowd"))
    flags += _IGNORE * ("ignore" in annotation and checks.flag(annotation["ignore"]))
    return label, flags, own if isinstance(own, int) else -1


def read_coco(
    store: Store, file: str, ignored: str | None = "keep", outlines: list[Index] | None = None
) -> tuple[list[Entry], dict[int | str, str]]:
    """The images in the file's order, labelled with category ids, and those ids' names in order.

    With `outlines`, the file's are added to them.
    """
    masks = outlines is not None
    # Cached, because the public files take many seconds, and each rank and each round opens them.
    index = Index(store.file(file), "coco 2" + " masks" * masks, lambda: _scan(store, file, masks))
    notes, rows = index.notes, index.notes.get("boxes", len(index.table) // 8)
    table = index.table[: 8 * rows].reshape(-1, 8)
    if outlines is not None:
        starts = index.table[8 * rows : 9 * rows]
        table = np.column_stack([table, np.full(rows, len(outlines)), starts])
        outlines.append(index)
        for number in notes["bare"][1:]:
            warn(
                f'{file}, annotations[{number}]: it has no "segmentation". Such objects are not '
                f"drawn into the masks, {notes['bare'][0]:,} in all. Outline or remove them."
            )
    if ignored == "drop":
        table = table[table[:, 2] < _IGNORE]
    elif ignored is None and (unmarked := np.count_nonzero(table[:, 2] == _IGNORE)):
        warn(
            f'{file}: boxes that are marked "ignore" come as ordinary ones, {unmarked:,} in all. '
            'Pass ignored="drop" to leave them out, or ignored="keep".'
        )
    classes = dict(notes["classes"])
    keys = list(classes)
    numbers = np.array([key if isinstance(key, int) else -1 for key in keys], np.int64)
    boxes = np.ascontiguousarray(table[:, 4:8]).view(np.float64)
    labels = [keys[label] for label in table[:, 1].tolist()]
    crowds = (table[:, 2] & _CROWD).tolist()
    per_box = [crowds, table[:, 3].tolist(), numbers[table[:, 1]].tolist()]
    limits = np.searchsorted(table[:, 0], np.arange(len(notes["images"]) + 1)).tolist()
    numbered = all(isinstance(image[0], int) for image in notes["images"])
    entries = []
    for number, (key, name, size) in enumerate(notes["images"]):
        own = slice(limits[number], limits[number + 1])
        columns = {name: values[own] for name, values in zip(_BOX_COLUMNS, per_box, strict=True)}
        if masks:
            columns[OUTLINE] = table[own, 8:].tolist()
        columns["image_id"] = key if numbered else str(key)
        parts = name, tuple(size), boxes[own], labels[own], columns
        entries.append(Entry(file, f"images[{number}]", *parts))
    for number, fault in notes["faults"]:
        entries[number].spoil(*fault)
    count, *first = notes["strays"]
    for number, key in first:
        warn(
            f"{file}, annotations[{number}]: no image has the id {key}. Such annotations are "
            f"left out, {count:,} in all."
        )
    return entries, classes


def _parse(layout: Layout, *, ignored: str | None = None, masks: bool = False) -> Parsed:
    if ignored is not None:
        arguments.choice("value for ignored", ignored, ("keep", "drop"))
    if not isinstance(masks, bool):
        raise UsageError(f"masks must be True or False, not {masks!r}.")
    entries: list[Entry] = []
    columns = {**_BOX_COLUMNS, OUTLINE: np.int64} if masks else _BOX_COLUMNS
    parsed = Parsed(layout.store, entries, None, columns)
    outlines = parsed.outlines if masks else None
    files = layout.annotation_files("coco", ".json")
    for file in files:
        found, classes = read_coco(layout.place.store, file, ignored, outlines)
        if parsed.classes not in (None, classes):
            raise DataError(f"{file} and {files[0]} have different categories. Open them apart.")
        parsed.classes = classes
        entries += layout.resolve_images(found, file)
    return parsed


COCO = detection_format("coco", _parse)

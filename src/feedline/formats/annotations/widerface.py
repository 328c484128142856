"""`widerface`: a text file with each image's path, its number of faces, and a line for each."""

from __future__ import annotations

import numpy as np

from feedline.core.errors import DataError
from feedline.core.storage_interface import Store
from feedline.core.text_decoding import text_of
from feedline.formats.annotations import entries as checks
from feedline.formats.annotations.entries import Entry, Parsed, shown
from feedline.formats.annotations.layout import Layout
from feedline.formats.annotations.source import detection_format
from feedline.formats.images import IMAGE_SUFFIXES

_INVALID_FIELD = 7
_Line = tuple[int, str]


def _blocks(file: str, text: str) -> list[list[_Line]]:
    """Each image's lines. They are split at the paths, so a wrong count spoils only one image."""
    blocks: list[list[_Line]] = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line.lower().endswith(IMAGE_SUFFIXES):
            blocks.append([(number, line)])
        elif line and not blocks:
            raise DataError(
                f"{file}, line {number}: {shown(line)} is no image's path, which WIDER FACE's "
                "format starts with. Remove the line, or check that this is the right file."
            )
        elif line:
            blocks[-1].append((number, line))
    return blocks


def _entry(file: str, block: list[_Line]) -> Entry:
    (at, path), *rest = block
    entry = Entry(file, f"line {at}")
    try:
        entry.image = entry.columns["image_id"] = checks.image_name(path)
        if not rest:
            raise ValueError("no number of faces follows the path")
        (at, stated), *faces = rest
        count = checks.number(stated, "the number of faces")
        if not count and len(faces) == 1 and not faces[0][1].strip("0. \t"):
            faces = []
        if count != len(faces):
            raise ValueError(f"it counts {count:g} faces, and {len(faces)} follow")
        for at, line in faces:  # noqa: B007
            fields = line.split()
            invalid = len(fields) > _INVALID_FIELD and checks.flag(fields[_INVALID_FIELD])
            entry.add(checks.four_numbers(fields[:4], "the box"), 0, box_invalid=invalid)
    except ValueError as error:
        entry.spoil(error, f"line {at}")
    return entry


def read_widerface(store: Store, file: str) -> list[Entry]:
    return [_entry(file, block) for block in _blocks(file, text_of(store.read(file)))]


def _parse(layout: Layout) -> Parsed:
    entries: list[Entry] = []
    for file in layout.annotation_files("widerface", ".txt"):
        entries += layout.resolve_images(read_widerface(layout.place.store, file), file)
    return Parsed(layout.store, entries, {0: "face"}, {"box_invalid": np.bool_})


WIDERFACE = detection_format("widerface", _parse)

"""What Hugging Face's `datasets` notes about a table's columns in its metadata."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from feedline.core.errors import warn
from feedline.core.source import Meaning, Names

_MEDIA = ("Image", "Audio", "Video", "Pdf", "Nifti")


class Features(NamedTuple):
    """The names of each `ClassLabel` by its path, and the kind of media by column."""

    classes: dict[tuple[str, ...], Names]
    media: dict[str, str]

    def within(self, column: str) -> list[Names]:
        """Those of the column itself, or of the lists and fields in it."""
        paths = {".".join(filter(None, path)) + ".": own for path, own in self.classes.items()}
        return [own for path, own in paths.items() if path.startswith(f"{column}.")]


def features_of(schema: Any) -> Features:
    """`schema` is Arrow's. Metadata that another tool has changed says nothing."""
    try:
        found = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {name: own.get("_type") for name, own in found.items() if isinstance(own, dict)}
        media = {name: kind.lower() for name, kind in kinds.items() if kind in _MEDIA}
        return Features(dict(_class_labels(found, ())), media)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return Features({}, {})


def _class_labels(feature: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Names]]:
    """In a path, "" stands for the items of a list."""
    if isinstance(feature, list):
        yield from _class_labels(feature[0], (*path, ""))
    elif not isinstance(kind := feature.get("_type"), str):
        for name, field in feature.items():
            yield from _class_labels(field, (*path, name))
    elif kind == "ClassLabel":
        yield path, tuple(map(str, feature["names"]))
    elif "feature" in feature:
        yield from _class_labels(feature["feature"], (*path, ""))


def class_meanings(features: Features, columns: Iterable[str]) -> Iterator[Meaning]:
    for name in columns if features.classes else ():
        if found := features.within(name):
            yield Meaning.of_classes(name, found, features.classes.get((name,)))


def class_names(by_file: Mapping[str, Features], columns: Iterable[str]) -> Names | None:
    """Those of the column `label`, or of the only column that has any."""
    (path, first), *others = by_file.items()
    meanings = list(class_meanings(first, columns))
    for other, features in others:
        for own in meanings:
            if features.within(own.column) not in ([], own.said):
                warn(
                    f"{other} and {path} give the numbers in {own.column!r} different class names. "
                    "They come as they are stored. Open the files apart, or leave it out with "
                    "columns=."
                )
                return None
    named = {own.column: own.classes for own in meanings if own.classes is not None}
    return named.get("label") if len(named) != 1 else next(iter(named.values()))

"""What Hugging Face's `datasets` notes about a table's columns in its metadata."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from feedline.core.errors import listing, warn
from feedline.core.source import Meaning

_MEDIA = ("Image", "Audio", "Video", "Pdf", "Nifti")


class Features(NamedTuple):
    """By column: the names of a `ClassLabel`, and the kind of media."""

    classes: dict[str, tuple[str, ...]]
    media: dict[str, str]


def features_of(schema: Any) -> Features:
    """`schema` is Arrow's. Metadata that another tool has changed says nothing."""
    try:
        found = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        kinds = {name: own.get("_type") for name, own in found.items() if isinstance(own, dict)}
        labels = [name for name, kind in kinds.items() if kind == "ClassLabel"]
        return Features(
            {name: tuple(map(str, found[name]["names"])) for name in labels},
            {name: kind.lower() for name, kind in kinds.items() if kind in _MEDIA},
        )
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return Features({}, {})


def class_meanings(features: Features, columns: Iterable[str]) -> list[Meaning]:
    trouble = "the same number means different things. Leave it out with columns=, or renumber it."
    classes = {name: features.classes[name] for name in columns if name in features.classes}
    return [Meaning(n, own, f"the classes {listing(own)}", trouble) for n, own in classes.items()]


def class_names(by_file: Mapping[str, Features], columns: Iterable[str]) -> tuple[str, ...] | None:
    """Those of the column `label`, or of the only column that has any."""
    (path, first), *others = by_file.items()
    named = [name for name in columns if name in first.classes]
    for other, features in others:
        for name in named:
            if features.classes.get(name, first.classes[name]) != first.classes[name]:
                warn(
                    f"{other} and {path} give the numbers in {name!r} different class names. They "
                    "come as they are stored. Open the files apart, or leave it out with columns=."
                )
                return None
    chosen = ["label"] if "label" in named else named
    return first.classes[chosen[0]] if len(chosen) == 1 else None

"""The built-in data sets. Each is a function of its config's keys, and reads files in place."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from feedline.core.errors import DataError
from feedline.core.storage_interface import is_hidden
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.stores.file_names import natural_sort
from feedline.vision.crops import Crop, Resize


@dataclass(frozen=True)
class SuiteData:
    """What a data set returns when a bare source does not say enough.

    `source` and `options` are as for `feedline.open`, and `crop` as for `feedline.bench.run`.
    `synthetic` labels every result as measured on generated data.
    """

    source: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    crop: Crop | str | None = "auto"
    synthetic: bool = False


def integers(
    *, path: Any = None, filename: Any = None, key: Any = None, synthetic_samples: int = 10_000
) -> SuiteData:
    """DSI-Bench's configs give this data set a path, a filename and a key, which mean nothing."""
    return SuiteData({"test": np.arange(synthetic_samples, dtype=np.int64)}, synthetic=True)


def hdf5_rows(*, path: Path, filename: str, key: list[str]) -> SuiteData:
    """OADAT and ICON: sample i is row i of each array in `key`."""
    return SuiteData(str(path / filename), {"format": "hdf5", "columns": key})


def imagenet(*, path: Path, amount: int = 0) -> SuiteData:
    """The first `amount` images that lie directly in `path`, or all of them for 0."""
    with os.scandir(path) as found:
        is_file = {entry.name: entry.is_file() for entry in found if not is_hidden(entry.name)}
    images = [n for n in natural_sort(is_file) if is_file[n] and n.lower().endswith(IMAGE_SUFFIXES)]
    if not images:
        raise DataError(
            f"No image lies directly in {path}. Name a flat folder, such as the validation set's."
        )
    if amount > len(images):
        raise DataError(
            f"{path} holds {len(images):,} images, and amount is {amount:,}. "
            "Lower it, or set it to 0 for all."
        )
    chosen = images[: amount or None]
    others = is_file.keys() - set(chosen)
    source = [str(path / pattern) for pattern in _patterns(chosen, others)] if others else str(path)
    return SuiteData(source, {"format": "images", "columns": ["image"]}, Resize((224, 224)))


def _patterns(chosen: list[str], others: set[str]) -> list[str]:
    """A few globs that match just the chosen names. Thousands of names would swamp the advice."""
    taken = {name[:length] for name in others for length in range(1, len(name) + 1)}
    groups: dict[str, list[str]] = {}
    for name in chosen:
        prefixes = (name[:length] for length in range(1, len(name) + 1))
        groups.setdefault(next((p for p in prefixes if p not in taken), name), []).append(name)
    return [
        glob.escape(prefix) + "*" if len(names) > 1 else names[0]
        for prefix, names in groups.items()
    ]


def shapenet(*, path: Path, key: list[str] | None = None) -> SuiteData:
    """The meshes of the categories in `key`, or of all."""
    return SuiteData(str(path), {"format": "obj"} | ({"categories": key} if key else {}))

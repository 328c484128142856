"""A data set in DSI-Bench's form as the benchmark's data, with its converters as formats."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from feedline.api.dataset import Dataset
from feedline.api.source_spec import SourceSpec
from feedline.bench.dsi_adapters.dataset_source import DatasetFile, FileSource, Reading
from feedline.bench.dsi_adapters.import_user_file import find_file, frameworks_of
from feedline.core.errors import UsageError, unknown
from feedline.formats.registry import format_names
from feedline.sources.view import View
from feedline.stores.place import local_path

OWN = "own_"
"""Goes before a converter's name where a format of Feedline's has that name too."""


def own_formats(origin: DatasetFile) -> dict[str, str]:
    """For each converter, by its name among the formats, its name in the file."""
    taken = {"raw", *format_names()}
    names = list(origin.converters())
    if odd := [name for name in names if not isinstance(name, str) or not name]:
        raise UsageError(f"{origin.file}: a converter is called {odd[0]!r}. Name it with text.")
    return {OWN * (name in taken) + name: name for name in names}


@dataclass(frozen=True)
class FileSpec(SourceSpec):
    """`source` is a `DatasetFile`. With a `reading`, it opens as that conversion."""

    reading: Reading | None = None

    def open(self) -> Dataset:
        for name in self.options.keys() - {"ragged"}:
            raise unknown("option", name, ["ragged"], self.label)
        source = FileSource(self.source, self.reading, self.options.get("ragged", ()))
        return Dataset(View(source), "python", self.source.roots)

    @property
    def label(self) -> str:
        return str(self.source.file)

    def converted(self, format: str, folder: Path | str, **how: str) -> FileSpec:
        return replace(self, reading=Reading(own_formats(self.source)[format], Path(folder), **how))

    def code(self, format: str, target: str | None) -> tuple[list[str], dict[str, str]]:
        """The arguments and keywords with which `dsi_data` opens the data for a cell."""
        keywords = dict(self.options)
        if converter := own_formats(self.source).get(format):
            keywords |= {"converter": converter, "output_path": target}
        arguments = [repr(self.label), repr(dict(self.source.keys))]
        return arguments, {name: repr(value) for name, value in keywords.items()}


def is_own(spec: SourceSpec, format: str) -> bool:
    """Whether this format is one of the data set's own converters."""
    return isinstance(spec, FileSpec) and format in own_formats(spec.source)


def imports_for(spec: SourceSpec) -> tuple[str, ...]:
    return frameworks_of(spec.source.file) if isinstance(spec, FileSpec) else ()


def dsi_data(
    dataset_type: str | os.PathLike[str],
    keys: Mapping[str, Any],
    *,
    converter: str | None = None,
    output_path: str | os.PathLike[str] | None = None,
    ragged: Sequence[str] = (),
) -> Dataset:
    """Open a data set in DSI-Bench's form. This runs the file or module `dataset_type`.

    `keys` go to its `DataSource`. With `converter`, the samples come from that conversion, which
    is made in `output_path` unless it is there. `ragged` names columns whose shapes vary.
    """
    if (file := find_file(os.fspath(dataset_type))) is None:
        raise UsageError(f"There is no module {dataset_type!r}. Give the path of its .py file.")
    if (converter is None) != (output_path is None):
        raise UsageError("converter and output_path go together. Give both, or neither.")
    reading = None
    if converter is not None and output_path is not None:
        reading = Reading(converter, Path(local_path(output_path)))
    return FileSpec(DatasetFile(file, keys), {"ragged": ragged}, reading=reading).open()

"""`feedline.json`: what the format itself cannot hold."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from feedline.core.arguments import integer
from feedline.core.errors import DataError, explain
from feedline.core.schema import Column
from feedline.core.store import Store
from feedline.formats.stored.layout import Layout

NAME = "feedline.json"
VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """`entries` counts the files and folders beside it, so that `overwrite` sees foreign ones."""

    format: str
    samples: int
    sample_bytes: int
    layouts: Mapping[str, Layout]
    classes: Sequence[str] | None
    entries: int

    def to_json(self) -> str:
        columns = {n: v.column.to_json() | {"stored": v.to_json()} for n, v in self.layouts.items()}
        fields = {
            "version": VERSION,
            "format": self.format,
            "samples": self.samples,
            "sample_bytes": self.sample_bytes,
            "entries": self.entries,
            "columns": columns,
            "classes": self.classes,
        }
        return json.dumps(fields, indent=2) + "\n"


def read_manifest(store: Store, folder: str) -> Manifest | None:
    path = posixpath.join(folder, NAME)
    text = store.read_if_present(path)
    if text is None:
        return None
    try:
        fields = json.loads(text)
        if fields["version"] != VERSION:
            raise DataError(
                f"{path} has version {fields['version']!r}, and this Feedline reads {VERSION}. "
                "Upgrade Feedline."
            )
        return Manifest(
            format=str(fields["format"]),
            samples=integer("samples", fields["samples"]),
            sample_bytes=integer("sample_bytes", fields["sample_bytes"], 1),
            layouts={
                name: Layout.from_json(name, Column.from_json(entry), entry["stored"])
                for name, entry in fields["columns"].items()
            },
            classes=fields["classes"] and [str(name) for name in fields["classes"]],
            entries=integer("entries", fields["entries"]),
        )
    except (ValueError, TypeError, KeyError, AttributeError, SyntaxError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({explain(error)}). Convert the data again.") from None

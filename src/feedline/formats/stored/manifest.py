"""`feedline.json`: what the format itself cannot hold."""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from feedline.core.arguments import integer
from feedline.core.errors import DataError, explain
from feedline.core.schema import Column
from feedline.core.store import Store
from feedline.formats.stored.layout import Layout

NAME = "feedline.json"
VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """`entries` counts the files and folders beside it. `contents` is their `contents_digest`."""

    format: str
    samples: int
    sample_bytes: int
    layouts: Mapping[str, Layout]
    classes: Sequence[str] | None
    entries: int
    contents: str

    def to_json(self) -> str:
        columns = {n: v.column.to_json() | {"stored": v.to_json()} for n, v in self.layouts.items()}
        fields = {
            "version": VERSION,
            "format": self.format,
            "samples": self.samples,
            "sample_bytes": self.sample_bytes,
            "entries": self.entries,
            "contents": self.contents,
            "columns": columns,
            "classes": self.classes,
        }
        return json.dumps(fields, indent=2) + "\n"


class UnfinishedError(DataError):
    """A conversion into an object store has begun and not ended.

    `plan` is its key, and `names` are the files of earlier conversions that it removes.
    """

    names: Sequence[str] = ()
    plan: str = ""


def unfinished_json(names: Sequence[str], plan: str) -> str:
    return json.dumps({"version": VERSION, "unfinished": list(names), "plan": plan})


def file_sizes(folder: Path) -> Iterator[tuple[str, int]]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            yield path.relative_to(folder).as_posix(), path.lstat().st_size


def contents_digest(sizes: Iterable[tuple[str, int]]) -> str:
    """Of every file's name and size, so that `overwrite` notices what others added or changed."""
    total = 0
    for name, size in sizes:
        if posixpath.basename(name) not in (NAME, ".DS_Store"):
            entry = b"%b %d" % (os.fsencode(name), size)
            total += int.from_bytes(hashlib.sha256(entry).digest()[:16])  # In any order.
    return f"{total % 2**128:032x}"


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
        if "unfinished" in fields:
            left = UnfinishedError(f"{folder} is an unfinished conversion. Convert the data again.")
            left.names = [str(name) for name in fields["unfinished"]]
            left.plan = str(fields.get("plan", ""))
            raise left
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
            contents=str(fields["contents"]),
        )
    except (ValueError, TypeError, KeyError, AttributeError, SyntaxError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({explain(error)}). Convert the data again.") from None

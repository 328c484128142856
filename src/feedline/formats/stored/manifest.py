"""`feedline.json`: what the format itself cannot hold."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.core.arguments import integer
from feedline.core.errors import DataError, UsageError, explain
from feedline.core.schema import MEDIA, Column
from feedline.core.storage_interface import Store, read_sidecar
from feedline.formats.registry import get_format, names_code
from feedline.formats.stored.layout import Layout, stored_schema

NAME = "feedline.json"
VERSIONS = (1, 2)
"""The second adds masks, sound, video and modes of images, and is written only for these."""
_MOST_UNACCOUNTED_BYTES = 64 << 20
"""`sample_bytes` is an estimate, so a small column may exceed it."""
_MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError),
    *(SyntaxError, OverflowError, RecursionError),
)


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
        newer = any(
            v.column.kind in MEDIA[1:] or v.column.mode_given or v.column.fill
            for v in self.layouts.values()
        )
        fields = {
            "version": VERSIONS[newer],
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
    return json.dumps({"version": 1, "unfinished": list(names), "plan": plan})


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


def _column(entry: Mapping[str, Any]) -> Column:
    """Formats of records take a column on trust, so it must be one that can exist."""
    column = Column.from_json(entry)
    sizes = [integer("a size", size) for size in entry["shape"] if size is not None]
    if column.kind in ("text", "bytes", "nested"):
        sound = column.dtype == object and not column.shape
    else:
        varies = None in column.shape
        sound = column.dtype.kind in "biufcmMV" and column.dtype.itemsize > 0
        sound &= varies != (column.kind == "array") or column.kind in (*MEDIA, "sparse")
    if not sound or column.dtype.shape or (column.encoded and column.kind not in MEDIA):
        raise ValueError(f"no column is {column}")
    if column.kind == "mask" and (len(column.shape) != 2 or column.dtype.kind not in "biu"):
        raise ValueError(f"no mask is {column}")
    if math.prod(size or 1 for size in sizes) >> 63:
        raise ValueError(f"no array has the shape {column.shape}")
    return column


def _consistent(manifest: Manifest) -> Manifest:
    if not manifest.layouts:
        raise ValueError("it lists no columns")
    if names_code(manifest.format):  # A data file never chooses code to import.
        raise ValueError(f"{manifest.format!r} is no name of a format")
    for column in (layout.column for layout in manifest.layouts.values()):
        if column.nbytes > max(manifest.sample_bytes, _MOST_UNACCOUNTED_BYTES):
            raise ValueError(f"{column} exceeds a sample of {manifest.sample_bytes:,} bytes")
    with contextlib.suppress(UsageError):  # Only opening needs the plug-in, and says so itself.
        holds = get_format(manifest.format).holds
        for column in stored_schema(manifest.layouts).values():
            if not holds(column):
                raise ValueError(f"{manifest.format} cannot hold {column}")
    return manifest


def read_manifest(store: Store, folder: str) -> Manifest | None:
    path = posixpath.join(folder, NAME)
    text = read_sidecar(store, path)
    if text is None:
        return None
    try:
        fields = json.loads(text)
        if fields["version"] not in VERSIONS:
            raise DataError(
                f"{path} has version {fields['version']!r}, and this Feedline reads up to "
                f"{VERSIONS[-1]}. Upgrade Feedline."
            )
        if "unfinished" in fields:
            left = UnfinishedError(f"{folder} is an unfinished conversion. Convert the data again.")
            left.names = [str(name) for name in fields["unfinished"]]
            left.plan = str(fields.get("plan", ""))
            raise left
        manifest = Manifest(
            format=str(fields["format"]),
            samples=integer("samples", fields["samples"]),
            sample_bytes=integer("sample_bytes", fields["sample_bytes"], 1),
            layouts={
                name: Layout.from_json(name, _column(entry), entry["stored"])
                for name, entry in fields["columns"].items()
            },
            classes=None if fields["classes"] is None else list(map(str, fields["classes"])),
            entries=integer("entries", fields["entries"]),
            contents=str(fields["contents"]),
        )
        return _consistent(manifest)
    except _MALFORMED as error:
        raise DataError(f"{path} is damaged ({explain(error)}). Convert the data again.") from None

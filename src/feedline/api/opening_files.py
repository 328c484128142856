"""From a place to a source: which of its files belong, their format, and what lies beside them."""

from __future__ import annotations

import inspect
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from feedline.core import arguments
from feedline.core.errors import DataError, warn
from feedline.core.source import Source
from feedline.formats import hive
from feedline.formats.annotations.find import warn_of_unread_annotations
from feedline.formats.base import Format, Request
from feedline.formats.media import image_metadata
from feedline.formats.recognise import claimed, detect
from feedline.formats.registry import get_format
from feedline.formats.selection.listing import Listing, listed
from feedline.formats.selection.splits import (
    ALL,
    choose_split,
    matching,
    splits_named,
    warn_of_merged,
)
from feedline.formats.selection.stale_files import warn_of_broken_shards, warn_of_table_log
from feedline.formats.stored.manifest import Manifest
from feedline.formats.stored.opening import (
    converted_parts,
    find_manifest,
    open_converted,
    refuse_unfinished,
    refuse_unfinished_parts,
)
from feedline.sources.concat import Joined
from feedline.stores.place import Place

GENERAL = (
    *("format", "columns", "split", "storage_options", "cache_dir", "cache_size", "decode"),
    *("fill", "categories", "rename", "media", "media_root", "mode", "partitions"),
    *("colors", "mask_fill"),
)
"""The options of `open` that are no format's own."""
_SPLITS_WITHIN = ("hdf5", "zarr", "npy_single")
"""These are given a split that the files' names do not show."""
_BY_CLASS = ("images", "audio", "video")
_BY_FOLDER = (*_BY_CLASS, "npy", "npy_single", "zarr", "tfrecord_multi")
"""In these a folder is a class or a column, so each split's folder is opened by itself."""
_PARTITIONED = (
    "csv",
    "jsonl",
    "text",
    "tokens",
    "tfrecord_single",
    "recordio",
    "webdataset",
    "hdf5",
)
"""These get columns from folders such as `year=2024` on request. Parquet and Arrow always do."""
Opened = tuple[str, Source]


@dataclass(frozen=True)
class Opener:
    """`given` has the format's options, and `general` those of the others that the user gave."""

    format: str | None
    given: Mapping[str, Any]
    general: Mapping[str, Any] = field(default_factory=dict)

    def taken_by(self, format: Format) -> dict[str, Any]:
        """General options to which a format gives its own meaning, as OBJ does to `categories`."""
        own = inspect.signature(format.open).parameters
        return {name: value for name, value in self.general.items() if name in own}

    def open(self, request: Request) -> Opened:
        """The format's name, and the source."""
        place, split = request.place, self.general.get("split")
        refuse_unfinished(place)
        if parts := converted_parts(place):
            return _joined({p.label: self.open(replace(request, place=p)) for p in parts})
        if place.folder and place.store.kind(posixpath.join(place.folder, "_delta_log")):
            raise DataError(
                f"{place.label} is a Delta table, whose log says which files count. "
                "Pass those files."
            )
        name, manifest = self._known(place)
        if name and (manifest or _chooses_its_files(name, place)):
            return self._open_as(name, request, manifest)
        found = listed(place, name)
        splits, request = found.splits.counts, replace(request, place=found.place)
        if split not in (None, ALL) and (len(splits) > 1 or matching(split, splits)):
            return self._open_split(request, found, split)
        if split == ALL and len(splits) > 1 and self._has_a_folder_for_each(found):
            return _joined({each: self._open_split(request, found, each) for each in splits})
        opened = self._open_as(name or detect(found.place), request)
        warn_of_broken_shards(found.place, found.data)
        if "classes" in self.given:
            return opened
        if split is None and len(splits) > 1:
            warn_of_merged(place.label, splits)
        elif name is None and opened[0] == "images" and opened[1].classes:
            warn_of_unread_annotations(found.place)
        return opened

    def _known(self, place: Place) -> tuple[str | None, Manifest | None]:
        """The format, if the user, a manifest of ours or the folder's structure says it."""
        manifest = find_manifest(place)
        named = get_format(self.format).name if self.format else None
        if manifest and named in (None, manifest.format):
            return self.format or manifest.format, manifest
        # Flat tokens may start like any format, and often have a pickled vocabulary beside them.
        flat = "dtype" in self.given and any(name.endswith(".bin") for name in place.files.names)
        return self.format or ("tokens" if flat else claimed(place)), None

    def _has_a_folder_for_each(self, found: Listing) -> bool:
        first = found.of_split(next(iter(found.splits.counts)))
        if first.files.base == found.place.files.base:
            return False
        name, manifest = self._known(first)
        return bool(manifest) or (name or detect(first)) in _BY_FOLDER

    def _open_split(self, request: Request, found: Listing, wanted: str) -> Opened:
        split = choose_split(wanted, found.splits.counts, found.place.label)
        place = found.of_split(split)
        place.notes.leave_out("in no split", found.in_no_split())
        name, manifest = self._known(place)
        name = name or detect(place)
        above = posixpath.dirname(place.files.base[len(found.place.files.base) :])
        if "=" in above and not manifest and name in (*_PARTITIONED, "parquet", "arrow"):
            place = found.files_of(split)  # The folders above the split's own are columns.
        classes = found.classes(split) if name in _BY_CLASS else None
        if name == "images" and not image_metadata.tables_in(place):
            self._warn_of_shared_metadata(found)
        request = replace(request, place=place, classes=classes)
        warn_of_broken_shards(place, place.files)
        whole = replace(self, general={**self.general, "split": ALL})
        return whole._open_as(name, request, manifest)

    def _warn_of_shared_metadata(self, found: Listing) -> None:
        tables = [] if self.general.get("media") is False else image_metadata.tables_in(found.place)
        cut = len(posixpath.join(found.place.files.base, ""))
        if shared := [path for path in tables if not found.splits.of(path[cut:])]:
            warn(
                f"{shared[0]} describes images of all splits, and is not read. Open it with "
                'media={"file_name": "image"}, or pass media=False for the images alone.'
            )

    def _open_as(self, name: str, request: Request, manifest: Manifest | None = None) -> Opened:
        place, format = request.place, get_format(name)
        own, split = self.taken_by(format), self.general.get("split")
        if split not in (None, ALL) and (name in _SPLITS_WITHIN or "split" not in own):
            named = splits_named(place.roots)
            if split in named or "split" not in own:
                choose_split(split, named, place.label)
                own = {key: value for key, value in own.items() if key != "split"}
        if name == "images" and (tables := self._metadata_to_join(request)):
            plain = Opener(None, self.given, {"split": ALL})
            return name, image_metadata.joined(request, tables, lambda own: plain.open(own)[1])
        arguments.check_options(format.open, self.given, f"{place.label} ({name})", GENERAL)
        options = {**self.given, **own}
        if manifest:
            return name, open_converted(request, manifest, format, options)
        refuse_unfinished_parts(place, name)
        if name == "parquet":
            warn_of_table_log(place)
        if name in _PARTITIONED:
            return name, hive.open_partitioned(request, lambda own: format.open(own, **options))
        return name, format.open(request, **options)

    def _metadata_to_join(self, request: Request) -> Sequence[str]:
        """Only if it is asked for, since the same call has always given the images alone."""
        media, wanted = self.general.get("media"), {*(request.columns or ()), *request.beside}
        tables = [] if media is False else image_metadata.tables_in(request.place)
        if media is True or "split" in self.general or wanted - {"image", "label"}:
            return tables
        if tables and not (self.format or wanted):
            warn(
                f"{tables[0]} describes these images, and is not read. Pass media=True for its "
                "columns and its choice of images, or media=False for the images alone."
            )
        return []


def _chooses_its_files(name: str, place: Place) -> bool:
    if name == "zarr" and place.folder and claimed(place):
        return True  # Listing a store's chunks would take long.
    takes_split = "split" in inspect.signature(get_format(name).open).parameters
    return takes_split and name not in _SPLITS_WITHIN


def _joined(parts: Mapping[str, Opened]) -> Opened:
    names, sources = zip(*parts.values(), strict=True)
    return names[0], Joined(sources, list(parts))

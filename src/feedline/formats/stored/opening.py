"""Opening what `feedline.write` wrote, as its manifest describes it."""

from __future__ import annotations

import contextlib
import pickle
import posixpath
from collections.abc import Mapping
from typing import Any

from feedline.core.errors import DataError, UsageError
from feedline.core.schema import Schema, choose
from feedline.core.source import Source, spread
from feedline.formats.base import Format, Request
from feedline.formats.built_in import FORMATS
from feedline.formats.stored import manifest as manifests
from feedline.formats.stored.layout import Restored, stored_schema
from feedline.sources.mapped import mapped
from feedline.stores.place import Place
from feedline.stores.ranged import each
from feedline.stores.staging import UNFINISHED


def open_converted(
    request: Request, manifest: manifests.Manifest, chosen: Format, given: Mapping[str, Any]
) -> Source:
    place, wanted = request.place, request.columns
    layouts = {
        name: manifest.layouts[name] for name in choose(manifest.layouts, wanted, place.label)
    }
    stored, written = stored_schema(layouts), stored_schema(manifest.layouts)

    def opened(schema: Schema) -> Source:
        return chosen.open(Request(place, list(schema), schema, manifest.sample_bytes), **given)

    try:
        inner = opened(stored)
        # A plug-in without a header takes the schema for its files' layout, and needs all of it.
        unsure = chosen.name not in FORMATS and list(stored) != list(written)
        if unsure and not _agree(inner, every := opened(written)):
            inner, stored = every, written
    except UsageError as error:
        if given:
            raise
        raise DataError(
            f"{place.label} lacks a part of what {manifests.NAME} lists. {error}"
        ) from None
    whole = place.folder is not None or len(place.roots) == manifest.entries
    if (whole and len(inner) != manifest.samples) or dict(inner.schema) != stored:
        says = f"{manifest.samples:,}" if len(inner) != manifest.samples else "other types"
        raise DataError(
            f"{place.label} holds {len(inner):,} samples, and {manifests.NAME} says {says}. "
            "Files were lost or changed: convert the data again."
        )
    restored = mapped(inner, Restored(layouts))
    restored.classes = None if manifest.classes is None else tuple(manifest.classes)
    return restored


def _agree(some: Source, every: Source) -> bool:
    """Whether a source of some columns has the same samples, as far as a few of them show."""
    with contextlib.suppress(DataError):
        pairs = ((some.read_plain(n), every.read_plain(n)) for n in spread(len(every), 8))
        return len(some) == len(every) and all(
            pickle.dumps(own[name]) == pickle.dumps(other[name])
            for own, other in pairs
            for name in some.schema
        )
    return False


def refuse_unfinished(place: Place) -> None:
    if any(part.endswith(UNFINISHED) for part in place.roots[0].split("/")):
        raise DataError(
            f"{place.label} is what an unfinished conversion left. Remove it, and convert again."
        )


def refuse_unfinished_parts(place: Place, format: str) -> None:
    """In an object store, a partition that is being written is not hidden."""
    store: Any = place.store
    if store.remote and format != "zarr" and len(place.files):
        found = store.seen(place.files.base, manifests.NAME)
        mine = [p for p in found if any(p.startswith(f"{root}/") for root in place.roots)]
        each(lambda path: manifests.read_manifest(store, posixpath.dirname(path)), mine, True)


def find_manifest(place: Place) -> manifests.Manifest | None:
    """The folder's manifest, or that of the folder whose files were named."""
    if place.folder is not None:
        return manifests.read_manifest(place.store, place.folder)
    parent = posixpath.dirname(place.roots[0])
    manifest = manifests.read_manifest(place.store, parent)
    if manifest is None or any(posixpath.dirname(root) != parent for root in place.roots):
        return None
    # Some files of a format that keeps columns apart are only those columns, as they are stored.
    by_column = manifest.format in ("npy", "npy_single", "zarr", "tfrecord_multi")
    return None if by_column and len(place.roots) != manifest.entries else manifest


def converted_parts(place: Place) -> list[Place]:
    """One place for each root, if several converted data sets are opened as one."""
    parts = (Place(place.store, [root], root) for root in place.roots)
    if len(place.roots) == 1 or find_manifest(place) or find_manifest(next(parts)) is None:
        return []
    return [Place(place.store, [root], root) for root in place.roots]

"""`zarr`: Zarr v2 and v3, sharded or zipped."""

import itertools
import posixpath
from collections.abc import Set

from feedline.formats.signature import Content, Signature
from feedline.stores.place import Place

_MARKERS = ("zarr.json", ".zgroup", ".zarray")


def is_zarr(place: Place, folder: str) -> bool:
    return any(place.store.kind(posixpath.join(folder, marker)) for marker in _MARKERS)


def _claim(place: Place) -> str | None:
    first = place.roots[0]
    return "zarr" if place.store.kind(first) == "folder" and is_zarr(place, first) else None


def _is_zipped_store(content: Content) -> bool:
    return content.is_zip and (
        content.file.path.endswith(".zarr.zip")
        or any(marker.encode() in content.tail for marker in _MARKERS)
    )


def _holds_stores(place: Place, found: Set[str]) -> bool:
    if found:
        return False
    tops = dict.fromkeys(name.partition("/")[0] for name in place.files.names)
    folders = (posixpath.join(place.files.base, top) for top in itertools.islice(tops, 16))
    return any(is_zarr(place, folder) for folder in folders)


SIGNATURE = Signature("zarr", content=_is_zipped_store, claim=_claim, fallback=_holds_stores)

"""From the paths in LFD's arguments and samples to a store."""

from __future__ import annotations

import functools
import os
import posixpath
from typing import Any

from feedline.compat.lfd._checks import require
from feedline.core.errors import BadSampleError
from feedline.core.storage_interface import Store
from feedline.formats.annotations.layout import scheme_of
from feedline.stores.file_names import natural_sort
from feedline.stores.place import path_of, store_for


@functools.cache
def _store_of(scheme: str) -> Store:
    return store_for(f"{scheme}bucket")[0]


def located(path: Any) -> tuple[Store, str]:
    found = path_of(path)
    return _store_of(scheme_of(found)), found


def existing(name: str, path: Any, kind: str) -> str:
    """Check that `path` is a `kind`. Return it as given, which is what LFD's samples hold."""
    require(isinstance(path, str | os.PathLike) and path, f"{name} must be a path, not {path!r}.")
    store, found = located(path)
    require(store.kind(found) == kind, f"{name} is {path}, which is no {kind}. Check the path.")
    return str(os.fspath(path))


def image_bytes(path: Any, file: str | None = None, position: str | None = None) -> bytes:
    store, found = located(path)
    if (data := store.read_if_present(found)) is None:
        raise BadSampleError(f"the image {path} is missing", file, position)
    return data


def jpegs_in(folder: str | None) -> list[str]:
    if folder is None:
        return []
    store, found = located(folder)
    names = (name for name, inner in store.children(found) if not inner and name[0] != ".")
    return [posixpath.join(folder, n) for n in natural_sort(names) if n.lower().endswith(".jpg")]

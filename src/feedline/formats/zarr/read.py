"""Opening Zarr stores. zarr-python reads the metadata, and the layouts that `chunks` does not."""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import posixpath
import re
import struct
import warnings
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from feedline.core.errors import (
    DataError,
    FeedlineError,
    StorageError,
    UsageError,
    explain,
    listing,
)
from feedline.core.per_process_value import Lazy
from feedline.core.schema import BYTES, Column, array_column, choose
from feedline.core.source import Source
from feedline.core.storage_interface import Store, is_hidden
from feedline.formats.arrays import container, splits
from feedline.formats.arrays.base import Array
from feedline.formats.arrays.packing import Packing, inherited, packing_of
from feedline.formats.base import Request
from feedline.formats.zarr import is_zarr
from feedline.formats.zarr.chunks import Keys, ThroughZarr, fast_array
from feedline.stores.file_names import natural_key
from feedline.stores.local import LocalStore
from feedline.stores.place import file_fingerprint


def open_zarr(request: Request, *, split: str | None = None, unpack: bool | None = None) -> Source:
    place, roots = request.place, []
    for root in place.roots:
        if place.store.kind(root) == "file" or is_zarr(place, root):
            roots.append(root)
            continue
        names = (name for name, _ in place.store.children(root) if not is_hidden(name))
        inside = [posixpath.join(root, name) for name in sorted(names, key=natural_key)]
        roots += [path for path in inside if path.endswith(".zarr.zip") or is_zarr(place, path)]
        if len({re.sub(r"\d+", "#", path) for path in roots}) > 1 and place.folder:
            raise UsageError(
                f"{place.label} holds the stores {listing(map(posixpath.basename, roots))}. Name "
                "one, or pass them as a list to read them one after the other."
            )
    if not roots:
        raise DataError(f"{place.label} is no Zarr store: it has no zarr.json, .zgroup or .zarray.")
    found = [_open_one(place.store, root, request, split) for root in roots]
    container.check_layouts(found, request, split)
    return container.join_containers(found, "zarr", unpack)


@contextlib.contextmanager
def _understood(root: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of foreign files in the store, and of new dtypes.
            yield
    except FeedlineError:
        raise
    except Exception as error:
        if getattr(error, "errno", None):
            raise StorageError(f"{root} cannot be read: {explain(error)}.") from error
        raise DataError(f"{root} is no Zarr store, or is damaged ({explain(error)}).") from None


def _open_node(store: Store, root: str, path: str = "") -> Any:
    import zarr

    from feedline.formats.zarr.bridge import Bridge

    opened: Any
    if type(store) is not LocalStore:
        opened = Bridge(store, root)
    elif store.kind(root) == "folder":
        opened = zarr.storage.LocalStore(root, read_only=True)
    else:
        opened = zarr.storage.ZipStore(root, mode="r")
    node = zarr.open(opened, mode="r", path=path)
    if isinstance(node, zarr.Array):
        _refuse_code(root, path, node.metadata.to_dict())
    return node


def _refuse_code(root: str, path: str, entry: Any) -> None:
    if isinstance(entry, Mapping):
        if "pickle" in f"{entry.get('id')} {entry.get('name')}":
            raise DataError(
                f"{root}: array {path!r} is pickled, which could run code. "
                "Leave it out with columns=."
            )
        entry = [value for key, value in entry.items() if key != "attributes"]
    if isinstance(entry, list | tuple):
        for part in entry:
            _refuse_code(root, path, part)


def _open_one(store: Store, root: str, request: Request, split: str | None) -> container.Container:
    import zarr

    with _understood(root):
        top = _open_node(store, root)
        members = {"data": top}
        if not isinstance(top, zarr.Array):
            wanted = () if request.stored or splits.chooses(split) else request.columns or ()
            members = {name: top.get(name) for name in wanted}
            if not members or not all(isinstance(node, zarr.Array) for node in members.values()):
                found = dict(top.members(max_depth=None))
                members = {name: found[name] for name in sorted(found, key=natural_key)}
        stored = {
            unquote(name) if request.stored else name: node
            for name, node in members.items()
            if isinstance(node, zarr.Array) and node.shape
        }
        own = splits.names_in_split(stored, split, root)
        nodes = {name: stored[own[name]] for name in choose(own, request.columns, root)}
        if getattr(top.metadata, "consolidated_metadata", None):
            # That is a copy, which zarr-python leaves as it is when an array is written anew.
            nodes = {name: _open_node(store, root, node.path) for name, node in nodes.items()}
        complete = request.stored is not None
        arrays = {name: _array(store, root, node, complete) for name, node in nodes.items()}
        packings = {name: _packing(top, node, arrays[name].column) for name, node in nodes.items()}
    dimensions = {name: _dimensions(node) for name, node in nodes.items()}
    marks = (name for node in (top, *members.values()) for name in node.attrs)
    notes = container.layout_notes(marks, {name: axes[0] for name, axes in dimensions.items()})
    return container.Container(
        root,
        arrays,
        functools.partial(_fingerprint, store, root, arrays),
        packings,
        () if request.columns else notes,
        f" {sorted(node.path for node in nodes.values())}" if splits.chooses(split) else "",
        dimensions,
    )


def _dimensions(node: Any) -> list[str | None]:
    """The name of each axis, or None where it has none."""
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
    if not (names and isinstance(names, list | tuple)):
        names = [None] * node.ndim
    return [str(name) if name else None for name in names]


def _packing(top: Any, node: Any, column: Column) -> Packing:
    attributes = dict(node.attrs)
    fill = attributes.get("_FillValue")
    if node.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes and fill is None:
        attributes["_FillValue"] = node.metadata.fill_value  # That is where xarray keeps it.
    elif isinstance(fill, str) and re.fullmatch(r"[A-Za-z0-9+/]{11}=", fill):
        attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
    group, name = posixpath.split(node.path)
    if name and column.shape == (2,) and (dimension := _dimensions(node)[0]):
        coordinate = top.get(posixpath.join(group, dimension))
        attributes = inherited(name, getattr(coordinate, "attrs", {})) | attributes
    # anndata keeps a categorical column's names beside its codes, and before 0.8 pointed to them.
    beside, names = attributes.get("categories"), None
    if group and name == "codes" and "encoding-type" in top[group].attrs:
        beside = "categories"
    if group and isinstance(beside, str) and beside.startswith(("categories", "__categories/")):
        listed = top.get(f"{group}/{beside}")
        if hasattr(listed, "shape"):
            _refuse_code(str(top.store_path), listed.path, listed.metadata.to_dict())
            names = dict(enumerate(map(str, listed[...])))
    return packing_of(column, attributes, names)


def _array(store: Store, root: str, node: Any, complete: bool) -> Array:
    _refuse_code(root, node.path, node.metadata.to_dict())
    if node.size and not all(node.chunks):
        raise ValueError(f"array {node.path!r} has chunks of the shape {node.chunks}")
    handle = Lazy(functools.partial(_open_node, store, root, node.path))
    column = array_column(node.dtype, node.shape[1:])
    holds_bytes = "bytes" in type(node.metadata.dtype).__name__.lower()
    if holds_bytes and node.dtype.kind == "O" and node.ndim == 1:
        column = BYTES
    keys = Keys.of(store, root, node, complete) if store.kind(root) == "folder" else None
    fast = fast_array(keys, node, handle) if keys and column.form == "dense" and node.size else None
    length, rows = node.shape[0], node.chunks[0]
    return fast or ThroughZarr(root, node.path, column, length, handle, rows, keys=keys)


def _fingerprint(store: Store, root: str, arrays: Mapping[str, Any]) -> str:
    if store.kind(root) == "file":
        return file_fingerprint(store.file(root))
    paths = [path for array in list(arrays.values())[:8] for path in array.keys.probed()]
    prints = [file_fingerprint(store.file(path)) if store.kind(path) else "" for path in paths]
    return hashlib.sha256(" ".join(prints).encode()).hexdigest()

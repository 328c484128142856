"""`feedline.open`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import os
import posixpath
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from feedline.api.column_options import ColumnOptions
from feedline.api.dataset import Dataset, concatenated
from feedline.core import arguments
from feedline.core.errors import DataError, UsageError, listing
from feedline.core.schema import choose
from feedline.core.source import BaseSource, Source
from feedline.formats.base import Format, Request
from feedline.formats.python import ArrayDict, Items
from feedline.formats.recognise import detect, detect_pipe
from feedline.formats.registry import format_names, get_format
from feedline.formats.stored import manifest as manifests
from feedline.formats.stored.layout import Restored, stored_schema
from feedline.sources.concat import Joined
from feedline.sources.mapped import mapped
from feedline.sources.rename import alternatives
from feedline.sources.view import View
from feedline.stores.memory import MemoryFile, MemoryStore
from feedline.stores.pipes import pipes_at
from feedline.stores.place import Place, StoreFor, local_path, resolve, store_for
from feedline.stores.ranged import each
from feedline.stores.staging import UNFINISHED
from feedline.stores.streams import OpenFile, Stream

if TYPE_CHECKING:
    from feedline.stores.remote.block_cache import BlockCache

_GENERAL = (
    *("format", "columns", "storage_options", "cache_dir", "cache_size"),
    *("decode", "fill", "categories", "rename"),
)


def open(
    source: Any,
    *,
    format: str | None = None,
    columns: Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_size: int | str = "10GiB",
    decode: bool = True,
    fill: Any = None,
    categories: Sequence[str] | Mapping[str, Sequence[str] | None] | None = None,
    rename: Mapping[str, str] | None = None,
    **format_options: Any,
) -> Dataset:
    """Open a data set. Only metadata is read, and nothing is written beside the data.

    `source` is a file, a folder, a glob, a URL or a list of them, a pipe, bytes, a dict of arrays,
    or any object with `__len__` and `__getitem__`. `decode=False` keeps images as bytes. `fill`
    replaces missing values: one value for all integer and boolean columns, or a dict by column.
    `cache_dir` keeps up to `cache_size` of what is fetched from an object store on local disk.
    `categories` names text columns that come as codes. Finding their values takes a pass over
    them, unless it is a dict of these, such as another data set's `vocabulary`. `rename` maps old
    names to new ones, which `fill` and `categories` go by.
    """
    wanted = None if columns is None else arguments.names("columns", columns)
    if wanted == []:
        raise UsageError("columns is empty. Name at least one column, or pass None for all.")
    listed = isinstance(source, list | tuple) and any(isinstance(s, Dataset) for s in source)
    if listed or isinstance(source, Dataset):
        given = format, wanted, storage_options, cache_dir, not decode, format_options
        if any(given) or any(option is not None for option in (fill, categories, rename)):
            raise UsageError("This data set is already open. Pass the options where it was opened.")
        return concatenated([open(part) for part in source]) if listed else source
    if not isinstance(storage_options, Mapping | None):
        raise UsageError(f"storage_options must be a dict, not a {type(storage_options).__name__}.")
    cache = _cache(cache_dir, cache_size)
    options = ColumnOptions(rename, fill, categories, decode)
    found = _locate(source, storage_options or {}, cache)
    if isinstance(found, Place):
        return _dataset_of_files(found, format, wanted, format_options, options)
    opened: BaseSource
    if found:
        label = found[0].name
        name, opened = _open_pipes(found, format, wanted, format_options)
    else:
        label = type(source).__name__
        stores = functools.partial(store_for, storage_options=storage_options, cache=cache)
        name, opened = _open_object(source, format, wanted, format_options, stores)
    return Dataset(View(options.apply(opened, label, lambda names: None)), name)


def _dataset_of_files(
    place: Place,
    format: str | None,
    wanted: list[str] | None,
    given: dict[str, Any],
    options: ColumnOptions,
) -> Dataset:
    offered = {} if options.categories is None else {"categories": options.categories}
    groups = [
        [name for name in old if wanted is None or name in wanted]
        for old in alternatives(options.rename or {}).values()
        if len(old) > 1
    ]

    def opened(format: str | None, columns: Sequence[str] | None) -> tuple[str, Source]:
        request = Request(place, columns, alternatives=groups)
        name, source = _open_files(request, format, given, offered)
        source.hints = replace(source.hints, remote=source.hints.remote or place.store.remote)
        return name, source

    def reopen(columns: Sequence[str]) -> Source | None:
        # The first opening has shown any warning. An option may name a column that is left out.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(UsageError, DataError):
            return opened(name, [column for column in columns if column in stored.schema])[1]
        return None

    def with_fewer(columns: Sequence[str]) -> Dataset | None:
        known = replace(options, categories=source.vocabulary)
        fewer = known.only(columns, place.label, reopen)
        return Dataset(View(fewer), name) if fewer and len(fewer) == len(source) else None

    name, stored = opened(format, wanted)
    if _own_options(get_format(name), offered):
        options = replace(options, categories=None)
    source = options.apply(stored, place.label, reopen)
    data = Dataset(View(source), name, cast(Sequence[str], place.roots))
    data._reopen = with_fewer
    return data


def _cache(folder: str | os.PathLike[str] | None, size: int | str) -> BlockCache | None:
    limit = arguments.byte_count("cache_size", size)
    if folder is None:
        return None
    from feedline.stores.remote.block_cache import BlockCache

    return BlockCache(local_path(folder), limit)


def _locate(
    source: Any, storage_options: Mapping[str, Any], cache: BlockCache | None
) -> Place | Sequence[Stream]:
    """Files or pipes. No pipes at all means that the source is a Python object."""
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(paths, list | tuple) and paths:
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            return []
        timeout = arguments.seconds("timeout", storage_options.get("timeout") or 60)
        return pipes_at(paths, timeout) or resolve(paths, storage_options, cache)
    if isinstance(source, bytes | bytearray | memoryview | io.BytesIO):
        file = MemoryFile(source.getvalue() if isinstance(source, io.BytesIO) else source)
        return Place(MemoryStore(file), [file.path], file.path)
    return [OpenFile(source)] if hasattr(source, "read") and not hasattr(source, "__len__") else []


def _open_pipes(
    streams: Sequence[Stream], format: str | None, wanted: list[str] | None, given: dict[str, Any]
) -> tuple[str, BaseSource]:
    chosen = get_format(format or detect_pipe(streams[0]))
    label = streams[0].name
    if chosen.open_pipes is None:
        able = listing(name for name in format_names() if get_format(name).open_pipes)
        raise UsageError(
            f"{label} can only be read from start to end, which does not do for {chosen.name}. "
            f"Pass a file's path. These formats read pipes: {able}."
        )
    arguments.check_options(chosen.open_pipes, given, f"{label} ({chosen.name})", _GENERAL)
    return chosen.name, chosen.open_pipes(streams, wanted, **given)


def _open_object(
    data: Any, format: str | None, wanted: list[str] | None, given: dict[str, Any], stores: StoreFor
) -> tuple[str, Source]:
    if format is not None:
        raise UsageError(f"format= is for files, and the source is a {type(data).__name__}.")
    if isinstance(data, np.ndarray):
        data = {"data": data}
    elif hasattr(data, "columns") and hasattr(data, "iloc"):  # A pandas DataFrame.
        data = dict(data.items())
    if hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
        from feedline.formats.annotations.samples import from_samples

        arguments.check_options(from_samples, given, type(data).__name__, _GENERAL)
        return "python", from_samples(data, wanted, stores, **given)
    if not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise UsageError(
            f"A {type(data).__name__} is no data set. Pass a path, a dict of arrays, or an "
            "object with __len__ and __getitem__."
        )
    name, kind = ("dict", ArrayDict) if isinstance(data, Mapping) else ("python", Items)
    arguments.check_options(kind, given, type(data).__name__, _GENERAL)
    return name, kind(data, wanted, **given)


def _own_options(format: Format, offered: dict[str, Any]) -> dict[str, Any]:
    """General options to which this format gives a meaning of its own, as OBJ does to one."""
    return {n: v for n, v in offered.items() if n in inspect.signature(format.open).parameters}


def _open_files(
    request: Request, format: str | None, given: dict[str, Any], offered: dict[str, Any]
) -> tuple[str, Source]:
    place, wanted = request.place, request.columns
    if any(part.endswith(UNFINISHED) for part in place.roots[0].split("/")):
        raise DataError(
            f"{place.label} is what an unfinished conversion left. Remove it, and convert again."
        )
    if parts := _converted_parts(place):
        names, sources = zip(
            *(_open_files(replace(request, place=part), format, given, offered) for part in parts),
            strict=True,
        )
        return names[0], Joined(sources, [part.label for part in parts])
    if place.folder and place.store.kind(posixpath.join(place.folder, "_delta_log")):
        raise DataError(
            f"{place.label} is a Delta table, whose log says which files count. Pass those files."
        )
    manifest = _find_manifest(place)
    if manifest is not None and format not in (None, manifest.format):
        manifest = None
    chosen = get_format(format or (manifest.format if manifest else detect(place)))
    arguments.check_options(chosen.open, given, f"{place.label} ({chosen.name})", _GENERAL)
    given = given | _own_options(chosen, offered)
    if manifest is None:
        _refuse_unfinished_parts(place, chosen.name)
        return chosen.name, chosen.open(request, **given)
    layouts = {
        name: manifest.layouts[name] for name in choose(manifest.layouts, wanted, place.label)
    }
    stored = stored_schema(layouts)
    try:
        inner = chosen.open(Request(place, list(stored), stored, manifest.sample_bytes), **given)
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
    return chosen.name, restored


def _refuse_unfinished_parts(place: Place, format: str) -> None:
    """In an object store, a partition that is being written is not hidden."""
    store: Any = place.store
    if store.remote and format != "zarr" and len(place.files):
        found = store.seen(place.files.base, manifests.NAME)
        mine = [p for p in found if any(p.startswith(f"{root}/") for root in place.roots)]
        each(lambda path: manifests.read_manifest(store, posixpath.dirname(path)), mine, True)


def _find_manifest(place: Place) -> manifests.Manifest | None:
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


def _converted_parts(place: Place) -> list[Place]:
    """One place for each root, if several converted data sets are opened as one."""
    parts = (Place(place.store, [root], root) for root in place.roots)
    if len(place.roots) == 1 or _find_manifest(place) or _find_manifest(next(parts)) is None:
        return []
    return [Place(place.store, [root], root) for root in place.roots]

"""`feedline.open`."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from feedline.api.column_options import ColumnOptions
from feedline.api.dataset import Dataset, concatenated
from feedline.api.opening_files import GENERAL, Opener
from feedline.core import arguments
from feedline.core.errors import DataError, UsageError, listing, warn
from feedline.core.source import BaseSource, Source
from feedline.formats.base import UNKNOWN, Request
from feedline.formats.python import ArrayDict, Items
from feedline.formats.python_iterable import Iterated, is_iterable_dataset
from feedline.formats.recognise import detect_pipe
from feedline.formats.registry import format_names, get_format
from feedline.formats.selection.splits import ALL, choose_split
from feedline.sources.fill import is_empty_list
from feedline.sources.inspection import HasAnnotations
from feedline.sources.rename import alternatives, by_field, old_names
from feedline.sources.view import View
from feedline.stores.memory import MemoryFile, MemoryStore
from feedline.stores.pipes import pipes_at
from feedline.stores.place import Place, StoreFor, local_path, resolve, store_for
from feedline.stores.streams import OpenFile, Stream

if TYPE_CHECKING:
    from feedline.stores.remote.block_cache import BlockCache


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
    split: str | None = None,
    media: Mapping[str, str] | bool | None = None,
    media_root: str | os.PathLike[str] | None = None,
    mode: str | Mapping[str, str] | None = None,
    partitions: bool | None = None,
    colors: Any = None,
    mask_fill: int | None = None,
    **format_options: Any,
) -> Dataset:
    """Open a data set. Only metadata is read, and nothing is written beside the data.

    `source` is a file, a folder, a glob, a URL or a list of them, a pipe, bytes, a dict of arrays,
    or any object with `__len__` and `__getitem__`. `decode=False` keeps images as bytes. `fill`
    replaces missing values: one value for all integer and boolean columns, or a dict by column.
    `cache_dir` keeps up to `cache_size` of what is fetched from an object store on local disk.
    `categories` names text columns that come as codes. Finding their values takes a pass over
    them, unless it is a dict of these, such as another data set's `vocabulary`. `rename` maps old
    names to new ones, which `fill`, `categories` and `media` go by.

    `split` chooses one split, or "all". `media` names the columns that hold images, as bytes or as
    paths that start at `media_root`. `mode` is what images are decoded to, in Pillow's words, such
    as "L" or "P". `partitions` makes columns of folders such as `year=2024`. `colors` gives the
    numbers of masks that are stored in colour, and `mask_fill` is what masks are padded with.
    """
    wanted = None if columns is None else arguments.names("columns", columns)
    if wanted == []:
        raise UsageError("columns is empty. Name at least one column, or pass None for all.")
    general = _given(split=split, partitions=partitions, media=media, media_root=media_root)
    general |= _given(rename=rename, fill=fill, categories=categories, mode=mode)
    general |= _given(colors=colors, mask_fill=mask_fill)
    listed = isinstance(source, list | tuple) and any(isinstance(s, Dataset) for s in source)
    if listed or isinstance(source, Dataset):
        if any((format, wanted, storage_options, cache_dir, not decode, format_options, general)):
            raise UsageError("This data set is already open. Pass the options where it was opened.")
        return concatenated([open(part) for part in source]) if listed else source
    if not isinstance(storage_options, Mapping | None):
        raise UsageError(f"storage_options must be a dict, not a {type(storage_options).__name__}.")
    cache = _cache(cache_dir, cache_size)
    found = _locate(source, storage_options or {}, cache)
    if isinstance(found, Place):
        general, format_options = _detached(general), _detached(format_options)
        data = _dataset_of_files(found, wanted, Opener(format, format_options, general), decode)
        if not isinstance(found.store, MemoryStore):
            given = _given(format=format, columns=wanted, storage_options=storage_options)
            given |= _given(cache_dir=cache_dir and os.fspath(cache_dir), decode=decode and None)
            data._opened_with = source, given | general | format_options
        return data
    if split not in (None, ALL) and not found and isinstance(source, Mapping):
        source = source[choose_split(str(split), list(map(str, source)), "The dict")]
    elif split not in (None, ALL) or partitions:
        raise UsageError("split= and partitions= go by the names of files, and these are none.")
    stores = functools.partial(store_for, storage_options=storage_options, cache=cache)
    opened: BaseSource
    if found:
        label = found[0].name
        name, opened = _open_pipes(found, format, wanted, format_options)
    else:
        label = type(source).__name__
        name, opened = _open_object(source, format, wanted, format_options, stores)
    options = ColumnOptions.of(general, decode, None, stores)
    return Dataset(View(options.apply(opened, label, lambda names: None)), name)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _detached(options: Mapping[str, Any]) -> dict[str, Any]:
    """A filter opens the files again, and by then the caller may have changed a list or a dict."""
    return {n: v.copy() if isinstance(v, list | dict | set) else v for n, v in options.items()}


def _dataset_of_files(
    place: Place, wanted: list[str] | None, opener: Opener, decode: bool
) -> Dataset:
    general = opener.general
    groups = [
        [name for name in old if wanted is None or name in wanted]
        for old in alternatives(general.get("rename", {})).values()
        if len(old) > 1
    ]
    request = Request(place, wanted, alternatives=groups, partitions=general.get("partitions"))
    if isinstance(fill := general.get("fill"), Mapping):
        empty = [str(name) for name, value in fill.items() if is_empty_list(value)]
        request = replace(request, null_is_empty=old_names(empty, general.get("rename", {})))

    def opened(columns: Sequence[str] | None, beside: Sequence[str] = ()) -> tuple[str, Source]:
        name, source = opener.open(replace(request, columns=columns, beside=beside))
        source.hints = replace(source.hints, remote=source.hints.remote or place.store.remote)
        return name, source

    def reopen(columns: Sequence[str]) -> Source | None:
        fewer = [n for n in stored.schema if n in columns or _parent(n) in columns]
        if isinstance(stored, HasAnnotations):
            return stored.narrowed(fewer)
        # The first opening has shown any warning. An option may name a column that is left out.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(UsageError, DataError):
            return opened(fewer, list(stored.schema))[1]
        return None

    def with_fewer(columns: Sequence[str]) -> Dataset | None:
        known = replace(options, categories=source.vocabulary)
        fewer = known.only(columns, place.label, reopen)
        return Dataset(View(fewer), name) if fewer and len(fewer) == len(source) else None

    name, stored = opened(wanted)
    notes = copy.deepcopy(place.notes)
    if UNKNOWN in notes.left_out and opener.format is None:
        warn(
            f"{place.label} is read as {name}, which leaves out {notes.described(UNKNOWN)}. If "
            f'they are samples, convert them. If they are not, say so with format="{name}".'
        )
    taken = opener.taken_by(get_format(name))
    left = {option: value for option, value in general.items() if option not in taken}
    if "rename" in left:  # Opening again with fewer columns goes by these names.
        left["rename"] = by_field(left["rename"], stored.schema)
    options = ColumnOptions.of(left, decode, place.store, place.store_for)
    source = options.apply(stored, place.label, reopen)
    data = Dataset(View(source), name, cast(Sequence[str], place.roots))
    data._reopen, data._notes = with_fewer, notes
    return data


def _parent(column: str) -> str:
    return column.rpartition(".")[0]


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
    arguments.check_options(chosen.open_pipes, given, f"{label} ({chosen.name})", GENERAL)
    return chosen.name, chosen.open_pipes(streams, wanted, **given)


def _open_object(
    data: Any, format: str | None, wanted: list[str] | None, given: dict[str, Any], stores: StoreFor
) -> tuple[str, BaseSource]:
    if format is not None:
        raise UsageError(f"format= is for files, and the source is a {type(data).__name__}.")
    if isinstance(data, np.ndarray):
        data = {"data": data}
    elif hasattr(data, "columns") and hasattr(data, "iloc"):  # A pandas DataFrame.
        data = dict(data.items())
    elif hasattr(data, "iloc"):  # A Series, whose items go by its index.
        data = data.reset_index(drop=True)
    elif type(data).__module__ == "pyarrow.lib" and hasattr(data, "column_names"):
        columns = zip(data.column_names, data.columns, strict=True)
        data = {name: own.to_pylist() if own.null_count else own for name, own in columns}
    if is_iterable_dataset(data):
        arguments.check_options(Iterated, given, type(data).__name__, GENERAL)
        return "python", Iterated(data, wanted, **given)
    if hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
        from feedline.formats.annotations.samples import from_samples

        arguments.check_options(from_samples, given, type(data).__name__, GENERAL)
        return "python", from_samples(data, wanted, stores, **given)
    if not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise UsageError(
            f"A {type(data).__name__} is no data set. Pass a path, a dict of arrays, or an "
            "object with __len__ and __getitem__."
        )
    name, kind = ("dict", ArrayDict) if isinstance(data, Mapping) else ("python", Items)
    arguments.check_options(kind, given, type(data).__name__, GENERAL)
    return name, kind(data, wanted, **given)

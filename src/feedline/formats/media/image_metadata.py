"""Hugging Face's image folders, in which a table beside the images names them and adds columns."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence

from feedline.core.schema import choose
from feedline.core.source import Source
from feedline.formats.base import Request
from feedline.formats.media.columns import with_media
from feedline.formats.media.files import MediaRoot
from feedline.sources.mapped import ColumnMap, mapped
from feedline.sources.rename import Renamed
from feedline.stores.place import Place

_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def tables_in(place: Place) -> list[str]:
    """The paths of those that have a column of file names."""
    found = place.files.where(lambda name: posixpath.basename(name) in _NAMES)
    return [path for path in found if _names_files(place, path)]


def _names_files(place: Place, path: str) -> bool:
    file = place.store.file(path)
    length = min(file.size, 1 << 16)
    return b"file_name" in file.read((file.size - length) * path.endswith(".parquet"), length)


def joined(
    request: Request, paths: Sequence[str], open_table: Callable[[Request], Source]
) -> Source:
    """The tables' rows. `file_name` becomes the column `image`, and `left_file_name` `left`."""
    place = request.place
    table = open_table(Request(Place(place.store, paths, paths[0], spelled_out=True)))
    named = [name for name in table.schema if f"_{name}".endswith("_file_name")]
    rename = {name: name.removesuffix("file_name")[:-1] or "image" for name in named}
    table = mapped(table, Renamed(table.schema, rename, paths[0]))
    wanted = choose(table.schema, request.columns, paths[0])
    table = mapped(table, ColumnMap({name: table.schema[name] for name in wanted}))
    media = {name: "image" for name in rename.values() if name in wanted}
    return with_media(table, media, MediaRoot.of(place.store, None, place.store_for), paths[0])

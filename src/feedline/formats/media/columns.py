"""Marking columns as media, so that they get their kind's decoder."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from feedline.core.errors import BadSampleError, UsageError, listing, unknown
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import ENCODED_AUDIO, ENCODED_IMAGE, ENCODED_MASK, ENCODED_VIDEO, Schema
from feedline.core.source import BaseSource, Source, read, spread
from feedline.formats.media.files import MediaRoot, with_files
from feedline.sources.derived import Composite, walk
from feedline.sources.mapped import ColumnMap, Mapped, mapped
from feedline.stores.place import store_for

S = TypeVar("S", bound=BaseSource)

KINDS = {
    "image": ENCODED_IMAGE,
    "mask": ENCODED_MASK,
    "audio": ENCODED_AUDIO,
    "video": ENCODED_VIDEO,
}
_PROBED = 16


def declared_media(source: BaseSource) -> dict[str, str]:
    """The `{bytes, path}` columns that hold media, which are images unless the metadata differs."""
    said = _said(source)
    pairs = (name.removesuffix(".bytes") for name in source.schema if name.endswith(".bytes"))
    kinds = {n: said.get(f"{n}.bytes", "image") for n in pairs if f"{n}.path" in source.schema}
    return {name: kind for name, kind in kinds.items() if kind in KINDS}


def _said(source: BaseSource) -> dict[str | None, str]:
    """The kinds in the files' metadata, by today's name of the column of bytes."""
    if not isinstance(source, Composite):
        return {f"{name}.bytes": kind for name, kind in getattr(source, "media", {}).items()}
    said = {name: kind for part in source.parts for name, kind in _said(part).items()}
    if isinstance(source, Mapped):
        return {source.columns.new_name(name): kind for name, kind in said.items() if name}
    return said


def media_root_of(source: BaseSource) -> MediaRoot:
    """Where the paths start of media that are declared after opening, as by a crop."""
    for part in walk(source):
        if isinstance(part, Mapped) and isinstance(part.columns, _Encoded) and part.columns.root:
            return part.columns.root
    store = next((part.store for part in walk(source) if hasattr(part, "store")), None)
    return MediaRoot.of(store, None, store_for)


def with_media(source: S, media: Any, root: MediaRoot, place: str) -> S:
    """`media` is a kind for each column, or True for those that the files declare."""
    if media is True:
        media = declared_media(source)
        if not media and not any(column.encoded for column in source.schema.values()):
            raise UsageError(
                f"{place} does not say which columns hold media. Name them, as in "
                f'media={{"photo": "image"}}. Its columns are {listing(source.schema, 30)}.'
            )
    if not isinstance(media, Mapping):
        raise UsageError(f'media must be True, or a dict such as {{"photo": "image"}}: {media!r}.')
    source, media = _with_array_masks(source, media)
    parts = {name: _parts(name, kind, source.schema, place) for name, kind in media.items()}
    if paths := {data: path for data, path in parts.values() if path}:
        if not isinstance(source, Source):
            raise UsageError(f"{place} is a pipe, whose media must be bytes. Save it as a file.")
        source = cast(S, with_files(source, paths, root))
    masks = [name for name, kind in media.items() if kind == "mask"]
    return _with_mask_depths(mapped(source, _Encoded(source.schema, media, parts, root)), masks)


def _with_array_masks(source: S, media: Mapping[str, Any]) -> tuple[S, dict[str, Any]]:
    """Marks the masks that are arrays and need no decoding. Also returns the other media."""
    marked = {}
    for name, column in source.schema.items():
        if media.get(name) == "mask" and column.form in ("dense", "ragged"):
            if len(column.shape) != 2 or column.dtype.kind not in "biu" or column.nullable:
                raise UsageError(
                    f"Column {name!r} is {column}, and a mask holds whole numbers of (height, "
                    "width), or a file's bytes or path. Convert it, or leave it out of media=."
                )
            marked[name] = replace(column, kind="mask")
    left = {name: kind for name, kind in media.items() if name not in marked}
    return mapped(source, ColumnMap({**source.schema, **marked})) if marked else source, left


def _with_mask_depths(source: S, names: Sequence[str]) -> S:
    """A batch has one dtype, so a few files say whether these masks need 16 bits."""
    if not names:
        return source
    from feedline.vision.masks import mask_column

    if isinstance(source, Source):
        # Of large blocks, one is read.
        count = len(source) if source.blocks.single else min(len(source), _PROBED)
        rows = read(source, source.blocks.read_of(np.array(spread(count, _PROBED), np.int64)))
    else:
        with contextlib.closing(source.pieces(preview=True)) as pieces:  # type: ignore[attr-defined]
            if (piece := next(pieces, None)) is None:
                return source
            rows = source.decode(piece)
    schema, files = dict(source.schema), rows.finished().columns
    for name in names:
        depth = mask_column(files[name][:_PROBED]).dtype
        schema[name] = replace(schema[name], dtype=np.promote_types(schema[name].dtype, depth))
    return source if schema == source.schema else mapped(source, ColumnMap(schema))


def _parts(name: str, kind: str, schema: Schema, place: str) -> tuple[str, str | None]:
    """The column that has or gets the bytes, and the one that may have a path instead."""
    if kind not in KINDS:
        raise unknown("kind of media", kind, KINDS, f"{place}, in media=")
    if name not in schema and f"{name}.bytes" in schema:
        data, path = f"{name}.bytes", f"{name}.path"
        whole = schema[data].kind == "bytes" and not schema[data].nullable
        return data, None if whole or path not in schema else path
    if name not in schema:
        raise unknown("column", name, schema, f"{place}, in media=")
    if schema[name].form != "object":
        raise UsageError(
            f"{place}: column {name!r} is {schema[name]}, and media= takes encoded bytes or paths."
        )
    return name, name if schema[name].kind in ("text", "nested") else None


class _Encoded(ColumnMap):
    """A `{bytes, path}` pair becomes one column, in the place of its bytes."""

    def __init__(
        self,
        before: Schema,
        kinds: Mapping[str, str],
        parts: Mapping[str, tuple[str, str | None]],
        root: MediaRoot,
    ) -> None:
        self.root = root if root.folder else None
        new = {data: name for name, (data, _) in parts.items()}
        dropped = {f"{name}.path" for data, name in new.items() if data != name}
        self._old = {new.get(name, name): name for name in before if name not in dropped}
        self._nullable = [name for data, name in new.items() if before[data].nullable]
        schema = {name: before[old] for name, old in self._old.items()}
        fresh = {name: KINDS[kind] for name, kind in kinds.items() if schema[name].kind != kind}
        super().__init__(schema | fresh)

    def rows(self, rows: Rows) -> Rows:
        rows = replace(rows, columns={name: rows.columns[old] for name, old in self._old.items()})
        bad = {}
        for name in self._nullable:
            rows.columns[name] = values = np.asarray(rows.columns[name])
            for row in [row for row, value in enumerate(values) if value is None]:
                bad[row], values[row] = _missing(name), b""
        return replace(rows, bad=bad | rows.bad)

    def sample(self, sample: Sample) -> Sample:
        for name in self._nullable:
            if sample[self._old[name]] is None:
                raise _missing(name)
        return {name: sample[old] for name, old in self._old.items()}


def _missing(name: str) -> BadSampleError:
    return BadSampleError(f"column {name!r} has no value")

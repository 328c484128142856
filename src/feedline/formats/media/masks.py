"""What declaring a mask takes beyond other media: it may be an array, and its depth varies."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.source import BaseSource, Source, read, spread
from feedline.sources.mapped import ColumnMap, mapped

S = TypeVar("S", bound=BaseSource)
_PROBED = 16


def with_array_masks(source: S, media: Mapping[str, Any]) -> tuple[S, dict[str, Any]]:
    """With the masks that need no decoding marked, and the media that are left."""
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


def with_mask_depths(source: S, names: Sequence[str]) -> S:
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

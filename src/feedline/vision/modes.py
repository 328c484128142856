"""What `mode=` makes of an image column. The column's dtype and shape then tell the mode."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.arguments import choice
from feedline.core.errors import UsageError, listing, unknown
from feedline.core.schema import Column, Kind, Schema
from feedline.vision.image_column import declared_images

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.uint16)
MODES: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = {
    "RGB": (_BYTE, (3,)),
    "RGBA": (_BYTE, (4,)),
    "L": (_BYTE, ()),
    "LA": (_BYTE, (2,)),
    "P": (_BYTE, ()),
    "I;16": (_WORD, ()),
    "RGB;16": (_WORD, (3,)),
    "F": (np.dtype(np.float32), ()),
}
"""By Pillow's name: the dtype, and the shape of one pixel."""


def mode_of(column: Column) -> str:
    if column.kind == "mask":
        return "I;16" if column.dtype == _WORD else "P"
    return next((m for m, held in MODES.items() if held == (column.dtype, column.shape[2:])), "RGB")


def with_modes(schema: Schema, mode: Any, place: str) -> dict[str, Column]:
    """`mode` is one for all images, or a dict by column, which also makes images of bytes.

    "P" makes a mask.
    """
    if isinstance(mode, Mapping):
        modes = dict(mode)
    else:
        names = declared_images(schema)
        if not names and "image" in schema and schema["image"].kind == "bytes":
            names = ["image"]
        if not names:
            found = listing(f"{name} is {column}" for name, column in schema.items())
            raise UsageError(
                f"{place}: mode= is for images, but {found}. Leave it out, or name a column of "
                f'encoded images, as in mode={{"photo": {mode!r}}}.'
            )
        modes = dict.fromkeys(names, mode)
    out = dict(schema)
    for name, own in modes.items():
        if name not in schema:
            raise unknown("column", name, schema, place)
        column = schema[name]
        dtype, pixel = MODES[choice("mode", own, MODES)]
        kind: Kind = "mask" if own == "P" or (own, column.kind) == ("I;16", "mask") else "image"
        if column.kind == kind == "mask" and column.encoded:
            if own != "P" or not column.colors:
                column = replace(column, dtype=dtype)
        elif column.encoded or column.kind == "bytes":
            column = Column(kind, dtype, (None, None, *pixel), column.nullable, encoded=True)
        elif column.kind not in ("image", kind) or (column.dtype, column.shape[2:]) != MODES[own]:
            raise UsageError(
                f"{place}: mode={own!r} is for encoded images, and column {name!r} is {column}, "
                "which needs no decoding. Leave it out, or open the image files themselves."
            )
        out[name] = replace(column, kind=kind, mode_given=True)
    return out

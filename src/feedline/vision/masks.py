"""Masks: one number for each pixel of an image, which no crop may mix with its neighbours."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core.arguments import integer
from feedline.core.errors import BadSampleError, UsageError, listing
from feedline.core.memory_pool import empty
from feedline.core.schema import ENCODED_MASK, Colors, Column, Schema
from feedline.vision import pillow
from feedline.vision.crops import Region
from feedline.vision.discarded import is_deep
from feedline.vision.modes import mode_of
from feedline.vision.opencv import opencv
from feedline.vision.png import decode_png, grey_step
from feedline.vision.regions import Pixels, inside
from feedline.vision.resample import nearest

_WORD = np.dtype(np.uint16)


def masks_in(schema: Schema) -> dict[str, Column]:
    return {name: column for name, column in schema.items() if column.kind == "mask"}


def mask_column(files: Iterable[Any], colors: Colors = ()) -> Column:
    """The column for masks like these files. It takes `colors` only if one is in colour."""
    column = ENCODED_MASK
    for data in files:
        with contextlib.suppress(BadSampleError), pillow.opened(data or b"") as image:
            if image.mode in ("RGB", "RGBA"):
                column = _with_colors(column, colors)
            elif is_deep(image):
                column = replace(column, dtype=_WORD)
    return column


def _with_colors(column: Column, colors: Colors) -> Column:
    wide = any(number > 255 for *_, number in colors)
    return replace(column, colors=colors, dtype=_WORD if wide else column.dtype)


def color_table(given: Any) -> Colors:
    """From "voc", a list of colours, or a dict from colours to numbers."""
    if isinstance(given, str) and given == "voc":
        # The bits of a number go to red, green and blue in turn, from the top.
        given = [
            [sum((n >> 3 * bit + part & 1) << 7 - bit for bit in range(3)) for part in range(3)]
            for n in range(256)
        ]
    with contextlib.suppress(TypeError, ValueError):
        pairs = given.items() if isinstance(given, Mapping) else zip(given, itertools.count())
        table = np.array([(*color, number) for color, number in pairs])
        sound = table.dtype.kind in "iu" and table.shape[1:] == (4,) and table.min() >= 0
        distinct = sound and len(np.unique(table[:, :3], axis=0)) == len(table)
        if distinct and table[:, :3].max() < 256 and table.max() < 1 << 16:
            return tuple(map(tuple, table.tolist()))
    raise UsageError(
        "colors must be a list of different colours, such as [(0, 0, 0), (128, 0, 0)], a dict "
        f'from colours to numbers below 65,536, or "voc". It is {repr(given)[:80]}.'
    )


def with_mask_options(schema: Schema, colors: Any, fill: Any, place: str) -> dict[str, Column]:
    """The options `colors` and `mask_fill` of `open`."""
    masks = masks_in(schema)
    if not masks or (colors is not None and not any(own.encoded for own in masks.values())):
        found = listing(f"{name} is {column}" for name, column in schema.items())
        raise UsageError(
            f"{place}: mask_fill= is for masks, and colors= for their files, but {found}. "
            'Declare one, as in media={"png": "mask"}, or leave the option out.'
        )
    out = dict(schema)
    for name, column in masks.items():
        if colors is not None and column.encoded:
            column = _with_colors(column, color_table(colors))
        if fill is not None:
            limits = np.iinfo(np.uint8 if column.dtype == bool else column.dtype)
            most = 1 if column.dtype == bool else limits.max
            if integer("mask_fill", fill, limits.min) > most:
                raise UsageError(
                    f"{place}: mask_fill={fill} does not fit column {name!r}, which is {column}. "
                    f"Choose one up to {most:,}."
                )
            column = replace(column, fill=int(fill))
        out[name] = column
    return out


def decode_mask(value: bytes | Pixels | None, column: Column, plain: bool = False) -> Pixels:
    """The file's own numbers, upright. With `plain`, Pillow alone reads it."""
    if value is None:
        raise BadSampleError("it is missing")
    if not isinstance(value, bytes):
        return value
    mode = "RGB" if column.colors else mode_of(column)
    pixels = None if plain else decode_png(value, mode)
    pixels = pillow.decode_plain(value, mode=mode) if pixels is None else pixels
    if column.colors:
        return _numbers_of(pixels, column.colors).astype(column.dtype, copy=False)
    return pixels // step if (step := grey_step(value)) > 1 else pixels


@functools.lru_cache(maxsize=16)
def _lookup(colors: Colors) -> tuple[Pixels, Pixels]:
    table = np.array(colors, np.uint32)
    keys = table[:, 0] | table[:, 1] << 8 | table[:, 2] << 16 | np.uint32(255 << 24)
    return np.sort(keys), table[np.argsort(keys), 3].astype(_WORD)


def _numbers_of(pixels: Pixels, colors: Colors) -> Pixels:
    known, numbers = _lookup(colors)
    keys = opencv().cvtColor(pixels, opencv().COLOR_RGB2RGBA).view("<u4").reshape(-1)
    # A mask is mostly long runs, so each run is looked up once.
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    found = np.searchsorted(known[:-1], keys[starts])
    if len(strays := starts[known[found] != keys[starts]]):
        y, x = divmod(int(strays[0]), pixels.shape[1])
        color = tuple(pixels[y, x].tolist())
        raise BadSampleError(f"it has the colour {color} at x={x}, y={y}. Add that to colors=")
    return np.repeat(numbers[found], np.diff(starts, append=len(keys))).reshape(pixels.shape[:2])


def cropped_mask(mask: Pixels, region: Region | None, fill: int, out: Pixels | None) -> Pixels:
    """The mask's region, with `fill` outside the image, and in `out` if it fits that."""
    if region is None:
        return np.require(mask, requirements="W")
    if out is None or (out.shape, out.dtype) != (region.size, mask.dtype):
        out = empty(region.size, mask.dtype)
    found = inside(region, *mask.shape)
    if found is None or found[0].size != region.size:
        out.fill(fill)
    if found is not None:
        nearest(mask, found[0], out[found[1]])
    return out


def mirrored_mask(name: str, value: Any, size: tuple[int, ...]) -> Pixels:
    mask = np.asarray(value)
    if mask.ndim != 2 and mask.shape[:2] != size:
        raise UsageError(
            f"The mask {name!r} has the shape {mask.shape}, and a flip takes (height, width). "
            "Put Flip before whatever reshapes it."
        )
    if mask.ndim == 2 and mask.size and mask.dtype in (np.uint8, _WORD):
        return opencv().flip(mask, 1)  # type: ignore[no-any-return]
    return mask[:, ::-1].copy()

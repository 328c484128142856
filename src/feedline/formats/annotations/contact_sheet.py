"""A contact sheet: a few images with their boxes, masks and names."""

from __future__ import annotations

import colorsys
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from feedline.core.errors import StorageError, explain

MOST_TILES = 16
_SIDE, _GAP, _CAPTION = 400, 8, 20
_PAPER, _INK = (32, 32, 36), (235, 235, 235)


@dataclass(frozen=True)
class Tile:
    """`pixels` are uint8, RGB or grey, and None for a sample that cannot be read."""

    caption: str
    pixels: Any
    boxes: Any = ()
    labels: Any = ()
    mask: Any = None


def save_sheet(tiles: Sequence[Tile], classes: Sequence[str] | None, path: Any) -> None:
    across = max(1, math.ceil(math.sqrt(len(tiles))))
    drawn = [_drawn(tile, dict(enumerate(classes or ()))) for tile in tiles]
    rows = [drawn[first : first + across] for first in range(0, len(drawn), across)]
    heights = [max(each.height for each in row) + _GAP for row in rows]
    sheet = Image.new("RGB", (across * (_SIDE + _GAP) + _GAP, sum(heights) + _GAP), _PAPER)
    for number, each in enumerate(drawn):
        row, column = divmod(number, across)
        sheet.paste(each, (_GAP + column * (_SIDE + _GAP), _GAP + sum(heights[:row])))
    try:
        sheet.save(path)
    except OSError as error:
        cause = error.strerror or explain(error)
        raise StorageError(f"{os.fspath(path)} cannot be written: {cause}.") from error


def _colour(label: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep neighbouring classes far apart in hue."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.7, 1))


def _under_mask(picture: Image.Image, mask: Any) -> Image.Image:
    """Each number but 0 tints its pixels, and has a line around them."""
    scaled = Image.fromarray(mask.astype(np.int32)).resize(picture.size, Image.Resampling.NEAREST)
    numbers = np.asarray(scaled)
    used, which = np.unique(numbers, return_inverse=True)
    # A COCO mask has the label plus 1, and so gets its box's colour.
    tints = np.array([_colour(n - 1) for n in used.tolist()])[which.reshape(numbers.shape)]
    around = np.pad(numbers, 1, "edge")
    sides = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    cover = (np.where((np.array(sides) != numbers).any(axis=0), 1, 0.5) * (numbers != 0))[..., None]
    return Image.fromarray((np.asarray(picture) * (1 - cover) + tints * cover).astype(np.uint8))


def _drawn(tile: Tile, classes: dict[int, str]) -> Image.Image:
    font = ImageFont.load_default(12)
    if tile.pixels is None or not tile.pixels.size:
        picture, scale = Image.new("RGB", (_SIDE, _SIDE // 2), (90, 30, 30)), 1.0
    else:
        picture = Image.fromarray(tile.pixels).convert("RGB")
        scale = _SIDE / max(picture.size)
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        how = Image.Resampling.NEAREST if scale > 2 else Image.Resampling.BILINEAR
        picture = picture.resize(size, how)
        if tile.mask is not None:
            picture = _under_mask(picture, tile.mask)
    pen = ImageDraw.Draw(picture)
    for number, box in enumerate(tile.boxes):
        x, y, w, h = (min(max(float(value) * scale, -_SIDE), 2 * _SIDE) for value in box)
        if not (w >= 0 and h >= 0 and math.isfinite(x + y)):
            continue
        label: Any = tile.labels[number] if number < len(tile.labels) else ""
        colour = _colour(label if isinstance(label, int) else 0)
        pen.rectangle((x, y, x + w, y + h), outline=colour, width=2)
        if name := " ".join(str(classes.get(label, label)).split())[:40]:
            width = pen.textlength(name, font) + 4
            left, top = max(0, min(x, picture.width - width)), y - 14 if y >= 14 else y
            pen.rectangle((left, top, left + width, top + 14), fill=colour)
            pen.text((left + 2, top), name, (0, 0, 0), font)
    out = Image.new("RGB", (_SIDE, picture.height + _CAPTION), _PAPER)
    out.paste(picture, (0, _CAPTION))
    ImageDraw.Draw(out).text((0, 3), " ".join(tile.caption.split())[:200], _INK, font)
    return out

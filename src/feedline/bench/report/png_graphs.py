"""Graphs as PNG files.

A result has up to hundreds of graphs, and a matplotlib figure takes several times as long as
boxes and text placed with Pillow. So matplotlib gives only its font and its colours.
"""

from __future__ import annotations

import functools
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from feedline.bench.report.axis_ticks import (
    figure,
    linear_ticks,
    log_range,
    log_share,
    log_ticks,
    short,
)
from feedline.bench.report.dsi_graph_plan import MARK, Bars, Caption, HeatMap, Value
from feedline.core.arguments import printable

_INK, _DIM, _GRID, _BAR, _WARN = "#1b2430", "#5b6675", "#e3e7ec", "#4c8fd1", "#b3400a"
_MARGIN, _TOP, _WIDTH = 20, 76, 720
_LONGEST_LABEL = 28
_HEAT = matplotlib.colormaps["YlOrRd"]


def draw_all(graphs: Iterable[Bars | HeatMap]) -> dict[Bars | HeatMap, bytes]:
    """Each graph as a PNG. Equal graphs are drawn once."""
    return {g: _bars(g) if isinstance(g, Bars) else _heat_map(g) for g in dict.fromkeys(graphs)}


@functools.cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)


@functools.lru_cache(1024)
def _lettering(text: str, size: int = 13, bold: bool = False) -> Image.Image:
    """Render text as a mask, with its baseline at `size`. Names and ticks recur in most graphs."""
    font = _font(size, bold)
    mask = Image.new("L", (math.ceil(font.getlength(text)) + 1, 2 * size))
    ImageDraw.Draw(mask).text((0, size), text, 255, font, anchor="ls")
    return mask


def _width(text: str, size: int = 13) -> int:
    return _lettering(text, size, False).width


class _Canvas:
    """An image that grows to hold boxes and text, placed in pixels from the top left."""

    def __init__(self) -> None:
        self._marks: list[tuple[Any, tuple[int, int, int, int], Image.Image | None]] = []

    def box(self, x: float, y: float, width: float, height: float, colour: Any) -> None:
        corners = (round(x), round(y), round(x + width), round(y + height))
        self._marks.append((colour, corners, None))

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: int = 13,
        colour: str = _INK,
        *,
        bold: bool = False,
        align: float = 0,
    ) -> int:
        """`y` is the baseline, and `align` the share that lies left of `x`. Returns its end."""
        mask = _lettering(text, size, bold)
        x, y = round(x - align * mask.width), round(y - size)
        self._marks.append((colour, (x, y, x + mask.width, y + mask.height), mask))
        return x + mask.width

    def png(self) -> bytes:
        right, bottom = (max(box[side] for _, box, _ in self._marks) for side in (2, 3))
        image = Image.new("RGB", (max(_WIDTH, right + _MARGIN), bottom + 8), "white")
        for mark in self._marks:
            image.paste(*mark)
        info, file = PngImagePlugin.PngInfo(), io.BytesIO()
        info.add_text("Software", MARK)
        image.save(file, "PNG", compress_level=1, pnginfo=info)
        return file.getvalue()


def _line(text: str, longest: int = _LONGEST_LABEL) -> str:
    """A long name loses its middle, since names often differ only at the end."""
    text = printable(text).replace("\n", " ")
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 + 1 :]}"


def _captioned(canvas: _Canvas, caption: Caption, values: Sequence[Value], bottom: float) -> bytes:
    single = "? is a single round." * any(value.text.endswith("?") for value in values)
    canvas.text(_MARGIN, 32, _line(caption.title, 90), 16, bold=True)
    left = _MARGIN
    if caption.synthetic:
        left = canvas.text(left, 54, "Synthetic data", 13, _WARN, bold=True) + 12
    canvas.text(left, 54, _line(caption.subtitle, 140), 13, _DIM)
    if footnote := f"{caption.footnote} {single}".strip():
        canvas.text(_MARGIN, bottom + 24, footnote, 11, _DIM)
    return canvas.png()


def _bars(graph: Bars) -> bytes:
    canvas, names, row = _Canvas(), [_line(name) for name in graph.names], 28
    left = _MARGIN + max(map(_width, names)) + 10
    span, bottom = _WIDTH - left - 140, _TOP + row * len(names)
    ticks = linear_ticks(max(value.mean + (value.deviation or 0) for value in graph.values))
    scale = span / ticks[-1]
    for tick in ticks:
        canvas.box(left + tick * scale, _TOP - 4, 1, bottom - _TOP + 8, _GRID)
        canvas.text(left + tick * scale, bottom + 19, short(tick), 11, _DIM, align=0.5)
    for number, (name, value) in enumerate(zip(names, graph.values, strict=True)):
        middle, end, text = _TOP + row * (number + 0.5), value.mean * scale, value.text
        canvas.text(left - 10, middle + 5, name, align=1)
        canvas.box(left, middle - 10, max(1, end), 20, _BAR)
        if value.deviation is not None:
            start, end = max(0, end - value.deviation * scale), end + value.deviation * scale
            canvas.box(left + start, middle, end - start, 1, _INK)
            for x in (start, end):
                canvas.box(left + x, middle - 4, 1, 9, _INK)
            decimals = len(text.partition(".")[2])
            text += f" ± {value.deviation:,.{decimals}f}"
        canvas.text(left + end + 8, middle + 5, text, 12)
    return _captioned(canvas, graph.caption, graph.values, bottom + 19)


def _heat(share: float) -> tuple[int, ...]:
    return tuple(map(int, _HEAT(share, bytes=True)[:3]))


def _heat_map(graph: HeatMap) -> bytes:
    canvas = _Canvas()
    rows, columns = [_line(name) for name in graph.rows], [_line(name) for name in graph.columns]
    # Two lines keep a name such as tfrecord_single within its column.
    heads = [name.replace("_", "_\n", 1) if len(name) > 8 else name for name in columns]
    wide = max(66, *(_width(part, 12) + 10 for head in heads for part in head.split("\n")))
    left, high = _MARGIN + max(map(_width, rows)) + 10, 42
    top = _TOP + (32 if any("\n" in head for head in heads) else 18)
    values = [value for row in graph.values for value in row if value]
    low, peak = log_range([value.mean for value in values if value.mean > 0] or [1.0])
    for number, head in enumerate(heads):
        for line, part in enumerate(reversed(head.split("\n"))):
            canvas.text(left + wide * (number + 0.5), top - 9 - 14 * line, part, 12, align=0.5)
    for number, (name, row) in enumerate(zip(rows, graph.values, strict=True)):
        y = top + high * number
        canvas.text(left - 10, y + 25, name, align=1)
        for column, value in enumerate(row):
            x = left + wide * column
            share = log_share(value.mean, low, peak) if value else 0.0
            canvas.box(x, y, wide - 2, high - 2, _heat(share) if value else "#f1f3f5")
            if value is None:
                canvas.text(x + wide / 2, y + 25, "n/a", 11, _DIM, align=0.5)
            elif text := value.text if graph.labelled else "?" * (value.deviation is None):
                ink = "white" if share > 0.62 else _INK
                canvas.text(x + wide / 2, y + 25, text, 12, ink, align=0.5)
    y, span, steps = top + high * len(rows) + 14, 360, 60
    for step in range(steps):
        canvas.box(left + span * step / steps, y, span / steps, 12, _heat((step + 0.5) / steps))
    ticks = log_ticks(low, peak)
    for tick in ticks:
        x = left + round((span - 1) * log_share(tick, low, peak))
        canvas.box(x, y + 12, 1, 4, _DIM)
        canvas.text(x, y + 29, short(tick) if ticks[2:] else figure(tick), 11, _DIM, align=0.5)
    canvas.text(left + span + 12, y + 11, "log scale", 11, _DIM)
    return _captioned(canvas, graph.caption, values, y + 29)

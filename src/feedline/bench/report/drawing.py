"""Graphs as PNG files.

Everything is placed in pixels on one figure without axes. Building an axis and its ticks takes
longer than all the rest, and a result has up to hundreds of graphs.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from PIL import Image, PngImagePlugin

from feedline.bench.report.graphs import MARK, Bars, Caption, HeatMap, Value
from feedline.bench.report.scales import (
    figure,
    linear_ticks,
    log_range,
    log_share,
    log_ticks,
    short,
)
from feedline.core.arguments import printable

_INK, _DIM, _GRID, _BAR, _WARN = "#1b2430", "#5b6675", "#e3e7ec", "#4c8fd1", "#b3400a"
_MARGIN, _TOP = 20, 76
_LONGEST_LABEL = 28


def draw_all(graphs: Iterable[Bars | HeatMap]) -> dict[Bars | HeatMap, bytes]:
    """Equal graphs, as of a consumer without return types, are drawn once."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # The user's own style may ask for LaTeX or a black ground.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        sheet = _Sheet()
        return {
            graph: _bars(sheet, graph) if isinstance(graph, Bars) else _heat_map(sheet, graph)
            for graph in dict.fromkeys(graphs)
        }


class _Sheet:
    """Boxes, and text above them. The origin is at the top left."""

    def __init__(self) -> None:
        self._figure = Figure(dpi=72)  # A point is a pixel.
        self._canvas: Any = FigureCanvasAgg(self._figure)
        self._place = Affine2D()
        self._boxes: list[tuple[list[tuple[float, float]], Any]] = []
        self._texts: list[Text] = []
        self._widths: dict[tuple[str, int, str], float] = {}

    def box(self, x: float, y: float, width: float, height: float, colour: Any) -> None:
        x, y, right, bottom = round(x), round(y), round(x + width), round(y + height)
        self._boxes.append(([(x, y), (right, y), (right, bottom), (x, bottom)], colour))

    def text(
        self, x: float, y: float, text: str, size: int = 13, colour: str = _INK, **style: Any
    ) -> None:
        """`y` is the baseline."""
        style |= {"size": size, "color": colour, "parse_math": False, "transform": self._place}
        self._texts.append(Text(x, y, text, **style))

    def width(self, text: str, size: int = 13, weight: str = "normal") -> float:
        if (text, size, weight) not in self._widths:
            font = FontProperties(size=size, weight=weight)
            measure = self._canvas.get_renderer().get_text_width_height_descent
            self._widths[text, size, weight] = measure(text, font, ismath=False)[0]
        return self._widths[text, size, weight]

    def finish(self, width: float, height: float) -> bytes:
        self._figure.set_size_inches((int(width) + 0.5) / 72, (int(height) + 0.5) / 72)
        self._place.clear().scale(1, -1).translate(0, int(height))
        renderer = self._canvas.get_renderer()
        renderer.clear()
        self._figure.patch.draw(renderer)
        corners, colours = zip(*self._boxes, strict=True)
        boxes = PolyCollection(corners, facecolors=colours, linewidths=0, transform=self._place)
        for artist in (boxes, *self._texts):
            artist.set_figure(self._figure)
            artist.draw(renderer)
        self._boxes, self._texts = [], []
        info, file = PngImagePlugin.PngInfo(), io.BytesIO()
        info.add_text("Software", MARK)
        image = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
        image.save(file, "PNG", compress_level=1, pnginfo=info)
        return file.getvalue()


def _line(text: str, longest: int = _LONGEST_LABEL) -> str:
    """A long name loses its middle, since names often differ only at the end."""
    text = printable(text).replace("\n", " ")
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 + 1 :]}"


def _captioned(
    sheet: _Sheet, caption: Caption, values: Sequence[Value], width: float, bottom: float
) -> bytes:
    single = "? is a single round." * any(value.text.endswith("?") for value in values)
    footnote = f"{caption.footnote} {single}".strip()
    title, subtitle = _line(caption.title, 90), _line(caption.subtitle, 140)
    sheet.text(_MARGIN, 32, title, 16, weight="bold")
    left: float = _MARGIN
    if caption.synthetic:
        sheet.text(left, 54, "Synthetic data", 13, _WARN, weight="bold")
        left += sheet.width("Synthetic data", 13, "bold") + 12
    sheet.text(left, 54, subtitle, 13, _DIM)
    if footnote:
        bottom += 24
        sheet.text(_MARGIN, bottom, footnote, 11, _DIM)
    ends = (
        _MARGIN + sheet.width(title, 16, "bold"),
        left + sheet.width(subtitle),
        _MARGIN + sheet.width(footnote, 11),
    )
    return sheet.finish(max(width, max(ends) + _MARGIN), bottom + 16)


def _bars(sheet: _Sheet, graph: Bars) -> bytes:
    names, row, width = [_line(name) for name in graph.names], 28, 720
    left = _MARGIN + max(map(sheet.width, names)) + 10
    span, bottom = width - left - 140, _TOP + row * len(names)
    ticks = linear_ticks(max(value.mean + (value.deviation or 0) for value in graph.values))
    scale = span / ticks[-1]
    for tick in ticks:
        sheet.box(left + tick * scale, _TOP - 4, 1, bottom - _TOP + 8, _GRID)
        sheet.text(left + tick * scale, bottom + 19, short(tick), 11, _DIM, ha="center")
    for number, (name, value) in enumerate(zip(names, graph.values, strict=True)):
        middle, end, text = _TOP + row * (number + 0.5), value.mean * scale, value.text
        sheet.text(left - 10, middle + 5, name, ha="right")
        sheet.box(left, middle - 10, max(1, end), 20, _BAR)
        if value.deviation is not None:
            start, end = max(0, end - value.deviation * scale), end + value.deviation * scale
            sheet.box(left + start, middle, end - start, 1, _INK)
            for x in (start, end):
                sheet.box(left + x, middle - 4, 1, 9, _INK)
            decimals = len(text.partition(".")[2])
            text += f" ± {value.deviation:,.{decimals}f}"
        sheet.text(left + end + 8, middle + 5, text, 12)
    return _captioned(sheet, graph.caption, graph.values, width, bottom + 19)


def _heat_map(sheet: _Sheet, graph: HeatMap) -> bytes:
    rows, columns = [_line(name) for name in graph.rows], [_line(name) for name in graph.columns]
    # Two lines keep a name such as tfrecord_single within its column.
    heads = [name.replace("_", "_\n", 1) if len(name) > 8 else name for name in columns]
    wide = max(66, *(sheet.width(part, 12) + 10 for head in heads for part in head.split("\n")))
    left, high = _MARGIN + max(map(sheet.width, rows)) + 10, 42
    top = _TOP + (32 if any("\n" in head for head in heads) else 18)
    values = [value for row in graph.values for value in row if value]
    low, peak = log_range([value.mean for value in values if value.mean > 0] or [1.0])
    colours = matplotlib.colormaps["YlOrRd"]
    for number, head in enumerate(heads):
        for line, part in enumerate(reversed(head.split("\n"))):
            sheet.text(left + wide * (number + 0.5), top - 9 - 14 * line, part, 12, ha="center")
    for number, (name, row) in enumerate(zip(rows, graph.values, strict=True)):
        y = top + high * number
        sheet.text(left - 10, y + 25, name, ha="right")
        for column, value in enumerate(row):
            x = left + wide * column
            share = log_share(value.mean, low, peak) if value else 0.0
            sheet.box(x, y, wide - 2, high - 2, colours(share) if value else "#f1f3f5")
            if value is None:
                sheet.text(x + wide / 2, y + 25, "n/a", 11, _DIM, ha="center")
            elif text := value.text if graph.labelled else "?" * (value.deviation is None):
                ink = "white" if share > 0.62 else _INK
                sheet.text(x + wide / 2, y + 25, text, 12, ink, ha="center")
    y, span, steps = top + high * len(rows) + 14, 360, 60
    for step in range(steps):
        sheet.box(left + span * step / steps, y, span / steps, 12, colours((step + 0.5) / steps))
    ticks = log_ticks(low, peak)
    for tick in ticks:
        x = left + (span - 1) * log_share(tick, low, peak)
        sheet.box(x, y + 12, 1, 4, _DIM)
        sheet.text(x, y + 29, short(tick) if ticks[2:] else figure(tick), 11, _DIM, ha="center")
    sheet.text(left + span + 12, y + 11, "log scale", 11, _DIM)
    width = left + max(wide * len(columns), span + 70) + _MARGIN
    return _captioned(sheet, graph.caption, values, width, y + 29)

"""The vertices and triangles in OBJ text."""

from __future__ import annotations

import codecs
import re
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices, ranges
from feedline.core.rows_by_column import Sample

_SMALL_BYTES = 4096
"""Below this, a loop over lines is quicker than the many small NumPy calls."""
_MOST_DIGITS = 18


def _statements(data: bytes) -> bytes:
    """One statement on each line, without comments. Line numbers are kept."""
    if b"\0" in data:
        raise BadSampleError("it is no OBJ text in ASCII or UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"#" in data:
        data = re.sub(rb"#[^\n]*", b"", data)
    if b"\\" in data:
        data = re.sub(rb"(?m)^(?:[^\n]*\\[ \t]*\n)+[^\n]*", _on_one_line, data)
    return data


def _on_one_line(match: re.Match[bytes]) -> bytes:
    line, breaks = re.subn(rb"\\[ \t]*\n", b" ", match[0])
    return line + b"\n" * breaks


def parse_lines(data: bytes) -> Sample:
    """Line by line: the oracle, and what names the line of an error."""
    verts: list[tuple[float, float, float]] = []
    faces: list[tuple[int, int, int]] = []
    highest = (-1, 0)
    for number, line in enumerate(_statements(data).split(b"\n"), 1):
        words = line.split()
        if not words:
            continue
        try:
            if words[0] == b"v":
                verts.append((float(words[1]), float(words[2]), float(words[3])))
            elif words[0] == b"f":
                given = [int(word.partition(b"/")[0]) for word in words[1:]]
                corners = [n - 1 if n >= 0 else len(verts) + n for n in given]
                if len(corners) < 3 or min(corners) < 0:
                    raise ValueError
                if max(corners) > highest[0]:
                    highest = (max(corners), number)
                for n in range(2, len(corners)):
                    faces.append((corners[0], corners[n - 1], corners[n]))
        except (ValueError, IndexError):
            what = "three numbers" if words[0] == b"v" else "three or more vertices, counted from 1"
            text = line.strip()[:60].decode(errors="replace")
            raise BadSampleError(f"line {number}, {text!r}, does not give {what}") from None
    if highest[0] >= len(verts):
        raise BadSampleError(
            f"line {highest[1]} names vertex {highest[0] + 1}, and the file has {len(verts)}"
        )
    return _mesh(np.array(verts, np.float64), np.array(faces, np.int64))


def _mesh(verts: Any, faces: Any) -> Sample:
    with np.errstate(over="ignore"):
        return {"verts": verts.astype(np.float32).reshape(-1, 3), "faces": faces.reshape(-1, 3)}


def parse(data: bytes) -> Sample:
    """All words at once. Whatever is unusual is left to `parse_lines`."""
    if len(data) >= _SMALL_BYTES:
        try:
            return parse_words(data)
        except ValueError:
            pass
    return parse_lines(data)


def parse_words(data: bytes) -> Sample:
    text = np.frombuffer(b"\n" + _statements(data) + b"\n", np.uint8)
    blank = (text == ord(" ")) | (text - np.uint8(ord("\t")) < 5)
    limits = np.flatnonzero(blank[1:] != blank[:-1]) + 1
    starts, stops = limits[::2], limits[1::2]
    after_breaks = np.searchsorted(starts, np.flatnonzero(text == ord("\n")))
    counts = np.diff(after_breaks) - 1
    heads, counts = after_breaks[:-1][counts >= 0], counts[counts >= 0]
    letters = text[starts[heads]] * (stops[heads] - starts[heads] == 1)
    is_vertex, is_face = letters == ord("v"), letters == ord("f")
    if (counts[is_vertex | is_face] < 3).any():
        raise ValueError
    verts = _floats(text, limits, (heads[is_vertex, None] + np.arange(1, 4)).reshape(-1))
    sizes = counts[is_face]
    corners = _leading_integers(text, starts[ranges(heads[is_face] + 1, sizes)])
    if corners.min(initial=0) < 0:
        defined = np.repeat(np.cumsum(is_vertex)[is_face], sizes)
        corners += (corners < 0) * (defined + 1)
    corners -= 1
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(verts) // 3:
        raise ValueError
    if (sizes > 3).any():
        firsts = np.cumsum(sizes) - sizes
        seconds = ranges(firsts + 1, sizes - 2)
        corners = corners[np.column_stack([np.repeat(firsts, sizes - 2), seconds, seconds + 1])]
    return _mesh(verts, corners)


def _floats(text: Any, limits: Indices, words: Indices) -> Any:
    """Arrow rounds as Python does, several times as fast, and without the GIL."""
    import pyarrow as pa

    if not len(words):
        return np.empty(0)
    buffers = [None, pa.py_buffer(limits), pa.py_buffer(text)]
    words_and_gaps = pa.Array.from_buffers(pa.large_string(), len(limits) - 1, buffers)
    picked = pa.Array.from_buffers(pa.int64(), len(words), [None, pa.py_buffer(2 * words)])
    numbers = words_and_gaps.take(picked).cast(pa.float64())
    return np.frombuffer(numbers.buffers()[1], np.float64, len(words))


def _leading_integers(text: Any, starts: Indices) -> Indices:
    """The number before each word's first slash. One without digits is 0, which is no vertex."""
    negative = text[starts] == ord("-")
    at, values = starts + negative, np.zeros(len(starts), np.int64)
    for _ in range(_MOST_DIGITS):
        byte = text.take(at)
        digits = byte - np.uint8(ord("0"))
        going = digits < 10
        if not going.any():
            break
        values = np.where(going, values * 10 + digits, values)
        at += going
    if not np.isin(byte, list(b"/ \t\n")).all():
        raise ValueError
    return np.where(negative, -values, values)

"""Reading a file that holds plain UTF-8 in place."""

from __future__ import annotations

import numpy as np

from feedline.core.store import File
from feedline.formats.csv.cutting import Window
from feedline.formats.csv.dialect import Bytes
from feedline.formats.csv.encoding import resolve
from feedline.stores.compressed import HEAD_BYTES, compression_of

PASS_BYTES = 4 << 20
"""The pieces of a pass in stored order. With smaller ones, more batches span two."""


def plain_start(file: File, encoding: str | None) -> int | None:
    """Where the content starts, if the file stores it as it is."""
    head = file.read(0, min(file.size, HEAD_BYTES))
    found, mark = resolve(head, encoding)
    return mark if found == "utf-8" and compression_of(head) == "none" else None


def mapped_window(file: File, start: int) -> Window:
    def window(offset: int, length: int) -> Bytes:
        offset += start
        length = min(length, file.size - offset)
        return np.frombuffer(file.view([(offset, length)]), np.uint8)[offset:][:length]

    return window

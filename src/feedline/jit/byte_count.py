"""Counting a byte, or line ends. Importing this loads Numba."""

from __future__ import annotations

import numpy as np
from numba import types
from numpy.typing import NDArray

from feedline.jit.addresses import BYTES
from feedline.jit.compiling import entry_point

U = np.uint64
LF, CR = b"\n\r"


def _count(data: NDArray[np.uint8], letter: int) -> int:
    """For LF, a lone CR counts too. Sums of one byte let the compiler use whole vectors."""
    wanted, total = np.uint8(letter), 0
    for first in range(0, len(data) - 128, 128):
        found = np.uint8(0)
        for step in range(128):
            own, following = data[U(first + step)], data[U(first + step + 1)]
            lone = (own == np.uint8(CR)) & (following != np.uint8(LF)) & (letter == LF)
            found = np.uint8(found + np.uint8((own == wanted) | lone))
        total += int(np.int64(found))
    for at in range(max(0, len(data) - 1) // 128 * 128, len(data)):
        alone = at + 1 == len(data) or data[at + 1] != LF
        total += data[at] == wanted or (letter == LF and data[at] == CR and alone)
    return total


count = entry_point(_count, (BYTES.copy(readonly=True), types.int64))

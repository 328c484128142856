"""Buffers for bytes that are read and then copied out, which are used again once let go."""

from __future__ import annotations

import contextlib
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

_SIZES = range(256 * 1024, 16 << 20)
_spare: deque[NDArray[np.uint8]] = deque(maxlen=4)


def scratch(size: int) -> NDArray[np.uint8]:
    """Like `np.empty`. Touching fresh pages costs more than reading cached bytes into them."""
    if size not in _SIZES:
        return np.empty(size, np.uint8)
    memory = None
    with contextlib.suppress(IndexError):
        memory = _spare.pop()
    if memory is None or len(memory) < size:
        memory = np.empty(size + size // 8, np.uint8)
    # Through a memoryview, so that every view keeps `buffer` alive, and not just `memory`.
    buffer = np.frombuffer(memory.data, np.uint8, size)
    weakref.finalize(buffer, _spare.append, memory)
    return buffer

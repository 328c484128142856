"""Many reads of one file without the GIL, which Python would take back after each."""

from __future__ import annotations

from typing import Any

from numba import types

from feedline.core import addresses as at
from feedline.core.compiling import entry_point
from feedline.core.system_calls import read_fully


def _read_runs(descriptor: int, out: Any, limits: Any, offsets: Any) -> bool:
    for run in range(min(len(offsets), len(limits) - 1)):
        first, stop = limits[run], limits[run + 1]
        if not 0 <= first <= stop <= len(out):
            return False
        if not read_fully(descriptor, offsets[run], stop - first, at.address(out) + first):
            return False
    return len(offsets) == len(limits) - 1


_NUMBERS = types.int64[::1]
read_runs = entry_point(_read_runs, (types.int64, types.uint8[::1], _NUMBERS, _NUMBERS))
"""Whether it could fill the parts of `out` between the `limits`, each from its offset."""

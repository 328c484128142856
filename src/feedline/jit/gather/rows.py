"""Gathering scattered rows: long ones by system calls, short ones from memory or a mapping."""

from __future__ import annotations

from typing import Any

from feedline.jit import addresses as at
from feedline.jit.system_calls import read_fully

_LINE = 64
_AHEAD_BYTES = 8192
_LEAST_STREAMED = 512
"""Shorter rows hold too few whole cache lines."""
_CACHED_BYTES = 2 << 20


def take_rows(table: Any, rows: Any, width: int, out: Any) -> None:
    """`table.reshape(-1, width).take(rows, 0, out, "clip")`.

    It asks for later rows while it copies, since the processor cannot guess them.
    What would not stay in the cache is written past it, which spares reading it first.
    """
    last, ahead = len(table) // width - 1, min(32, _AHEAD_BYTES // width + 1)
    streams = width >= _LEAST_STREAMED and len(out) >= _CACHED_BYTES
    for number in range(min(len(rows), len(out) // width) if last >= 0 else 0):
        source = at.within(table, min(max(rows[number], 0), last) * width, width)
        later = at.address(table) + rows[min(number + ahead, len(rows) - 1)] * width
        to = at.within(out, number * width, width)
        done = min(width, -to % _LINE) if streams else width
        for line in range(0, done + _LINE - 1, _LINE):
            at.prefetch_once(later + line)
        if done:
            at.copy(to, source, done)
        while done + _LINE <= width:
            at.prefetch_once(later + done)
            at.stream_line(to + done, source + done)
            done += _LINE
        if done < width:
            at.copy(to + done, source + done, width - done)
    at.fence()


def copy_runs(source: Any, runs: Any, out: Any) -> bool:
    """Whether all lay inside. The rows of `runs` are places in `out`, starts, and lengths."""
    for run in range(runs.shape[1]):
        place, start, length = runs[0, run], runs[1, run], runs[2, run]
        if min(place, start, length) < 0 or length > min(len(out) - place, len(source) - start):
            return False
        at.copy(at.within(out, place, length), at.within(source, start, length), length)
    return True


def read_runs(descriptor: int, out: Any, limits: Any, offsets: Any) -> bool:
    """Whether it could fill the parts of `out` between the `limits`, each from its offset.

    Python would take the GIL back after each run, and threads would then wait for each other.
    """
    for run in range(min(len(offsets), len(limits) - 1)):
        first, stop = limits[run], limits[run + 1]
        if not 0 <= first <= stop <= len(out):
            return False
        if not read_fully(descriptor, offsets[run], stop - first, at.address(out) + first):
            return False
    return len(offsets) == len(limits) - 1

"""From timed epochs of a subset to an epoch of the whole data."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

_CACHEABLE = 0.7
"""The share of memory that the page cache can be expected to get."""


def start_of(short: float, long: float, times: float, first_batch: float) -> float:
    """The seconds that an epoch costs whatever its length, from two of `times` different length.

    The wait for the first batch bounds it: a short epoch may also be slow for want of blocks to
    share between the workers, and that is no start.
    """
    return min(max(0.0, (times * short - long) / (times - 1)), first_batch)


def idle_part(first_batch: float, seconds: float, share: float) -> float:
    """The part of the wait for an epoch's first batch in which no batch was being made.

    The workers make this `share` of the epoch side by side, which is ready when that batch is.
    """
    if share >= 1:
        return 0.0
    return max(0.0, first_batch - (seconds - first_batch) * share / (1 - share))


def whole_epoch(seconds: float, start: float, timed_samples: int, samples: int) -> float:
    return start + (seconds - start) * samples / timed_samples


def cached_share(stored_bytes: float, memory_bytes: int) -> float:
    """The share of an epoch's reads that the page cache serves.

    It drops what was used longest ago, and each epoch has a new order, so the share is well
    below that of the data which fits: a half that fits serves 15% of the reads.
    """
    fits = _CACHEABLE * memory_bytes / max(1, stored_bytes)
    return 1.0 if fits >= 1 else fits + (1 - fits) * math.log(1 - fits)


def blended(warm: Sequence[float], cold: Sequence[float], cached: float) -> list[float]:
    """Rounds as they would be with this share cached. Without cold rounds, it is a lower bound."""
    if cached == 1 or not cold:
        return list(warm)
    if len(cold) < 2:
        warm = [statistics.fmean(warm)]
    pairs = zip(warm, cold, strict=False)
    return [cached * hit + (1 - cached) * max(hit, miss) for hit, miss in pairs]

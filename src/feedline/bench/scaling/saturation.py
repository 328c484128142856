"""Summing the readers' results for each count, and finding where throughput stops growing."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from feedline.bench.results_ranking import Entry
from feedline.bench.statistics import rate_interval, speedup

if TYPE_CHECKING:
    from feedline.bench.scaling.reader import ReaderResult

KIND = "readers"
_GAIN = 1.15
"""The least speed-up that counts as a gain from more readers."""
_BUSY = 0.75
_SHORT_SECONDS = 1.0


def cell_of(
    trials: Sequence[Sequence[ReaderResult]],
    nodes: Sequence[str],
    expected: tuple[int, int],
    cache: str,
    stored_bytes: int,
) -> Entry:
    """One reader count's cell. Trial 0 is checked against the `expected` count and digest."""
    mean, (check, *rounds) = statistics.fmean, trials
    samples, reason = expected[0], None
    if wrong := {sum(share.samples for share in trial) for trial in trials} - {samples}:
        reason = f"the shares hold {wrong.pop():,} samples, and the whole has {samples:,}"
    elif sum(share.digest for share in check) % 2**64 != expected[1]:
        reason = "the shares hold other values than the whole"

    def total(name: str) -> float | None:
        counts = [getattr(share, name) for trial in rounds for share in trial]
        return None if None in counts else sum(counts) / len(rounds)

    seconds, read = [trial[0].wall for trial in rounds], total("bytes_read")
    each = [
        {
            "reader": number,
            "node": node,
            "samples": own[0].samples,
            "seconds": [share.seconds for share in own],
            "samples_per_second": own[0].samples / mean(share.seconds for share in own),
        }
        for number, (node, own) in enumerate(zip(nodes, zip(*rounds, strict=True), strict=True))
    ]
    return {
        "readers": len(nodes),
        "nodes": len(set(nodes)),
        "hosts": len({share.host for share in check}),
        "status": "failed" if reason else "ok",
        "reason": reason,
        "verified": reason is None,
        "cache": cache,
        "cache_confirmed": (read or 0) >= stored_bytes / 2 if cache == "cold" else None,
        "samples": samples,
        "seconds": seconds,
        "samples_per_second": samples / mean(seconds),
        "interval": rate_interval(samples, seconds),
        "bytes_read": read,
        "requests": total("requests"),
        "cpu_seconds": total("cpu_seconds"),
        "cpu_busy": mean(map(_busiest, rounds)),
        "slowest": min(each, key=lambda reader: reader["samples_per_second"])["reader"],
        "each": each,
    }


def _busiest(shares: Sequence[ReaderResult]) -> float:
    """The CPU load of the busiest host, from 0 to 1. A container has only some of its cores."""
    own: Counter[str] = Counter()
    for share in shares:
        own[share.host] += share.cpu_seconds / share.wall / share.cores  # type: ignore[assignment]
    return min(1.0, max(*own.values(), *(share.busy for share in shares)))


def saturation(cells: Sequence[Entry]) -> dict[str, Any] | None:
    """The fewest readers that more do not beat, and what holds them back. None if it still grows.

    Only data that came from the storage, to hosts with cores to spare, says anything about it.
    """
    good = [cell for cell in cells if cell["verified"]]
    for number, cell in enumerate(good[:-1], 1):
        later = good[number:]
        gains = [speedup(cell["seconds"], other["seconds"]) for other in later]
        if any(gain >= _GAIN for gain, _ in gains):
            continue
        cached = cell["cache"] == "warm" or any(c["cache_confirmed"] is False for c in later)
        busy = all(other["cpu_busy"] >= _BUSY for other in later)
        return {
            "readers": cell["readers"],
            "samples_per_second": cell["samples_per_second"],
            "limit": "cpu" if busy else "unknown" if cached else "storage",
            "certain": all(interval and interval[1] < _GAIN**2 for _, interval in gains)
            and not _has_short_rounds([cell, *later]),
        }
    return None


def _has_short_rounds(cells: Sequence[Entry]) -> bool:
    return any(min(cell["seconds"]) < _SHORT_SECONDS for cell in cells)


def notes(cells: Sequence[Entry]) -> Iterator[str]:
    if cells[-1]["hosts"] == 1 < cells[-1]["readers"]:
        yield (
            "All readers ran on one host, and shared its cores, its cache and its network. "
            "This does not show what several machines get."
        )
    if cells[0]["cache"] == "warm":
        yield "The page cache was not emptied, so the data may not have come from the storage."
    if any(cell["cache_confirmed"] is False for cell in cells):
        yield (
            "Too little was read from storage for a cold cache. The files may lie on tmpfs or on a "
            "mount with its own cache, or only a few columns were read."
        )
    if _has_short_rounds(cells):
        yield "Some rounds took under a second, which mostly measures starting. Use more samples."

"""Where an epoch's time went, and what to change."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, replace

from feedline.core.ragged import Indices
from feedline.core.source import Times

_IDLE = "Your loop does next to no work, so it would wait for any loader. If that is as meant: "
_IDLE_SHARE = 0.02
_FED = 0.1
"""A consumer that waits for less than this share of its time is the bottleneck itself."""


@dataclass
class Tally:
    """Counted while an epoch runs."""

    batches: int = 0
    samples: int = 0
    first_batch: float = 0.0
    waited: float = 0.0
    consumer: float = 0.0
    times: Times = field(default_factory=Times)
    recent: deque[Indices] = field(default_factory=lambda: deque(maxlen=16))
    """The positions in some of the latest batches."""


@dataclass(frozen=True)
class Stats:
    """The latest epoch so far. Print it.

    `wait_seconds` includes `first_batch_seconds`. The three stages are summed over the workers.
    `bottleneck` is "fetch", "decode", "transform" or "consumer", or None before any batch.
    `blocks_per_batch` is how many blocks a shuffled batch has lately drawn on.
    Where the loader is the bottleneck, `command` benchmarks it, but for `command_lacks`.
    """

    batches: int
    samples: int
    workers: int
    wait_seconds: float
    first_batch_seconds: float
    consumer_seconds: float
    fetch_seconds: float
    decode_seconds: float
    transform_seconds: float
    bottleneck: str | None
    advice: str
    blocks_per_batch: float | None = None
    command: str | None = None
    command_lacks: tuple[str, ...] = ()

    @property
    def idle(self) -> bool:
        """Whether the loop does next to no work."""
        return bool(self.batches) and self.consumer_seconds < _IDLE_SHARE * self.wait_seconds

    def __str__(self) -> str:
        if self.bottleneck is None:
            return self.advice
        total = max(self.wait_seconds + self.consumer_seconds, 1e-9)

        def share(seconds: float) -> str:
            return f"{seconds:8.2f} s  {seconds / total:4.0%}"

        mixing = ""
        if self.blocks_per_batch is not None:
            mixing = f"  a batch draws on {self.blocks_per_batch:,.1f} blocks\n"
        command = f"\nTo find a faster way:\n  {self.command}" if self.command else ""
        if self.command_lacks:
            command += f"\nThat leaves out {'; '.join(self.command_lacks)}."
        return (
            f"{self.samples:,} samples in {self.batches:,} batches, {total:.2f} s "
            f"({self.samples / total:,.0f} samples/s), workers: {self.workers}\n"
            f"  waiting for data {share(self.wait_seconds)}"
            f"  (first batch {self.first_batch_seconds:.2f} s)\n"
            f"  your code        {share(self.consumer_seconds)}\n"
            f"  in the workers: fetch {self.fetch_seconds:.2f} s, "
            f"decode {self.decode_seconds:.2f} s, transform {self.transform_seconds:.2f} s\n"
            f"{mixing}Bottleneck: {self.bottleneck}. {self.advice}{command}"
        )


def summarise(tally: Tally, workers: int, processes: bool, cores: int, own_code: bool) -> Stats:
    """`own_code` says that fetching is a Python data set's `__getitem__`."""
    times = tally.times
    stages = {"fetch": times.fetch, "decode": times.decode, "transform": times.transform}
    bottleneck: str | None = max(stages, key=stages.__getitem__)
    # The first batch is always waited for, however slow the consumer.
    later = tally.waited - tally.first_batch
    fed = later < _FED * (later + tally.consumer) or tally.consumer > tally.waited
    if not tally.batches:
        bottleneck = None
    elif (not workers or fed) and tally.consumer > max(stages.values()) / max(1, workers):
        bottleneck = "consumer"
    stats = Stats(
        batches=tally.batches,
        samples=tally.samples,
        workers=workers,
        wait_seconds=tally.waited,
        first_batch_seconds=tally.first_batch,
        consumer_seconds=tally.consumer,
        fetch_seconds=times.fetch,
        decode_seconds=times.decode,
        transform_seconds=times.transform,
        bottleneck=bottleneck,
        advice=_advice(bottleneck, workers, processes, cores, own_code),
    )
    return replace(stats, advice=_IDLE + stats.advice) if stats.idle else stats


def _advice(
    bottleneck: str | None, workers: int, processes: bool, cores: int, own_code: bool
) -> str:
    if bottleneck is None:
        return "No batch has been delivered yet."
    if not workers:
        return "With workers=0 nothing is loaded while your code runs: leave out workers=."
    if bottleneck == "consumer":
        return "The loader keeps up, so a faster one would gain little."
    if bottleneck == "fetch" and own_code:
        return "Your data set's __getitem__ is slow. " + (
            "If it waits for storage, raise workers=."
            if processes
            else "If it computes, pass processes=True. If it waits for storage and is thread-safe, "
            "pass workers=8."
        )
    if bottleneck == "fetch":
        return (
            "Storage is slow. Raise workers= to keep more reads in flight, move the data to a "
            "faster disk, or let `feedline bench` find a format with fewer and smaller reads."
        )
    more = f" There are {cores} cores: raise workers=." if workers < cores else ""
    if bottleneck == "decode":
        return f"Let `feedline bench` find a format that is cheaper to decode, or add cores.{more}"
    if processes:
        return f"Make the transform cheaper, or move it to the accelerator.{more}"
    return (
        "If the transform is Python code that holds the GIL, pass processes=True. Otherwise make "
        "it cheaper, or do it for whole batches with batch_transform=."
    )

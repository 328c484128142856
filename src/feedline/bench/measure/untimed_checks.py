"""The untimed epochs that verify a cell against the source. Each runs in a fresh process."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.bench.consumers.base import CannotRun, Consumer, MakeWork, samples_in
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.bench.consumers.python import Pool
from feedline.bench.measure import verify
from feedline.bench.measure.fresh_processes import Tell
from feedline.core.errors import UsageError
from feedline.core.source import spread
from feedline.core.worker_count import available_cores


class TooSlow(CannotRun):
    """Its arguments are the reason, and the rate so far."""

    def __str__(self) -> str:
        return str(self.args[0])


def _paced(batches: Iterable[Any], samples: int, seconds: float) -> Iterator[Any]:
    """Pass batches on, and raise CannotRun once the epoch would take longer than `seconds`."""
    started, done, first = time.perf_counter(), 0, None
    for batch in batches:
        yield batch
        now = time.perf_counter()
        done += samples_in(batch)
        first = first or (now, done)
        if now - first[0] > 0.5:
            rate = (done - first[1]) / (now - first[0])
            if now - started + (samples - done) / max(rate, 1e-9) > seconds:
                reason = f"too slow for the budget, at about {rate:,.0f} samples/s"
                raise TooSlow(f"{reason} while being checked", rate)


def reference(make: MakeWork, images: list[str], tell: Tell) -> verify.Digest:
    """Digest the source as its format's own library reads it, in stored order and in full."""
    work = replace(make(), transform=None)
    size = max(1, min(4096, (1 << 20) // work.data._view.source.sample_bytes))
    work = replace(work, batch_size=min(size, 8) if images else size)
    threads = available_cores() if images and not work.data._view.source.hints.user_code else 0
    plain, pool = PlainReader(work, draft=False, shuffles=False), Pool(threads)
    if work.data.format == "python":
        probed = spread(len(work.data), 8)
        first, again = (
            verify.digest([plain.batch(probed, 0)], work.schema, [], 8) for _ in range(2)
        )
        if not np.array_equal(first.hashes, again.hashes):
            raise UsageError(
                "The data set gives other values each time, so no cell could be verified. "
                "Leave its random augmentation out, and pass that as --transform."
            )
    if plain.by_sample:
        batches = pool.map(lambda indices: plain.batch(indices, 0), plain.batch_orders(0))
    else:
        batches = plain.batches(pool.map(lambda block: plain.block(block, 0), plain.order(0)))
    return verify.digest(batches, work.schema, images, work.batch_size)


def check(
    kind: type[Consumer],
    make: MakeWork,
    expected: verify.Digest,
    images: list[str],
    seconds: float,
    tell: Tell,
) -> tuple[str, str]:
    """Verify one untimed epoch, without the transform. Returns its `reader` and `shuffle`."""
    work = replace(make(), transform=None, to="numpy")
    kind.prepare(work)
    with contextlib.closing(kind(work)) as consumer:
        batches = _paced(consumer._epoch_to_verify(), len(work.data), seconds)
        # An endless consumer is cut off once it has delivered too much.
        batches = itertools.islice(batches, len(work.data) + 1)
        found = verify.digest(batches, work.schema, images, work.batch_size)
        described = consumer.reader, consumer.shuffle
    verify.compare(expected.first(len(work.data)), found, work.workers or 0)
    return described


def affordable(make: MakeWork, rate: float, seconds: float, tell: Tell) -> int:
    """How many samples a slow cell gets: whole blocks, unless one alone takes far too long."""
    work = make()
    blocks = work.data._view.source.blocks
    wanted = min(len(work.data), max(2 * work.batch_size, int(rate * seconds)))
    last = blocks.holding(np.array([wanted - 1]))
    end = int((blocks.starts(last) + blocks.sizes(last))[0])
    return end if end <= 6 * wanted else wanted

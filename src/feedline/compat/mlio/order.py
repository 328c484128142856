"""MLIO's order: skip, cap, shard, sample and shuffle. None depends on where the pieces end."""

from __future__ import annotations

import secrets
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from feedline.compat.mlio.log import logger
from feedline.compat.mlio.params import DataReaderParams
from feedline.core.errors import NoLengthError
from feedline.core.ragged import Indices
from feedline.order.permutation import Permutation, derive, scramble
from feedline.order.plan import Epoch, IndexedRows, StreamPlan
from feedline.order.sharding import EpochSegment
from feedline.order.streaming import in_shuffled_windows

Stretches = Iterator[IndexedRows]
_BLOCK = 100


class InstanceOrder:
    """The engine's `Order` for a reader. Instances pass through `first` before any is skipped."""

    def __init__(self, params: DataReaderParams, first: Callable[[Stretches], Stretches]) -> None:
        self._params = params
        self._first = first
        self._seed = secrets.randbits(64) if params.shuffle_seed is None else params.shuffle_seed

    def length(self, epoch: Epoch, segment: EpochSegment) -> int:
        raise NoLengthError("A data reader has no length.")

    def plan(self, epoch: Epoch, segments: Sequence[EpochSegment], rank: int) -> StreamPlan:
        return StreamPlan(segments[-1], lambda given: self._arranged(epoch.number, given))

    def _arranged(self, epoch: int, given: Stretches) -> Stretches:
        params = self._params
        given = _share(params, self._first(given))
        if params.sample_ratio is not None:
            given = _sampled(params.sample_ratio, derive(self._seed, "sample"), given)
        if params.shuffle_instances:
            key = derive(self._seed, "shuffle", epoch * bool(params.reshuffle_each_epoch))
            window = params.shuffle_window
            given = (_through_window if window else in_shuffled_windows)(
                window or sys.maxsize, key, given
            )
        count = 0
        for stretch in given:
            count += stretch.rows.size
            if stretch.rows.size:
                yield stretch
        last, size = params.last_example_handling.name, params.batch_size
        if count % size and last.endswith("_WARN"):
            fate = "dropped" if last == "DROP_WARN" else "padded"
            logger.warning(
                "The last example has %d of %d instances, and is %s.", count % size, size, fate
            )


def _share(params: DataReaderParams, given: Stretches) -> Stretches:
    start, cap = params.num_instances_to_skip, params.num_instances_to_read
    stop, step = sys.maxsize if cap is None else start + cap, max(1, params.num_shards)
    wanted, seen = start + (params.shard_index if step > 1 else 0), 0
    while wanted < stop and (stretch := next(given, None)):
        rows = range(wanted - seen, min(stretch.rows.size, stop - seen), step)
        if len(rows) == stretch.rows.size:
            yield stretch
        elif rows:
            yield stretch.take(np.arange(rows.start, rows.stop, step))
        wanted, seen = wanted + step * len(rows), seen + stretch.rows.size


def _draws(key: int, start: int, stop: int) -> np.typing.NDArray[np.uint64]:
    return scramble(scramble(np.arange(start, stop, dtype=np.uint64)) ^ np.uint64(key % 2**64))


def _sampled(ratio: float, key: int, given: Stretches) -> Stretches:
    """A random choice from each hundred, with the fractions carried over from one to the next."""
    seen, phase = 0, (key % 1000 + 0.5) / 1000
    for stretch in given:
        first, stop = seen // _BLOCK, -(-(seen + stretch.rows.size) // _BLOCK)
        quotas = np.diff(np.floor(np.arange(first, stop + 1) * (ratio * _BLOCK) + phase))
        ranks = _draws(key, first * _BLOCK, stop * _BLOCK).reshape(-1, _BLOCK).argsort()
        kept = (ranks < quotas[:, None]).reshape(-1)[seen % _BLOCK :][: stretch.rows.size]
        seen += stretch.rows.size
        yield stretch.take(np.flatnonzero(kept))


def _through_window(size: int, key: int, given: Stretches) -> Stretches:
    """Each instance past the first `size` takes the place of a random one, which is delivered."""
    held: list[IndexedRows] = []
    count = delivered = 0
    ended = False
    while not ended:
        if stretch := next(given, None):
            held.append(stretch)
            count += stretch.rows.size
        ended = stretch is None
        # Not for every piece, because the whole window is copied.
        if count > size and (ended or count >= size + size // 2):
            slots = _draws(key, delivered, delivered := delivered + count - size) % np.uint64(size)
            leaving, staying = _exchange(size, slots.astype(np.int64))
            pool = IndexedRows.join(held)
            held, count = [pool.take(staying)], size
            yield pool.take(leaving)
    if count:
        yield IndexedRows.join(held).take(Permutation(count, derive(key, "rest")).between(0, count))


def _exchange(size: int, slots: Indices) -> tuple[Indices, Indices]:
    """Row `size + n` goes into `slots[n]`. The rows that come out, and those left in the slots."""
    order = slots.argsort(kind="stable")
    again = slots[order[1:]] == slots[order[:-1]]
    leaving, staying = slots.copy(), np.arange(size)
    leaving[order[1:][again]] = size + order[:-1][again]
    lasts = order[np.append(~again, True)]
    staying[slots[lasts]] = size + lasts
    return leaving, staying

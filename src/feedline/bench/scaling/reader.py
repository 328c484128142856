"""One reader's work. All readers run the same trials, with a barrier before and after each."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import pickle
import socket
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import psutil

from feedline.api.dataset import Dataset
from feedline.api.loader import Loader
from feedline.bench.measure.verify import row_hashes
from feedline.cluster.barrier import Meeting
from feedline.core.batch import Batch
from feedline.core.memory_pool import release_spare
from feedline.core.ragged import Ragged
from feedline.core.sparse import Sparse
from feedline.core.worker_count import available_cores
from feedline.order.permutation import scramble
from feedline.stores.disk_usage import evict
from feedline.stores.remote import traffic
from feedline.vision.crops import Crop


class Trial(NamedTuple):
    """One epoch, shared by the first `readers` readers. One that is not `timed` is checked."""

    readers: int
    timed: bool


@dataclass(frozen=True)
class ReaderResult:
    """What one reader did in one trial.

    `wall` runs from the common start until the last reader is done. `busy` is the part of its
    host's cores that anything used meanwhile. `digest` is the sum of its samples' hashes.
    """

    host: str
    cores: int
    samples: int
    digest: int
    seconds: float
    wall: float
    cpu_seconds: float
    busy: float
    bytes_read: int | None
    requests: int | None


@dataclass(frozen=True)
class ReaderJob:
    """The readers' job. `data` is pickled, so each trial starts without connections or mappings.

    `cold` are the files that the first `evicting` readers drop from their hosts' caches.
    """

    data: bytes
    batch_size: int
    crop: Crop | None
    transform: Any
    workers: int | None
    seed: int
    cold: Sequence[str] = ()
    evicting: int = 0

    def loader(self, data: Dataset, rank: int, trial: Trial, shuffle: bool = True) -> Loader:
        return Loader(
            data,
            self.batch_size,
            shuffle=shuffle,
            seed=self.seed,
            crop=self.crop,
            transform=self.transform if trial.timed else None,
            workers=self.workers,
            rank=rank,
            world_size=trial.readers,
            last="pad",
        )

    def whole(self) -> tuple[int, int]:
        """The count and the digest that the shares must add up to, read in stored order."""
        with self.loader(pickle.loads(self.data), 0, Trial(1, False), shuffle=False) as loader:
            return _consume(loader, hashed=True)

    def run(
        self, trials: Sequence[Trial], meeting: Meeting, rank: int
    ) -> list[ReaderResult | None]:
        shares: list[ReaderResult | None] = []
        for number, trial in enumerate(trials, 1):
            if rank == 0:
                what = "timing" if trial.timed else "checking"
                meeting.tell(f"{what} {trial.readers} at once, {number} of {len(trials)}")
            if trial.timed and self.cold:
                gc.collect()  # Pages that anybody has mapped would stay.
                meeting.wait()
                evict(self.cold if rank < self.evicting else ())
            if rank < trial.readers:
                shares.append(self._read(trial, meeting, rank))
            else:
                meeting.wait(), meeting.wait()
                shares.append(None)
        return shares

    def _read(self, trial: Trial, meeting: Meeting, rank: int) -> ReaderResult:
        data = pickle.loads(self.data)
        source = data._view.source
        with contextlib.closing(source), self.loader(data, rank, trial) as loader:
            start = meeting.wait()
            before = _Counters.now()
            samples, digest = _consume(loader, hashed=not trial.timed)
            used = _Counters(*np.subtract(_Counters.now(), before).tolist())
            wall = meeting.wait() - start
        release_spare()
        read = used.received if source.hints.remote else used.disk
        return ReaderResult(
            host=socket.gethostname(),
            cores=available_cores(),
            samples=samples,
            digest=digest,
            seconds=used.clock,
            wall=wall,
            cpu_seconds=used.cpu,
            busy=1 - used.host_idle / used.host_all if used.host_all else 0.0,
            bytes_read=None if np.isnan(read) else int(read),
            requests=int(used.requests) if source.hints.remote else None,
        )


class _Counters(NamedTuple):
    clock: float
    cpu: float
    host_idle: float
    host_all: float
    disk: float
    requests: float
    received: float

    @classmethod
    def now(cls) -> _Counters:
        host, disk = psutil.cpu_times(), float("nan")
        with contextlib.suppress(AttributeError, psutil.Error):
            disk = psutil.Process().io_counters().read_bytes
        idle = host.idle + getattr(host, "iowait", 0)
        return cls(time.perf_counter(), time.process_time(), idle, sum(host), disk, *traffic())


def _consume(batches: Iterable[Batch], hashed: bool) -> tuple[int, int]:
    samples = digest = 0
    for batch in batches:
        count = batch.size - batch.padding
        samples += count
        if hashed and count:
            hashes = scramble(batch.indices[:count].astype(np.uint64) + np.uint64(1))
            for values in batch.values():
                hashes = scramble(hashes + _hashes(values[:count]))
            digest += int(hashes.sum(dtype=np.uint64))
    return samples, digest % 2**64


def _hashes(values: Any) -> Any:
    """A hash of each sample, which does not depend on the batch that it came in."""
    if isinstance(values, Sparse):
        return scramble(_hashes(values.keys)) + _hashes(values.values)
    if isinstance(values, np.ma.MaskedArray):
        return scramble(_hashes(np.ma.getmaskarray(values))) + _hashes(values.filled(0))
    if isinstance(values, Ragged):
        texts = (b"%a%b" % (part.shape, part.tobytes()) for part in values)
    elif values.dtype.hasobject:
        texts = (part if isinstance(part, bytes) else ascii(part).encode() for part in values)
    else:
        return row_hashes(values)
    return np.frombuffer(
        bytearray().join(hashlib.blake2b(text, digest_size=8).digest() for text in texts), np.uint64
    )

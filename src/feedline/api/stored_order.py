"""Reading a run of samples in stored order, in any process that can see the data."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial

import numpy as np

from feedline.core.batch import Batch
from feedline.core.errors import StorageError
from feedline.core.rows_by_column import Rows
from feedline.core.source import spread
from feedline.loader.epochs import Epochs
from feedline.loader.error_policy import ErrorPolicy
from feedline.loader.framework_handover import Handover
from feedline.loader.persistent_workers import Engine
from feedline.order.local_order import LocalOrder
from feedline.order.plan import Epoch
from feedline.order.sharding import EpochSegment, Span
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline

_WINDOW_BYTES = 256 << 20
_RAISE = ErrorPolicy()


def batches(
    view: View,
    pipeline: Pipeline,
    size: int,
    span: Span | None = None,
    workers: int | None = None,
    policy: ErrorPolicy = _RAISE,
) -> Generator[Batch, None, None]:
    """Whatever rank this process has. A random crop draws by position, so any span agrees."""
    engine = Engine(view, pipeline, policy, Handover(), workers, size)
    epoch = Epoch(0, 0, False, max(1, _WINDOW_BYTES // max(16, view.source.sample_bytes)))
    order = LocalOrder(view, engine.read_samples, span)
    return iter(Epochs(engine, order, epoch, EpochSegment(1, size, "short"), 0, False))


def threads_for_one_core(view: View) -> int | None:
    """Beside other processes, more threads only help to wait for a network."""
    return None if view.source.hints.remote else 1


def decoded_sample_bytes(view: View, pipeline: Pipeline, policy: ErrorPolicy = _RAISE) -> int:
    """About how large a sample is in memory, once it is decoded."""
    if all(column.form == "dense" for column in pipeline.decoded.values()):
        return max(1, sum(column.nbytes for column in pipeline.decoded.values()))
    with contextlib.closing(batches(view, pipeline, 16, workers=0, policy=policy)) as found:
        first = next(found)
    return max(1, Rows(first, first.size).nbytes // max(1, first.size))


def some_files(view: View) -> Iterator[str]:
    return view.source.paths(np.array(spread(view.source.blocks.count, 16), np.int64))


def visibility_check(view: View, roots: Sequence[str]) -> Callable[[], None]:
    """A check for another machine, which fails unless it sees the same files as this one."""
    paths = [*(roots[number] for number in spread(len(roots), 16)), *some_files(view)]
    local = [path for path in paths if os.path.isabs(path) and os.path.exists(path)]
    return partial(_require_visible, view, local, view.fingerprint())


def _require_visible(view: View, paths: list[str], fingerprint: str) -> None:
    cure = "Put the data on a file system that all nodes mount at one path, or in an object store."
    for path in paths:
        if not os.access(path, os.R_OK):
            raise StorageError(f"{path} is not there, or may not be read. {cure}")
    if view.fingerprint() != fingerprint:
        raise StorageError(f"{next(iter(paths), 'The source')} holds other data. {cure}")

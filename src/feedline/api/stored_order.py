"""Reading a run of samples in stored order, in any process that can see the data."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from feedline.core.batch import Batch
from feedline.core.errors import StorageError
from feedline.core.rows import Rows
from feedline.core.source import spread
from feedline.loader.engine import Engine, Handover
from feedline.loader.epochs import Epochs
from feedline.loader.error_policy import ErrorPolicy
from feedline.order.plan import EachOnce, Epoch
from feedline.order.sharding import EpochSegment, Span
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline

if TYPE_CHECKING:
    from feedline.api.dataset import Dataset

_WINDOW_BYTES = 256 << 20


def batches(
    view: View, pipeline: Pipeline, size: int, span: Span | None = None, workers: int | None = None
) -> Generator[Batch, None, None]:
    """Whatever rank this process has. A random crop draws by position, so any span agrees."""
    engine = Engine(view, pipeline, ErrorPolicy(), Handover(), workers, size)
    epoch = Epoch(0, 0, False, max(1, _WINDOW_BYTES // max(16, view.source.sample_bytes)))
    order = EachOnce(view, engine.read_samples, span)
    return iter(Epochs(engine, order, epoch, EpochSegment(1, size, "short"), 0, False))


def threads_for_one_core(view: View) -> int | None:
    """Beside other processes, more threads only help to wait for a network."""
    return None if view.source.remote else 1


def decoded_sample_bytes(view: View, pipeline: Pipeline) -> int:
    """About how large a sample is in memory, after the recipe."""
    if all(column.form == "dense" for column in pipeline.decoded.values()):
        return max(1, sum(column.nbytes for column in pipeline.decoded.values()))
    with contextlib.closing(batches(view, pipeline, 16, workers=0)) as found:
        first = next(found)
    return max(1, Rows(first, first.size).nbytes // first.size)


def source_paths(data: Dataset) -> Iterator[str]:
    """The roots, and some files too, since links may lead anywhere."""
    return itertools.chain(data._roots, _some_files(data._view))


def _some_files(view: View) -> Iterator[str]:
    return view.source.paths(np.array(spread(view.source.blocks.count, 16), np.int64))


def visibility_check(data: Dataset) -> Callable[[], None]:
    """A check for another machine, which fails unless it sees what this one does."""
    roots = (data._roots[number] for number in spread(len(data._roots), 16))
    paths = [
        p for p in (*roots, *_some_files(data._view)) if os.path.isabs(p) and os.path.exists(p)
    ]
    return partial(_require_visible, data._view, paths, data._view.fingerprint())


def _require_visible(view: View, paths: list[str], fingerprint: str) -> None:
    cure = "Put the data on a file system that all nodes mount at one path, or in an object store."
    for path in paths:
        if not os.access(path, os.R_OK):
            raise StorageError(f"{path} is not there, or may not be read. {cure}")
    if view.fingerprint() != fingerprint:
        raise StorageError(f"{next(iter(paths), 'The source')} holds other data. {cure}")

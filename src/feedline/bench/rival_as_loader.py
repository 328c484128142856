"""Using a rival consumer outside the benchmark, just as it was measured."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from feedline.api.clips import prepared
from feedline.api.opening import open as open_data
from feedline.bench.consumers.base import CannotRun, Consumer, Work
from feedline.bench.dsi_adapters.callable_consumer import Called
from feedline.bench.dsi_adapters.choose_consumer import for_dataset_file
from feedline.bench.dsi_adapters.dataset_source import FileSource
from feedline.bench.settings import Settings
from feedline.core.errors import UsageError
from feedline.formats.stored import manifest


class _Epochs:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer
        self._number = -1

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        self._number += 1
        yield from self._consumer.epoch(self._number)


def rival(consumer: str, data: Any, batch_size: int, **work: Any) -> Iterable[Mapping[str, Any]]:
    """A consumer's batches. Each `for` loop is the next shuffled epoch.

    The keywords are `workers`, `crop`, `clip`, `transform`, `device`, `return_type` and `seed`.
    """
    kind, dataset = Settings(consumers=[consumer]).consumer_classes()[consumer], open_data(data)
    if issubclass(kind, Called):
        raise UsageError(f"{consumer} hands out no batches, so it runs only in the benchmark.")
    if isinstance(source := dataset._view.base, FileSource):
        kind = for_dataset_file(consumer, kind, source.origin, source.reading is not None)
    dataset, work["clip"] = prepared(dataset, work.get("clip"))
    roots = [Path(root) for root in dataset._roots] if len(dataset._roots) == 1 else []
    if roots and (roots[0] / manifest.NAME).exists():
        work = {"format": dataset.format, "folder": roots[0]} | work
    with contextlib.ExitStack() as cleanup:
        scratch = Path(tempfile.mkdtemp(prefix="feedline-"))
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        work.setdefault("scratch", scratch)
        given = Work(dataset, batch_size, **work)
        try:
            if given.remote and not kind.reads_urls:
                raise CannotRun("it reads only local files")
            kind.prepare(given)
            epochs = _Epochs(cleanup.enter_context(contextlib.closing(kind(given))))
        except CannotRun as error:
            raise UsageError(f"{consumer} cannot read this data: {error}.") from None
        weakref.finalize(epochs, cleanup.pop_all().close)
    return epochs

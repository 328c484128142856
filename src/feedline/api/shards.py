"""The plan of a conversion: its shards, and how any process writes one of them."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from feedline.api.stored_order import batches, threads_for_one_core
from feedline.api.targets.base import Target
from feedline.core.arguments import integer
from feedline.core.errors import DataError, StorageError, UsageError, explain, is_full
from feedline.core.rows_by_column import Rows, Sample
from feedline.formats.base import Format, Output, Shard
from feedline.formats.stored.layout import Layout, stored_schema
from feedline.order.sharding import Span, borders
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline

SHARD_OPTIONS = ("shard_size", "shards")
_SHARD_BYTES = 256 << 20


def cut(
    format: Format,
    samples: int,
    sample_bytes: int,
    layouts: Mapping[str, Layout],
    options: Mapping[str, Any],
    apart: bool,
) -> list[int]:
    """The borders of the shards. They do not depend on the number of workers, so it may change.

    `apart` means that other processes write them, or that they are uploaded, so they stay small.
    """
    if format.shards is None:
        return [0, samples]
    size, count = map(options.get, SHARD_OPTIONS)
    if size is not None and count is not None:
        raise UsageError("Both shard_size and shards are given. Pass one of them.")
    if size is not None:
        return [*range(0, samples, integer("shard_size", size, 1)), samples]
    if count is None:
        count = format.shards(samples, sample_bytes, stored_schema(layouts))
        count = max(count, -(-samples * sample_bytes // _SHARD_BYTES)) if apart else count
    return list(map(int, borders(samples, min(samples, integer("shards", count, 1)))))


@dataclass(frozen=True)
class Conversion:
    """Shard n holds the samples from `limits[n]` up to `limits[n + 1]`."""

    view: View
    pipeline: Pipeline
    format: Format
    options: Mapping[str, Any]
    layouts: Mapping[str, Layout]
    sample_bytes: int
    chunk_size: int
    limits: Sequence[int]
    example: Sample | None = None

    @property
    def count(self) -> int:
        return len(self.limits) - 1

    def size(self, number: int) -> int:
        return self.limits[number + 1] - self.limits[number]

    def _chunks(
        self, span: Span, threads: int | None, progress: Callable[[int], object] = id
    ) -> Any:
        found = batches(self.view, self.pipeline, self.chunk_size, span, threads)
        with contextlib.closing(found):
            for batch in found:
                parts = (p for name, v in self.layouts.items() for p in v.split(batch[name]))
                yield Rows(dict(parts), batch.size)
                progress(batch.size)

    def rehearsed(self) -> Conversion:
        """Writes one sample, so that a bad option is named before anything is replaced."""
        with tempfile.TemporaryDirectory(prefix="feedline-") as folder:
            (rows,) = self._chunks((0, 1), 0)
            self._write(Path(folder), 1, iter([rows]), Shard(0, 1, 0, 1))
        return replace(self, example=rows.detached().sample(0))

    def _write(self, folder: Path, samples: int, chunks: Iterator[Rows], shard: Shard) -> None:
        assert self.format.write is not None
        output = Output(
            folder, stored_schema(self.layouts), samples, self.sample_bytes, chunks, shard
        )
        self.format.write(output, **self.options)

    def write(
        self, number: int, folder: Path, threads: int | None, progress: Callable[[int], object] = id
    ) -> None:
        first, stop = self.limits[number : number + 2]
        shard = Shard(number, self.count, first, self.limits[-1], self.example)
        with contextlib.closing(self._chunks((first, stop), threads, progress)) as chunks:
            self._write(folder, stop - first, chunks, shard)

    def deliver(self, target: Target, number: int) -> int:
        """A worker's task. It may run any number of times, since it gives the same files."""
        with explained(target), target.scratch() as folder:
            self.write(number, folder, threads_for_one_core(self.view))
            target.accept(number, folder)
        return self.size(number)


@contextlib.contextmanager
def explained(target: Target) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = is_full(error)
        cure = "Free some space, or choose another disk" if full else "Choose another target"
        kept = "Finished shards are kept" if target.resumable else "Nothing was kept"
        cause = error.strerror or explain(error)
        raise StorageError(f"{target.path} cannot be written: {cause}. {kept}. {cure}.") from error
    except UnicodeEncodeError as error:
        raise DataError(f"Some text is no valid Unicode, and cannot be written: {error}.") from None

"""torch's `IterableDataset`, and a streaming data set of `datasets`, read as a pipe is."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from feedline.core.collate import as_sample, collate, snapshot
from feedline.core.errors import BadSampleError, FeedlineError, StorageError, explain
from feedline.core.parallel_map import check_cancelled
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import choose
from feedline.core.source import READ_BYTES, Hints, StreamingSource
from feedline.formats.sample_files import probe

_PROBED = 32
_MOST_AT_ONCE = 64


def is_iterable_dataset(data: object) -> bool:
    libraries = map(sys.modules.get, ("torch.utils.data", "datasets"))
    return any(isinstance(data, getattr(each, "IterableDataset", ())) for each in libraries)


class Iterated(StreamingSource):
    """Each pass iterates it anew, but the first may reuse the samples read for the schema."""

    hints = Hints(user_code=True)

    def __init__(
        self, data: Any, wanted: Sequence[str] | None, *, ragged: Sequence[str] = ()
    ) -> None:
        self._data, self._label, self._wanted = data, type(data).__name__, wanted
        self._begun: Iterator[Sample] | None = None
        with contextlib.closing(self._samples(preview=True)) as samples:
            first = list(itertools.islice(samples, _PROBED))
        found, self.sample_bytes = probe(first.__getitem__, len(first), ragged, self._label)
        self.schema = {name: found[name] for name in choose(found, wanted, self._label)}
        self._unwanted = found.keys() - self.schema.keys()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_begun": None}

    def _fresh(self) -> Iterator[Sample]:
        try:
            for item in self._data:
                yield {
                    name: snapshot(value) if self._wanted is None or name in self._wanted else None
                    for name, value in as_sample(item).items()
                }
        except (Exception, KeyboardInterrupt) as error:
            self._begun = None  # Its end would pass for that of the data.
            passes = isinstance(error, FeedlineError | MemoryError | KeyboardInterrupt)
            if passes and not isinstance(error, BadSampleError):
                raise
            # Nothing can follow, so there is nothing to skip.
            cause = error.cause if isinstance(error, BadSampleError) else explain(error)
            raise StorageError(f"Iterating {self._label} raised {cause}.") from error

    def _samples(self, preview: bool) -> Generator[Sample, None, None]:
        samples, self._begun = self._begun or self._fresh(), None
        # What has an epoch of its own may be told another before the next pass.
        if preview and not hasattr(self._data, "set_epoch"):
            samples, self._begun = itertools.tee(samples)
        for sample in samples:
            check_cancelled()
            yield sample

    def pieces(self, preview: bool = False) -> Generator[Rows, None, None]:
        size, held = max(1, min(_MOST_AT_ONCE, READ_BYTES // self.sample_bytes)), []
        try:
            for sample in self._samples(preview):
                held.append({n: v for n, v in sample.items() if n not in self._unwanted})
                if len(held) == size:
                    yield collate(self.schema, held, size)
                    held = []
        except FeedlineError:
            if held:  # The good samples before it come first.
                yield collate(self.schema, held, len(held))
            raise
        if held:
            yield collate(self.schema, held, len(held))

    def decode(self, fetched: Rows) -> Rows:
        return fetched

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._label, None

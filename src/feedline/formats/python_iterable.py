"""torch's `IterableDataset`, and a streaming data set of `datasets`, read as a pipe is."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core.collate import as_sample, collate
from feedline.core.decoded_rows import Rows, Sample
from feedline.core.errors import FeedlineError, StorageError, explain
from feedline.core.parallel_map import check_cancelled
from feedline.core.schema import choose
from feedline.core.source import READ_BYTES, Hints, StreamingSource
from feedline.formats.sample_files import probe

_PROBED = 32
_MOST_AT_ONCE = 64


def is_iterable_dataset(data: object) -> bool:
    libraries = map(sys.modules.get, ("torch.utils.data", "datasets"))
    return any(isinstance(data, getattr(each, "IterableDataset", ())) for each in libraries)


class Iterated(StreamingSource):
    """Each pass iterates it anew, except that the first reuses the samples read for the schema."""

    hints = Hints(user_code=True)

    def __init__(
        self, data: Any, wanted: Sequence[str] | None, *, ragged: Sequence[str] = ()
    ) -> None:
        self._data, self._label = data, type(data).__name__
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
                # A copy, because a data set may hand out the same buffer again.
                yield {n: _own(value) for n, value in as_sample(item).items()}
        except (FeedlineError, MemoryError):
            raise
        except Exception as error:  # Nothing can follow, so there is nothing to skip.
            raise StorageError(f"Iterating {self._label} raised {explain(error)}.") from error

    def _samples(self, preview: bool) -> Generator[Sample, None, None]:
        samples, self._begun = self._begun or self._fresh(), None
        if preview:
            samples, self._begun = itertools.tee(samples)
        for sample in samples:
            check_cancelled()
            yield sample

    def pieces(self, preview: bool = False) -> Generator[Rows, None, None]:
        samples = self._samples(preview)
        size = max(1, min(_MOST_AT_ONCE, READ_BYTES // self.sample_bytes))
        while some := list(itertools.islice(samples, size)):
            kept = ({n: v for n, v in s.items() if n not in self._unwanted} for s in some)
            yield collate(self.schema, kept, len(some))

    def decode(self, fetched: Rows) -> Rows:
        return fetched

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._label, None


def _own(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value

"""The same calls in worker processes of this machine."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from feedline.cluster.tasks import packed
from feedline.core.ordered import OrderedMap
from feedline.core.workers import Workers
from feedline.loader.processes import ProcessPool


def each_in_processes(
    function: Callable[[Any], Any], items: Sequence[Any], workers: int
) -> Iterator[Any]:
    count = min(workers, len(items))
    with contextlib.ExitStack() as stack:
        pool = ProcessPool()
        results = OrderedMap(pool, items, Workers(count), ahead=len(items))
        # The processes end first, which frees the threads that wait for them.
        for end in (results.close, pool.close, results.cancel):
            stack.callback(end)
        pool.install(_Packed(function), count)
        yield from results


class _Packed:
    """Pickled here, so that a failure does not speak of the Loader's options."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._bytes = packed(function)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._bytes,)

    def __call__(self, item: Any) -> Any:
        return pickle.loads(self._bytes)(item)

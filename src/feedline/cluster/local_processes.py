"""Calling a function on many items in worker processes of this machine, without Ray."""

from __future__ import annotations

import contextlib
import functools
import pickle
from collections.abc import Callable, Generator, Sequence
from typing import Any

from feedline.cluster.tasks import packed
from feedline.core.parallel_map import OrderedMap
from feedline.core.worker_count import Workers
from feedline.loader.process_pool import ProcessPool


def each_in_processes(
    function: Callable[[Any], Any], items: Sequence[Any], workers: int
) -> Generator[Any, None, None]:
    count = min(workers, len(items))
    with contextlib.ExitStack() as stack:
        pool = ProcessPool()
        results = OrderedMap(pool, items, Workers(count), ahead=len(items))
        # The processes end first, which frees the threads that wait for them.
        for end in (results.close, pool.close, results.cancel):
            stack.callback(end)
        pool.install(functools.partial(_call, packed(function)), count)
        yield from results


def _call(function: bytes, item: Any) -> Any:
    """`function` comes pickled, since the pool's own error would name the Loader's options."""
    return pickle.loads(function)(item)

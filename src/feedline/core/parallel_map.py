"""The ordered parallel map. In the loading path, only it and `interruptible_calls` use threads."""

from __future__ import annotations

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from feedline.core.thread_pool import Threads
from feedline.core.worker_count import Workers

T = TypeVar("T")
R = TypeVar("R")

POLL_SECONDS = 0.1
_JOIN_SECONDS = 5.0
WORKER = "feedline-worker"
_this_thread = threading.local()
_open_maps: weakref.WeakSet[OrderedMap[Any, Any]] = weakref.WeakSet()


class Cancelled(BaseException):
    """The map was closed. Like GeneratorExit, it passes through `except Exception`."""


def check_cancelled() -> None:
    """Long tasks call this between samples, so that closing their map is quick."""
    owner = getattr(_this_thread, "map", None)
    while owner is not None:
        if owner._cancelled:
            raise Cancelled
        owner = owner._parent


class OrderedMap(Generic[T, R]):
    """`map(function, items)` on threads, with the results in order.

    An exception from `function` or from `items` is raised at its place in that order, and ends
    the map. At most `workers.count + ahead` results are under way or waiting. Workers draw from
    `items` themselves, so `items` may be slow, or be fed by another map, while the results that
    are ready are being taken. Close it when done, after cancelling all maps that share
    its `threads`.
    """

    def __init__(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        workers: Workers,
        ahead: int = 2,
        weigh: Callable[[T], int] = lambda item: 1,
        threads: Threads | None = None,
    ) -> None:
        self._function = function
        self._items: Iterator[T] = iter(items)
        self._workers = workers
        self._ahead = ahead
        self._weigh = weigh
        self._drawing = threading.Lock()
        self._changed = threading.Condition()
        self._results: dict[int, tuple[Any, BaseException | None, int, float]] = {}
        self._issued = self._taken = self._running = 0
        self._drained = self._cancelled = self._finished = False
        self._threads, self._owns_threads = threads or Threads(WORKER), threads is None
        self._started = 0
        self._pid = os.getpid()
        self._parent = getattr(_this_thread, "map", None)
        workers.restart()
        _open_maps.add(self)

    def __iter__(self) -> OrderedMap[T, R]:
        return self

    def __next__(self) -> R:
        if self._finished:
            raise StopIteration
        if not self._workers.count:
            if self._cancelled:
                raise Cancelled
            item = next(self._items)
            try:
                return self._function(item)
            except StopIteration as stop:
                raise _not_an_end(stop) from stop
        started = time.perf_counter()
        while self._started < self._workers.count and not self._cancelled:
            self._threads.submit(self._work)
            self._started += 1
        with self._changed:
            while self._taken not in self._results:
                if self._cancelled:
                    raise Cancelled
                self._changed.wait()
            result, error, samples, cpu = self._results.pop(self._taken)
            self._taken += 1
            self._workers.observe(samples, cpu, time.perf_counter() - started)
            self._changed.notify_all()
        if error is not None:
            self._finished = True
            try:
                raise error
            finally:
                del error  # Its traceback holds this frame.
        return result  # type: ignore[no-any-return]

    def _work(self) -> None:
        _this_thread.map = self
        while self._run_one():
            pass
        _this_thread.map = None

    def _run_one(self) -> bool:
        with self._drawing:
            with self._changed:
                self._changed.wait_for(self._may_go_on)
                if self._cancelled or self._drained:
                    return False
                ticket = self._issued
                self._issued += 1
                self._running += 1
            try:
                item = next(self._items)
            except BaseException as error:
                self._publish(ticket, None, error)
                return False
        cpu = time.thread_time()
        try:
            result = self._function(item)
        except BaseException as error:
            self._publish(ticket, None, _not_an_end(error))
            return False
        self._publish(ticket, result, None, self._weigh(item), time.thread_time() - cpu)
        return True

    def _may_go_on(self) -> bool:
        count = self._workers.count
        has_room = self._running < count and self._issued - self._taken < count + self._ahead
        return has_room or self._cancelled or self._drained

    def _publish(
        self,
        ticket: int,
        result: Any,
        error: BaseException | None,
        samples: int = 0,
        cpu: float = 0,
    ) -> None:
        with self._changed:
            self._running -= 1
            self._drained |= error is not None
            if not self._cancelled:
                self._results[ticket] = (result, error, samples, cpu)
            self._changed.notify_all()

    def cancel(self) -> None:
        """Stop the work and wake whoever waits, without waiting for the threads."""
        if self._pid == os.getpid():
            with self._changed:
                self._cancelled = True
                self._results.clear()
                self._changed.notify_all()

    def close(self) -> None:
        """Cancel, and wait for the threads. One that is stuck in a call is left behind."""
        self.cancel()
        if self._owns_threads:
            self._threads.close(_JOIN_SECONDS)
        elif self._started:
            self._threads.wait(_JOIN_SECONDS)
        self._items = iter(())


def _not_an_end(error: BaseException) -> BaseException:
    """A StopIteration that escapes the function must not pass for the end of the items."""
    if not isinstance(error, StopIteration):
        return error
    replacement = RuntimeError("a task raised StopIteration")
    replacement.__cause__ = error
    return replacement


@atexit.register
def close_all() -> None:
    # A thread that is inside a native library while the interpreter shuts down can crash it.
    maps = list(_open_maps)
    for each in maps:
        each.cancel()
    for each in maps:
        each.close()

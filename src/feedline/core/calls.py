"""Calls that may block in a native library, made so that a time-out, Ctrl-C or cancelling ends the
wait. Such a call is then left behind.

The threads are kept for a while, since starting one costs half as much as a request does. They
also cost half of what a library's asyncio interface does, which crosses threads four times.
"""

from __future__ import annotations

import atexit
import contextlib
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from feedline.core.lazy import Lazy
from feedline.core.ordered import POLL_SECONDS, check_cancelled, close_all

T = TypeVar("T")
R = TypeVar("R")

_IDLE_SECONDS = 5.0
_EXIT_SECONDS = 2.0


class _Callers:
    """A call never waits for a thread: if none is idle, another starts."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Condition()
        self._idle = self._running = 0

    def submit(self, call: Callable[[], None]) -> None:
        if not self._claim_idle():
            threading.Thread(target=self._serve, name="feedline-call", daemon=True).start()
        with self._lock:
            self._running += 1
        self._calls.put(call)

    def wait(self, seconds: float) -> None:
        with self._lock:
            self._lock.wait_for(lambda: not self._running, seconds)

    def _claim_idle(self) -> bool:
        with self._lock:
            found = self._idle > 0
            self._idle -= found
        return found

    def _serve(self) -> None:
        while True:
            try:
                call = self._calls.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                if self._claim_idle():
                    return
                continue
            call()
            del call
            with self._lock:
                self._idle += 1
                self._running -= 1
                self._lock.notify_all()


_callers = Lazy(_Callers)


@atexit.register
def _let_calls_end() -> None:
    # Some libraries abort the process if a call returns while the interpreter shuts down.
    close_all()
    _callers.get().wait(_EXIT_SECONDS)


def within(seconds: float | None, function: Callable[[], R]) -> R:
    outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def call() -> None:
        try:
            outcome.put((function(), None))
        except BaseException as error:
            outcome.put((None, error))

    _callers.get().submit(call)
    deadline = time.monotonic() + (seconds or math.inf)
    while time.monotonic() < deadline:
        try:
            result, error = outcome.get(timeout=POLL_SECONDS)
        except queue.Empty:
            check_cancelled()
            continue
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]
    raise TimeoutError(f"there was no answer within {seconds:g} s")


def try_each(
    function: Callable[[T], R], items: Sequence[T], at_once: int, seconds: float
) -> list[R | None]:
    """`map`, side by side, until a call fails or none ends within `seconds`. The rest is None."""
    found: list[R | None] = [None] * len(items)
    waiting, running, latest = deque(enumerate(items)), 0, time.monotonic()
    ended: queue.SimpleQueue[None] = queue.SimpleQueue()

    def work() -> None:
        nonlocal latest
        with contextlib.suppress(BaseException):  # There is no item left, or the call failed.
            while True:
                number, item = waiting.popleft()
                found[number], latest = function(item), time.monotonic()
        waiting.clear()
        ended.put(None)

    try:
        with contextlib.suppress(RuntimeError):  # The system grants no more threads.
            while running < min(at_once, len(items)) and waiting:
                _callers.get().submit(work)
                running += 1
        while running and time.monotonic() < latest + seconds:
            with contextlib.suppress(queue.Empty):
                ended.get(timeout=POLL_SECONDS)
                running -= 1
            check_cancelled()
    finally:
        waiting.clear()
    return list(found)

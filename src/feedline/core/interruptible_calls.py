"""Calls that may block in a native library, made so that a time-out, Ctrl-C or cancelling ends the
wait. Such a call is then left behind.

Kept threads cost half of what a library's asyncio interface does, which crosses threads four times.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import math
import queue
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from feedline.core.parallel_map import POLL_SECONDS, check_cancelled, close_all
from feedline.core.per_process_value import Lazy
from feedline.core.thread_pool import Threads

T = TypeVar("T")
R = TypeVar("R")

_EXIT_SECONDS = 2.0
_callers = Lazy(functools.partial(Threads, "feedline-call"))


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

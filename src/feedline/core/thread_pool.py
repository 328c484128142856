"""Threads that wait a while for more work, since starting one costs as much as a small task."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable

_IDLE_SECONDS = 5.0


class Threads:
    """A call never waits for a thread: if none is idle, another starts. One process uses them."""

    def __init__(self, name: str) -> None:
        self._name, self._pid = name, os.getpid()
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Condition()
        self._idle = 0
        self._running = 0
        self._threads: set[threading.Thread] = set()
        self._busy: set[threading.Thread] = set()
        self._closed = False

    def submit(self, call: Callable[[], None]) -> None:
        if not self._claim_idle():
            thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
            thread.start()
            self._threads.add(thread)
        with self._lock:
            self._running += 1
        self._calls.put(call)

    def wait(self, seconds: float) -> None:
        """Until the other threads' calls have ended, or the time is up."""
        if self._pid == os.getpid():
            own = threading.current_thread() in self._threads
            with self._lock:
                self._lock.wait_for(lambda: self._running <= own, seconds)

    def close(self, seconds: float = 0) -> None:
        """Ends the threads. One that is in a call after `seconds` is left to end by itself."""
        if self._pid != os.getpid():
            return
        self.wait(seconds)
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, 0
            ending = self._threads - self._busy - {threading.current_thread()}
        for _ in range(idle):
            self._calls.put(None)
        deadline = time.monotonic() + _IDLE_SECONDS
        for thread in ending:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _claim_idle(self) -> bool:
        with self._lock:
            found = self._idle > 0
            self._idle -= found
        return found

    def _serve(self) -> None:
        me = threading.current_thread()
        while True:
            try:
                call = self._calls.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                if not self._claim_idle():
                    continue
                call = None
            if call is None:
                break
            self._busy.add(me)
            call()
            del call
            with self._lock:
                self._busy.discard(me)
                self._idle, self._running = self._idle + 1, self._running - 1
                self._lock.notify_all()
                if self._closed:
                    break
        self._threads.discard(me)

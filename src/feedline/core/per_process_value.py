"""Handles and indexes that each process makes for itself, on first use."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_MOST_HANDLES = 128
_handles: deque[weakref.ref[Lazy[Any]]] = deque()


class Lazy(Generic[T]):
    """A value made once per process, which is left out of pickles.

    A `handle` holds a file descriptor. Only the newest handles are kept, so that a data set of
    thousands of files stays under the limit on open files. Handles are dropped and never
    closed, because another thread may be reading through one.
    """

    def __init__(self, make: Callable[[], T], *, handle: bool = False) -> None:
        self._make = make
        self._handle = handle
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._made: tuple[T] | None = None
        self._pid = os.getpid()

    def get(self) -> T:
        if self._pid != os.getpid():
            self._start_afresh()
        made = self._made
        if made is None:
            with self._lock:
                made = self._made
                if made is None:
                    made = self._made = (self._make(),)
                    self._count()
        return made[0]

    def _count(self) -> None:
        if self._handle:
            _handles.append(weakref.ref(self))
            if len(_handles) > _MOST_HANDLES and (oldest := _handles.popleft()()) is not None:
                oldest.drop()

    def drop(self) -> None:
        self._made = None

    def __getstate__(self) -> tuple[Callable[[], T], bool]:
        return self._make, self._handle

    def __setstate__(self, state: tuple[Callable[[], T], bool]) -> None:
        self._make, self._handle = state
        self._start_afresh()

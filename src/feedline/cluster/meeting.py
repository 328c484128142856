"""A barrier for processes all over a cluster, with one clock for them all."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from feedline.cluster.connection import import_ray


class Room:
    """The Ray actor in which `size` processes meet."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._waiting: list[asyncio.Future[float]] = []
        self._latest = time.perf_counter()
        self._words = ""

    async def arrive(self) -> float:
        self._waiting.append(mine := asyncio.get_running_loop().create_future())
        if len(self._waiting) == self._size:
            self._latest = time.perf_counter()
            while self._waiting:
                self._waiting.pop().set_result(self._latest)
        return float(await mine)

    async def tell(self, words: str) -> None:
        self._words = words

    async def news(self) -> tuple[str, float]:
        """The latest words, and the seconds since the latest meeting."""
        return self._words, time.perf_counter() - self._latest


@dataclass(frozen=True)
class Meeting:
    _room: Any

    def wait(self) -> float:
        """Until all have come. Returns when that was, by a clock that they all share."""
        return float(import_ray().get(self._room.arrive.remote()))

    def tell(self, words: str) -> None:
        self._room.tell.remote(words)

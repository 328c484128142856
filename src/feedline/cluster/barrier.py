"""A barrier for processes all over a cluster, with one clock for them all."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from feedline.cluster.connection import import_ray


class Room:
    """The barrier's Ray actor, for `size` processes. It also holds their progress message."""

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
        """The latest message, and the seconds since the barrier last opened."""
        return self._words, time.perf_counter() - self._latest


@dataclass(frozen=True)
class Meeting:
    _room: Any

    def wait(self) -> float:
        """Block until all processes wait. Returns that moment, by the actor's clock."""
        return float(import_ray().get(self._room.arrive.remote()))

    def tell(self, words: str) -> None:
        self._room.tell.remote(words)

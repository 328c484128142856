"""The time that counts against a budget or a timeout."""

from __future__ import annotations

import time

_MOST_SECONDS = 300.0
"""The limit on all pauses together. Where compiled code cannot be kept, every task compiles."""


class BudgetClock:
    """A stopwatch that pauses while a kernel compiles, which happens once for each machine."""

    def __init__(self) -> None:
        self._started, self._stood = time.monotonic(), 0.0
        self._since: float | None = None

    def _standing(self, now: float) -> float:
        return self._stood + (0 if self._since is None else now - self._since)

    def now(self) -> float:
        now = time.monotonic()
        return now - self._started - min(self._standing(now), _MOST_SECONDS)

    def stand(self, still: bool) -> None:
        now = time.monotonic()
        self._stood, self._since = self._standing(now), now if still else None

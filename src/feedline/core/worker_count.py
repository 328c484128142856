"""How many workers to run."""

from __future__ import annotations

import os
import time

from feedline.core.cgroup_limits import cpu_limits


def available_cores() -> int:
    """The cores that this process may use, by affinity and by any quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *cpu_limits()])


class Workers:
    """A fixed number of workers. With 0, work is done in the calling thread."""

    def __init__(self, count: int) -> None:
        self.count = count

    def restart(self) -> None:
        """A new map begins."""

    def observe(self, samples: int, cpu: float, waited: float) -> None:
        """A result was taken: its size, its CPU seconds, and how long the taker waited."""


class TunedWorkers(Workers):
    """One thread for each core, until the taker waits while cores are idle.

    Then the threads wait either for storage, and more of them help, or for the GIL, and one
    alone is faster. Timings cannot tell these apart, so each is tried and the faster is kept.
    """

    _SPELL_SECONDS = 0.02
    _MOST = 64

    def __init__(self, cores: int, light: bool = False) -> None:
        """`light` work is mostly Python's own, so it starts with no more than two threads."""
        super().__init__(min(2, cores) if light else cores)
        # Trials cost time, and a short epoch that keeps a core busy would not repay them.
        self._patience = 16
        self._cores = cores
        self._untried: list[int] = []
        self._before: tuple[int, float] | None = None
        self._rest = 0
        self._next_rest = 16
        self.restart()

    def restart(self) -> None:
        # Results that are under way were made with the earlier count.
        self._to_ignore = self.count + 2
        self._start_spell()

    def _start_spell(self) -> None:
        self._started, self._process_cpu = time.perf_counter(), time.process_time()
        self._results = self._samples = 0
        self._cpu = self._waited = 0.0

    def observe(self, samples: int, cpu: float, waited: float) -> None:
        if self._to_ignore:
            self._to_ignore -= 1
            self._start_spell()
            return
        self._results += 1
        self._samples += samples
        self._cpu += cpu
        self._waited += waited
        elapsed = time.perf_counter() - self._started
        if elapsed < self._SPELL_SECONDS or self._results < 2 * self.count + 2:
            return
        # Other stages, and the taker, need cores too.
        in_use = max(self._cpu, time.process_time() - self._process_cpu) / elapsed
        rate, waiting = self._samples / elapsed, self._waited / elapsed
        count = self._decide(rate, self._cpu / elapsed, in_use, waiting)
        self._start_spell()
        if count != self.count:
            self._to_ignore = self.count + 2
            self.count = count

    def _decide(self, rate: float, busy_cores: float, cores_in_use: float, waiting: float) -> int:
        if self._before is not None:
            count, best = self._before
            self._before = None
            if rate > 1.1 * best:
                # Fewer threads may have won against a stall, such as the loading of a kernel.
                self._untried = self._more(cores_in_use) if self.count > count else [count]
                count, best = self.count, rate
            return self._try_next(count, best)
        if self._patience and busy_cores > 0.7:
            self._patience -= 1
        elif self._rest:
            self._rest -= 1
        elif waiting > 0.2:
            alone = [1] if self.count > 1 and 0.7 < busy_cores < 1.5 else []
            self._untried = alone + self._more(cores_in_use)
            if self._untried:
                return self._try_next(self.count, rate)
        return self.count

    def _more(self, cores_in_use: float) -> list[int]:
        count = min(max(2 * self.count, self._cores), max(self._MOST, self._cores))
        return [count] if count > self.count and cores_in_use < 0.75 * self._cores else []

    def _try_next(self, count: int, rate: float) -> int:
        if self._untried:
            self._before = (count, rate)
            return self._untried.pop(0)
        self._rest, self._next_rest = self._next_rest, min(4 * self._next_rest, 1024)
        return count

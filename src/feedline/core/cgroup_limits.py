"""The limits that a container, SLURM or systemd sets for this process through Linux's cgroups."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cpu_limits() -> list[int]:
    """Each quota that binds this process, in whole cores."""
    found = [*_read("", "cpu.max"), *_read("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return [math.ceil(quota / period) for quota, period in found if quota > 0]


def memory_limits() -> list[int]:
    """Each limit that binds this process, in bytes."""
    return [
        limit for (limit,) in [*_read("", "memory.max"), *_read("memory", "memory.limit_in_bytes")]
    ]


def _read(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for our group and each above it. Version 2 has no controller."""
    own = Path()
    with contextlib.suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    for group in (own, *own.parents):
        folder = ROOT / controller / group
        with contextlib.suppress(OSError, ValueError):  # No limit is written as "max".
            yield [int(word) for name in files for word in (folder / name).read_text().split()]

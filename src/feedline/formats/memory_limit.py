"""Refusing what a file declares to be larger than memory, before any of it is allocated."""

from __future__ import annotations

import contextlib
import functools
import os

from feedline.core.arguments import format_bytes
from feedline.core.cgroup_limits import memory_limits
from feedline.core.errors import DataError


def machine_memory() -> int:
    """The machine's memory in bytes, or this process's limit if that is less."""
    limits = [1 << 60, *memory_limits()]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limit for limit in limits if limit > 0)


@functools.cache
def _memory() -> int:
    """What this process may use, which `ulimit -v` can lower further."""
    limits = [machine_memory()]
    with contextlib.suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def fits(size: int) -> bool:
    return size <= _memory()


def require_room(size: int, what: str, cure: str = "write it in smaller pieces") -> None:
    """Raise unless `size` bytes fit. `what` names the file, and the piece that is held whole."""
    if not fits(size):
        raise DataError(
            f"{what} needs {format_bytes(min(size, 1 << 80))}, and this process has "
            f"{format_bytes(_memory())} of memory. If the file is not damaged, {cure}."
        )

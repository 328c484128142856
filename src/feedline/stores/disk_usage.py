"""Files on disk and in the page cache."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path


def disk_use(paths: Iterable[str | Path]) -> tuple[int, int]:
    """The bytes that the files take on disk, which is more than their length, and their count."""
    used = count = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # Zarr need not store every chunk.
            used += os.stat(path).st_blocks * 512
            count += 1
    return used, count


def files_below(folder: Path) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]


def can_evict() -> bool:
    return hasattr(os, "posix_fadvise")


def evict(paths: Iterable[str]) -> None:
    """Drop these files, and no others, from the page cache. That needs no privilege.

    It does nothing for pages that are mapped, or on tmpfs, so the bytes read must confirm it.
    """
    for path in paths:
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), open(path, "rb", 0) as file:
            with contextlib.suppress(OSError):  # Read-only file systems may refuse.
                os.fdatasync(file)  # Dirty pages would stay.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

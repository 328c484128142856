"""Where Feedline keeps what it derives from users' data."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from pathlib import Path

_UNUSED_SECONDS = 30 * 24 * 3600


def cache_folder() -> Path:
    """`FEEDLINE_CACHE`, or the platform's folder for this user. It may not exist yet."""
    import platformdirs

    return Path(
        os.environ.get("FEEDLINE_CACHE") or platformdirs.user_cache_dir("feedline")
    ).absolute()


@functools.cache
def remove_unused(folder: Path) -> None:
    for old in folder.iterdir():
        with contextlib.suppress(OSError):
            if old.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                old.unlink()

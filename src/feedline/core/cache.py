"""Where Feedline keeps what it derives from users' data."""

from __future__ import annotations

import os
from pathlib import Path


def cache_folder() -> Path:
    """`FEEDLINE_CACHE`, or the platform's folder for this user. It may not exist yet."""
    import platformdirs

    return Path(
        os.environ.get("FEEDLINE_CACHE") or platformdirs.user_cache_dir("feedline")
    ).absolute()

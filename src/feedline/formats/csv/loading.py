"""Loading the kernel."""

from __future__ import annotations

import importlib
import threading
from typing import Any

_loading = threading.Lock()
_loaded: list[Any] = []


def load_kernel() -> Any:
    """None if it cannot be had. Nobody waits for it, since a forked child would wait for ever."""
    if not _loaded and _loading.acquire(blocking=False):
        try:
            _loaded.append(importlib.import_module("feedline.formats.csv.kernel"))
        except Exception:
            _loaded.append(None)
        finally:
            _loading.release()
    return _loaded[0] if _loaded else None


def loaded_kernel() -> Any:
    """None unless a parser has found it worth loading."""
    return _loaded[0] if _loaded else None

"""Compiled code, which is loaded only where it repays its quarter of a second."""

from __future__ import annotations

import importlib
import threading
from typing import Any


class Kernel:
    """A module whose import compiles it, or loads what was compiled before."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._loading = threading.Lock()
        self._loaded: list[Any] = []

    def get(self) -> Any:
        """None if it cannot be had. Nobody waits for it, or a forked child would wait for ever."""
        if not self._loaded and self._loading.acquire(blocking=False):
            try:
                self._loaded.append(importlib.import_module(self._module))
            except Exception:
                # A Numba that does not fit NumPy or LLVM fails in many ways besides ImportError.
                self._loaded.append(None)
            finally:
                self._loading.release()
        return self._loaded[0] if self._loaded else None

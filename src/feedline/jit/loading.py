"""Compiled code, which is loaded only where it repays its quarter of a second."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from feedline.user_warnings import warn

on_compiling: list[Callable[[bool], None]] = []
"""Each is called with True before code is compiled that the cache lacks, and with False after."""
_warned = threading.Lock()


def warn_once(message: str) -> None:
    """Once for all kernels, since what stops one stops them all."""
    if _warned.acquire(blocking=False):
        warn(message)


class Kernel:
    """A module whose import compiles it, or loads what was compiled before.

    While one thread loads it, the others go the plain way, unless they must `wait`: because that
    way's results differ, or because it holds the GIL, which makes the import take many seconds.
    """

    epochs_expected = 1
    """The work so far counts this many times where a kernel is loaded once enough has been done."""

    def __init__(self, module: str, wait: bool = False) -> None:
        self.module = module
        self._wait = wait
        self._loading = threading.Lock()
        self._loaded: list[Any] = []
        os.register_at_fork(after_in_child=self._after_fork)

    def get(self, worthwhile: bool = True) -> Any:
        """None if it cannot be had, or is neither `worthwhile` nor loaded already."""
        wanted = not self._loaded and (worthwhile or self.module in sys.modules)
        if wanted and self._loading.acquire(self._wait):
            try:
                self._loaded.append(importlib.import_module(self.module))
            except Exception as error:
                # A Numba that does not fit NumPy or LLVM fails in many ways besides ImportError.
                self._loaded.append(None)
                if os.environ.get("NUMBA_DISABLE_JIT", "0") == "0":
                    warn_once(
                        f"Feedline's compiled code cannot be loaded ({type(error).__name__}: "
                        f"{error}). It goes on more slowly, and resized images may differ a little "
                        "from other machines'. Upgrade Numba, or set NUMBA_DISABLE_JIT=1."
                    )
            finally:
                self._loading.release()
        return self._loaded[0] if self._loaded else None

    def _after_fork(self) -> None:
        if self._loading.locked():  # The child would wait for ever for another thread's import.
            self._loaded.append(None)


GATHER = Kernel("feedline.jit.gather")
GATHER_BYTES = 64 << 20
"""Who gathers from an array of this size is likely to go on. The kernel saves 40 to 80 ms for each
GiB, so many epochs may pass before it has repaid its loading."""

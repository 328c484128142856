"""A mapped file that may shrink.

Touching a mapping past its file's end raises SIGBUS, which kills the process, and no check before
the access can rule that out. So a handler puts zeros in the mapping's place, the copy runs to its
end, and its result gives way to an error.
"""

from __future__ import annotations

import ctypes
import mmap
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from feedline.core.errors import StorageError
from feedline.core.storage_interface import File

T = TypeVar("T")

_MAP_FIXED = 0x10
_libc = ctypes.PyDLL(None)  # It keeps the GIL, which would cost more to get back than a call does.
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_copying = threading.local()
_earlier_actions: list[Any] = []


class MappedFile:
    """`bytes` is the whole of a local file. Touch it only inside `copy`.

    It can change at any moment, so it suits copying, and no parser that trusts what it has checked.
    """

    def __init__(self, file: File) -> None:
        self._file, self._lost = file, False
        try:
            with open(file.path, "rb") as opened:
                mapped = mmap.mmap(opened.fileno(), file.size, access=mmap.ACCESS_READ)
        except (OSError, ValueError) as error:
            file.native()
            raise StorageError(f"{file.path} cannot be mapped: {error}.") from error
        self.bytes = np.frombuffer(mapped, np.uint8)

    def copy(self, action: Callable[..., T], *arguments: Any) -> T:
        """`action(*arguments)`, or StorageError if the file has changed by its end."""
        _install_handler()
        _copying.mapping = self
        try:
            return action(*arguments)
        finally:
            _copying.mapping = None
            self._file.native()
            if self._lost:
                raise StorageError(f"{self._file.path} cannot be read. Check its disk or server.")

    def _replace_by_zeros(self) -> bool:
        self._lost = True
        address, flags = self.bytes.ctypes.data, mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED
        return bool(_libc.mmap(address, len(self.bytes), mmap.PROT_READ, flags, -1, 0) != -1)


@ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
def _on_bus_error(number: int) -> None:
    """Python's own handlers run too late: the access is tried again as soon as this returns."""
    mapping = getattr(_copying, "mapping", None)
    if mapping is not None and mapping._replace_by_zeros():
        return
    # The fault is someone else's, and so goes to whoever handled it before.
    if _earlier_actions:
        _libc.sigaction(number, _earlier_actions.pop(), None)
    else:
        _libc.signal(number, None)


_HANDLER = ctypes.cast(_on_bus_error, ctypes.c_void_p).value
_Action = ctypes.c_void_p * 32
"""A `struct sigaction` of any system fits, and starts with its handler."""


def _install_handler() -> None:
    """Before each copy, since torch's workers, Ray and others install handlers of their own."""
    current = _Action()
    _libc.sigaction(signal.SIGBUS, None, current)
    if current[0] != _HANDLER:
        _earlier_actions.append(current)
        _libc.signal(signal.SIGBUS, _on_bus_error)

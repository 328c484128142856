"""C functions from the libraries inside wheels, for kernels to call without the GIL."""

from __future__ import annotations

import ctypes
import functools
import importlib


@functools.cache
def addresses_of(module: str, *names: str) -> tuple[int, ...]:
    """All 0 if this build of the extension module hides one, and the kernel must do without."""
    try:
        library = ctypes.CDLL(importlib.import_module(module).__file__)
        return tuple(ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names)
    except (ImportError, OSError, AttributeError):
        return (0,) * len(names)


def zstd() -> tuple[int, ...]:
    """The functions that create a context, decompress with it, and free it."""
    return addresses_of("numcodecs.zstd", "ZSTD_createDCtx", "ZSTD_decompressDCtx", "ZSTD_freeDCtx")


def crc32() -> int:
    return addresses_of("deflate._deflate", "libdeflate_crc32")[0]

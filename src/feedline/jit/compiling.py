"""Compiling with Numba, and keeping the result in Feedline's cache folder."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.extending import register_jitable

from feedline.cache_folder import cache_folder
from feedline.jit.loading import on_compiling, warn_once

F = TypeVar("F", bound=Callable[..., Any])

if numba.config.DISABLE_JIT:
    raise ImportError("Numba's compiler is switched off.")

_SHARED = ("compiling", "addresses", "system_calls", "utf8")
# Nothing here allocates. Reference counts, wrappers and rewrites would only slow the compiler.
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True, "error_model": "numpy"}


def compiled(function: F) -> F:
    """A function that only other compiled functions may call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """Like `compiled`, and always inlined: for the body of a hot loop."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def entry_point(function: F, signature: Any) -> F:
    """A function for Python to call, which runs without the GIL."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    # `cache=True` would take its folder from settings that belong to the user.
    with _told_if_uncached():
        dispatcher._cache = _cache(function)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return cast(F, dispatcher)


@contextlib.contextmanager
def _told_if_uncached() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn_once(
            f"Compiled code cannot be kept in {cache_folder()} ({type(error).__name__}: {error}), "
            "so each process spends seconds on compiling it. Set FEEDLINE_CACHE to a folder that "
            "can be written, or upgrade Numba and Feedline."
        )


def _announce(compiling: bool) -> None:
    for listener in on_compiling:
        listener(compiling)


def _version(package: Path) -> str:
    """A hash of the kernel's sources. Numba would notice changes only in the entry point's file."""
    shared = [Path(__file__).with_name(f"{name}.py") for name in _SHARED]
    sources = [path.read_bytes() for path in [*shared, *sorted(package.glob("*.py"))]]
    settings = numba.__version__, numba.config.BOUNDSCHECK
    return hashlib.sha256(repr((sources, settings)).encode()).hexdigest()[:16]


def _cache(function: Callable[..., Any]) -> Any:
    """These classes are Numba's internals. If they change, the only loss is the cache."""
    package = Path(function.__code__.co_filename).parent
    version = _version(package)
    folder = str(cache_folder() / "kernels" / f"{package.parent.name}-{version}")

    class Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
        def get_cache_path(self) -> str:
            return folder

        def ensure_cache_path(self) -> None:
            # A cache that cannot be written may still be read.
            with contextlib.suppress(OSError):
                super().ensure_cache_path()

    class Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (Locator,)

    class Cache(caching.FunctionCache):  # type: ignore[misc]
        _impl_class = Storage

        def _index_key(self, signature: Any, codegen: Any) -> Any:
            return super()._index_key(signature, codegen), version

        def load_overload(self, signature: Any, context: Any) -> Any:
            try:
                # The public method first imports all that compiling needs, which takes longer.
                if (found := self._load_overload(signature, context)) is not None:
                    return found
            except Exception:
                with contextlib.suppress(OSError):
                    self.flush()
            _announce(True)
            return None

        def save_overload(self, signature: Any, result: Any) -> None:
            with _told_if_uncached():
                super().save_overload(signature, result)
            _announce(False)

    return Cache(function)

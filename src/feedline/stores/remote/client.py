"""What Feedline needs of an object-store library. Each has a module `with_<library>`."""

from __future__ import annotations

import functools
import importlib
import os
import random
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from feedline.core.errors import StorageError, UsageError
from feedline.core.per_process_value import Lazy
from feedline.stores.remote.settings import Settings

PART_BYTES = 8 << 20
"""A larger file is uploaded in parts."""
FIRST_WAIT, LONGEST_WAIT = 0.1, 5.0
_MOST_CLIENTS = 64
_first_used_by: dict[str, int] = {}


class Entry(NamedTuple):
    """An object, or with a key that ends in "/" a folder. Some listings tell only the key."""

    key: str
    size: int | None = None
    version: str | None = None


class Client(Protocol):
    """One bucket at one endpoint. A call raises the library's own errors.

    It is made with a number of `retries` for each of a call's requests. That is 0, except for
    listings and uploads, where only the library can repeat one page or part. s3dlio cannot.
    """

    def head(self, key: str) -> Entry: ...

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        """Fetch the bytes from start to stop, or all. If it can, it refuses another version."""

    def list(self, prefix: str, deep: bool) -> Iterator[Entry]:
        """List the entries below `prefix`, which is empty or ends in "/"."""

    def put(self, key: str, path: Path) -> None:
        """Upload a file. If that fails, no parts are left behind."""

    def delete(self, key: str) -> None: ...


def wait_before(retry: int) -> float:
    """Seconds before the first, second, ... retry. They vary, so that ranks do not come at once."""
    seconds = min(FIRST_WAIT * 2.0 ** min(retry - 1, 16), LONGEST_WAIT)
    return seconds * random.SystemRandom().uniform(0.7, 1.3)


def part_bytes(path: Path) -> int:
    """The size of an upload's parts, of which an object has at most 10,000."""
    return max(PART_BYTES, path.stat().st_size // 9000)


_connecting = Lazy(threading.Lock)
_connect_once = Lazy(lambda: functools.lru_cache(_MOST_CLIENTS)(_connect))


def client_for(settings: Settings, bucket: str, endpoint: str | None, retries: int) -> Client:
    """This process's one client for these arguments, so that data sets share connections."""
    with _connecting.get():
        return _connect_once.get()(settings, bucket, endpoint, retries)


def _connect(settings: Settings, bucket: str, endpoint: str | None, retries: int) -> Client:
    library = settings.library
    if (
        _first_used_by.setdefault(library, os.getpid()) != os.getpid()
        and settings.traits.hangs_after_fork
    ):
        raise StorageError(
            f"This process was forked from one that had used {library}, which would hang here. "
            'Use fl.Loader, or start workers with multiprocessing_context="spawn".'
        )
    try:
        module = importlib.import_module(f"feedline.stores.remote.with_{library}")
    except ImportError as error:
        raise UsageError(
            f"The storage library {library} cannot be imported ({error}). "
            f"Install Feedline's extra `{library}`, or leave out storage_library."
        ) from None
    client: Client = module.Client(settings, bucket, endpoint, retries)
    return client

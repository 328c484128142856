"""What Feedline needs of an object-store library. Each has a module `with_<library>`."""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from feedline.core.errors import StorageError, UsageError
from feedline.core.per_process_value import Lazy
from feedline.stores.remote.settings import Settings, key_variables

_MOST_CLIENTS = 64
_first_used_by: dict[str, int] = {}
_exported_keys: list[Mapping[str, str]] = []


class Entry(NamedTuple):
    """An object, or with a key that ends in "/" a folder. Some listings tell only the key."""

    key: str
    size: int | None = None
    version: str | None = None


class Client(Protocol):
    """One bucket at one endpoint. A call is tried once, and raises the library's own errors."""

    def head(self, key: str) -> Entry: ...

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        """Fetch the bytes from start to stop, or all. If it can, it refuses another version."""

    def list(self, prefix: str, deep: bool) -> Iterator[Entry]:
        """List the entries below `prefix`, which is empty or ends in "/"."""

    def put(self, key: str, path: Path) -> None: ...

    def delete(self, key: str) -> None: ...


class _Clients:
    """This process's clients, so that data sets with the same settings share connections."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.made: dict[object, Client] = {}


_clients = Lazy(_Clients)


def client_for(settings: Settings, bucket: str, endpoint: str | None) -> Client:
    clients, key = _clients.get(), (settings, bucket, endpoint)
    with clients.lock:
        if key not in clients.made:
            clients.made[key] = _connect(settings, bucket, endpoint)
            if len(clients.made) > _MOST_CLIENTS:
                del clients.made[next(iter(clients.made))]
        return clients.made[key]


def _connect(settings: Settings, bucket: str, endpoint: str | None) -> Client:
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
    client: Client = module.Client(settings, bucket, endpoint)
    return client


def export_keys(settings: Settings) -> None:
    """Put the credentials in the environment, for libraries that read them only there, once."""
    if not (keys := key_variables(settings)):
        return
    if _exported_keys and _exported_keys[0] != keys:
        raise UsageError(
            f"{settings.library} has one set of credentials for the whole process, and others are "
            "in use. Use obstore or minio, or a process for each."
        )
    _exported_keys[:] = [keys]
    os.environ.pop("AWS_SESSION_TOKEN", None)
    os.environ.update(keys)

"""Requests to an object store: retried, rotated over endpoints, checked and counted."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from feedline.core.errors import FeedlineError, StorageError
from feedline.core.interruptible_calls import try_each, within
from feedline.core.parallel_map import POLL_SECONDS, check_cancelled
from feedline.core.per_process_value import Lazy
from feedline.core.storage_interface import RefusedError
from feedline.stores.ranged import each
from feedline.stores.remote.client import PART_BYTES, Client, Entry, client_for, wait_before
from feedline.stores.remote.failures import CHANGED, classify
from feedline.stores.remote.settings import Settings

T = TypeVar("T")

_FIRST_RETRIES, _FIRST_CONTACT_SECONDS = 2, 8.0
_PAGE = 1000
_MOST_AT_ONCE = 24
"""The most parallel requests of one read. A loader has several reads under way."""
_ODD_KEY = re.compile(r"(^|/)\.{0,2}/|(^|/)\.{1,2}$|[\x00-\x1f\x7f]")
"""Legal keys that need a library which `takes_any_key`."""


class MissingError(StorageError):
    """There is no such object."""


class _FirstTryError(StorageError):
    """A listing or an upload in parts has failed, and a second try may not."""


class _Way(NamedTuple):
    """A retry policy. Feedline can only repeat a whole call, and a library each of its requests."""

    retried_by: Literal["feedline", "library", "nobody"]
    long: bool = False
    """Whether the call makes many requests, each with a time-out, and so has none as a whole."""
    second: bool = False


_ONE_REQUEST = _Way("feedline")
_SECOND_TRY = _Way("library", long=True, second=True)
"""On S3 it is botocore's, since no other library both takes every key and retries every request."""


class _Traffic:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.requests = self.bytes = 0

    def add(self, requests: int, size: int = 0) -> None:
        with self.lock:
            self.requests += requests
            self.bytes += size


_traffic = Lazy(_Traffic)


def traffic() -> tuple[int, int]:
    """The requests that this process has made of object stores, and the bytes of data it got."""
    counted = _traffic.get()
    return counted.requests, counted.bytes


def split(url: str) -> tuple[str, str]:
    """A URL's bucket and key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def _sleep(seconds: float) -> None:
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        check_cancelled()
        time.sleep(min(left, POLL_SECONDS))


class GetRequest(NamedTuple):
    """An object's `Entry`, as far as it is known, and the (start, stop) to fetch, if not all."""

    url: str
    size: int | None = None
    version: str | None = None
    span: tuple[int, int] | None = None

    def checked(self, data: Any) -> Any:
        _traffic.get().add(0, len(data))
        size = self.span[1] - self.span[0] if self.span else self.size
        if size is not None and len(data) != size:
            raise StorageError(
                f"{self.url} gave {len(data):,} bytes where {size:,} were asked for. Either it has "
                "changed since it was opened, or the server ignores Range headers."
            )
        return data


class _Session:
    """One process's limit on parallel requests, and its rotation over endpoints."""

    def __init__(self, most: int) -> None:
        self.slots = threading.Semaphore(most)
        # Ranks start at different endpoints.
        self.turns = itertools.count(os.getpid())


class Requests:
    """Makes requests of one store. It is thread-safe and can be pickled."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._session = Lazy(functools.partial(_Session, settings.max_requests))
        self._contact = False
        """Whether an endpoint has answered. Until then, a failure is likelier a typo than load."""

    @property
    def _seconds(self) -> float:
        return min(self.settings.timeout, math.inf if self._contact else _FIRST_CONTACT_SECONDS)

    def _client(self, url: str, turn: int, way: _Way = _ONE_REQUEST) -> Client:
        settings = self.settings
        bucket, key = split(url)
        odd = not settings.traits.takes_any_key and _ODD_KEY.search(key)
        if settings.scheme == "s3" and (way.second or odd):
            settings = dataclasses.replace(settings, library="botocore")
        endpoint = settings.endpoints[turn % len(settings.endpoints)]
        retries = settings.retries if way.retried_by == "library" else 0
        return client_for(settings, bucket, endpoint, retries)

    def _run(
        self, url: str, verb: str, action: Callable[[Client, str], T], way: _Way = _ONE_REQUEST
    ) -> T:
        """Call `action(client, key)`. Each retry goes to the next endpoint."""
        session = self._session.get()
        turn, failures = next(session.turns), 0
        while True:
            check_cancelled()
            try:
                client = self._client(url, turn + failures, way)
                call = functools.partial(action, client, split(url)[1])
                with session.slots:
                    _traffic.get().add(1)
                    result = within(None if way.long else self._seconds, call)
                self._contact = True
                return result
            except FeedlineError:
                raise
            except Exception as error:
                failures += 1
                self._pause_or_raise(url, verb, error, failures, way)

    def _pause_or_raise(
        self, url: str, verb: str, error: Exception, failures: int, way: _Way
    ) -> None:
        """Back off before a retry, or raise. The cause is dropped, since it may hold a secret."""
        settings, endpoints = self.settings, len(self.settings.endpoints)
        failure = classify(error, split(url)[1])
        if failure.missing or failure.refused or failure.busy:
            self._contact = True
        if failure.missing:
            raise MissingError(f"{url} is not there. Check that it was not removed.") from None
        retries = min(settings.retries, settings.retries if self._contact else _FIRST_RETRIES)
        if failure.cure is None and failures < endpoints + retries * (way.retried_by == "feedline"):
            if failures % endpoints == 0:
                _sleep(wait_before(failures // endpoints))
            return
        tries = failures * (settings.retries + 1 if way.retried_by == "library" else 1)
        cure = failure.cure or f"It was tried {tries} times. {failure.advice}"
        words = settings.without_secrets(failure.words)[:400].strip()
        kind = RefusedError if failure.refused else StorageError
        if way.retried_by != "feedline" and not way.second and failure.cure is None:
            kind = _FirstTryError
        raise kind(f"{url} cannot be {verb} ({words}). {cure}.") from None

    def head(self, url: str) -> Entry | None:
        try:
            return self._run(url, "read", lambda client, key: client.head(key))
        except MissingError:
            return None

    def _get(self, wanted: GetRequest) -> Any:
        def fetch(client: Client, key: str) -> Any:
            return wanted.checked(client.get(key, wanted.span, wanted.version))

        return self._run(wanted.url, "read", fetch)

    def get_all(self, wanted: Sequence[GetRequest]) -> list[Any]:
        """Fetch in parallel, and retry each failure by itself."""
        found = self._try_all(wanted) if len(wanted) > 1 else [None] * len(wanted)
        failed = [number for number, data in enumerate(found) if data is None]
        again = each(self._get, [wanted[number] for number in failed], remote=True)
        for number, data in zip(failed, again, strict=True):
            found[number] = data
        if not self.settings.traits.pins_versions:
            versions = {one.url: one.version for one in wanted if one.version}
            each(self._require_version, versions.items(), remote=True)
        return found

    def _require_version(self, known: tuple[str, str]) -> None:
        """Check that an object is unchanged. It runs after the reads, to vouch for them all."""
        entry = self.head(known[0])
        if entry is None or (entry.version or "").strip('"') != known[1].strip('"'):
            raise StorageError(f"{known[0]} cannot be read. {CHANGED}.")

    def _try_all(self, wanted: Sequence[GetRequest]) -> list[Any]:
        session = self._session.get()

        def fetch(one: GetRequest) -> Any:
            client = self._client(one.url, next(session.turns))
            _traffic.get().add(1)
            return client.get(split(one.url)[1], one.span, one.version)

        session.slots.acquire()
        taken = 1
        try:
            while taken < min(len(wanted), _MOST_AT_ONCE) and session.slots.acquire(blocking=False):
                taken += 1
            found = try_each(fetch, wanted, taken, self._seconds)
        finally:
            session.slots.release(taken)
        return [
            None if data is None else one.checked(data)
            for one, data in zip(wanted, found, strict=True)
        ]

    def listing(self, folder: str, deep: bool) -> Iterator[Entry]:
        """List a folder, which ends in "/". If that breaks off, a second try gives the rest."""
        traits, last = self.settings.traits, None
        at_once = traits.lists_names_at_once or (traits.lists_level_at_once and not deep)
        with contextlib.suppress(_FirstTryError):
            first = self._entries(folder, deep, _Way("nobody", long=at_once))
            # The libraries differ in where they put folders, so a level is all of one try.
            for entry in first if deep else list(first):
                yield entry
                last = entry.key
            return
        for entry in self._entries(folder, deep, _SECOND_TRY):
            if last is None:
                yield entry
            elif entry.key in (last, f"{last}/"):  # obstore drops the "/" of a folder's marker.
                last = None
        if last is not None:
            raise StorageError(f"{folder} changed while it was listed. Open it again.")

    def _entries(self, folder: str, deep: bool, way: _Way) -> Iterator[Entry]:
        """List page by page. A retry starts the listing again, and skips what was seen."""
        seen, running = 0, list[Iterator[Entry]]()

        def next_page(client: Client, prefix: str) -> tuple[list[Entry], Iterator[Entry]]:
            fresh = itertools.islice(client.list(prefix, deep), seen, None)
            entries = running.pop() if running else fresh
            return list(itertools.islice(entries, _PAGE)), entries

        if way.long and not self._contact:  # One short request finds a dead endpoint sooner.
            with contextlib.suppress(MissingError, RefusedError):
                self._run(folder, "listed", lambda client, key: client.head(f"{key}feedline.json"))
        while True:
            page, entries = self._run(folder, "listed", next_page, way)
            running.append(entries)
            yield from page
            if len(page) < _PAGE:
                return
            seen += len(page)

    def put(self, url: str, path: Path) -> None:
        def upload(client: Client, key: str) -> None:
            client.put(key, path)

        if path.stat().st_size <= PART_BYTES:
            return self._run(url, "written", upload, _Way("feedline", long=True))
        with contextlib.suppress(_FirstTryError):
            return self._run(url, "written", upload, _Way("library", long=True))
        return self._run(url, "written", upload, _SECOND_TRY)

    def delete(self, url: str) -> None:
        with contextlib.suppress(MissingError):
            self._run(url, "removed", lambda client, key: client.delete(key))

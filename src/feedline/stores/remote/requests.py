"""Requests that can be trusted: retried, rotated over endpoints, checked and counted."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from feedline.core.errors import FeedlineError, StorageError
from feedline.core.lazy import Lazy
from feedline.core.ordered import check_cancelled
from feedline.stores.ranged import each
from feedline.stores.remote.client import Client, Entry, client_for
from feedline.stores.remote.settings import Settings

T = TypeVar("T")

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_RETRIES_BEFORE_CONTACT = 2
_PAGE = 1000
_MOST_AT_ONCE = 64
# The libraries share no error classes, and two have a single one, so their words have to tell.
_MISSING = re.compile(
    r"code: NoSuchKey|error: (NoSuchKey|NotFound|The (object was not|key does not))"
)
_FINAL = {
    r"NoSuchBucket|bucket does not exist|ContainerNotFound": "Check the bucket and the endpoint",
    r"Precondition ?(Error|Failed)|InvalidRange|code: 416|not satisfiable": (
        "It has changed since it was opened. Open it again"
    ),
    r"redirect without|PermanentRedirect|AuthorizationHeaderMalformed|[Ww]rong region": (
        'Pass the bucket\'s region: storage_options={"region": ...}'
    ),
    r"Forbidden|Unauthenticated|Unauthorized|AccessDenied|SignatureDoesNotMatch|InvalidAccessKeyId"
    r"|ExpiredToken|[Nn]o (signing )?credentials": (
        'Check the credentials. For a public bucket, pass storage_options={"anonymous": True}'
    ),
    r"InvalidPathError|UnknownConfigurationKey|invalid bucket name": "Check the URL",
}


class MissingError(StorageError):
    """There is no such object."""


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
    """Bucket and key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


class Wanted(NamedTuple):
    """The bytes from start to stop of an object, or all of it."""

    url: str
    span: tuple[int, int] | None
    known: Entry | None

    @property
    def version(self) -> str | None:
        return None if self.known is None else self.known.version

    def checked(self, data: Any) -> Any:
        _traffic.get().add(0, len(data))
        size = self.span[1] - self.span[0] if self.span else self.known and self.known.size
        if size is not None and len(data) != size:
            raise StorageError(
                f"{self.url} gave {len(data):,} bytes where {size:,} were asked for. Either it has "
                "changed since it was opened, or the server ignores Range headers."
            )
        return data


def _in_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


class _Session:
    """What belongs to one process."""

    def __init__(self, most: int) -> None:
        self.slots = threading.Semaphore(most)
        # Ranks start at different endpoints.
        self.turns = itertools.count(os.getpid())
        self.contact = False


class Requests:
    """Thread-safe, and can be pickled."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._session = Lazy(self._new_session)

    def _new_session(self) -> _Session:
        return _Session(self.settings.max_requests)

    def _client(self, url: str, turn: int) -> Client:
        endpoints = self.settings.endpoints
        return client_for(self.settings, split(url)[0], endpoints[turn % len(endpoints)])

    def _run(self, url: str, verb: str, action: Callable[[Client, str], T]) -> T:
        session = self._session.get()
        turn, failures = next(session.turns), 0
        while True:
            check_cancelled()
            try:
                client = self._client(url, turn + failures)
                with session.slots:
                    _traffic.get().add(1)
                    result = action(client, split(url)[1])
                session.contact = True
                return result
            except FeedlineError:
                raise
            except Exception as error:
                failures += 1
                self._pause_or_raise(url, verb, error, failures)

    def _pause_or_raise(self, url: str, verb: str, error: Exception, failures: int) -> None:
        """Raises without a cause, since a library's error may hold a signed URL or a key."""
        settings, session = self.settings, self._session.get()
        words = " ".join(f"{type(error).__name__}: {error}".partition("Debug source")[0].split())
        words = words.replace(split(url)[1], "...") if len(split(url)[1]) > 8 else words
        cure = next((cure for sign, cure in _FINAL.items() if re.search(sign, words)), None)
        if cure is None and (isinstance(error, FileNotFoundError) or _MISSING.search(words)):
            session.contact = True
            raise MissingError(f"{url} is not there. Check that it was not removed.") from None
        # An endpoint that has never answered is likelier to be mistyped than busy.
        retries = (
            settings.retries if session.contact else min(settings.retries, _RETRIES_BEFORE_CONTACT)
        )
        if cure is None and failures <= retries + len(settings.endpoints) - 1:
            if failures % len(settings.endpoints) == 0:
                wait = _FIRST_WAIT * 2 ** (failures // len(settings.endpoints) - 1)
                time.sleep(min(wait, _LONGEST_WAIT) * random.SystemRandom().uniform(0.7, 1.3))
            return
        cure = cure or f"It was tried {failures} times. Check the endpoint and the credentials"
        words = re.sub(
            r"<\?xml.*?<Code>(.*?)</Code>(?:<Message>(.*?)</Message>)?.*", r"\1 \2", words
        )
        raise StorageError(
            f"{url} cannot be {verb} ({settings.without_secrets(words)[:400].strip()}). {cure}."
        ) from None

    def head(self, url: str) -> Entry | None:
        try:
            return self._run(url, "read", lambda client, key: client.head(key))
        except MissingError:
            return None

    def get(self, wanted: Wanted) -> Any:
        def fetch(client: Client, key: str) -> Any:
            return wanted.checked(client.get(key, wanted.span, wanted.version))

        return self._run(wanted.url, "read", fetch)

    def get_all(self, wanted: Sequence[Wanted]) -> list[Any]:
        """Side by side. What fails among the others is tried again by itself."""
        found: list[Any] = [None] * len(wanted)
        if len(wanted) > 1 and self.settings.library == "obstore" and not _in_event_loop():
            # Not `asyncio.run`, which would replace the loop that the user has set for a thread.
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                found = runner.run(self._try_all(wanted))
        failed = [number for number, data in enumerate(found) if data is None]
        for number, data in zip(
            failed, each(self.get, [wanted[n] for n in failed], True), strict=True
        ):
            found[number] = data
        return found

    async def _try_all(self, wanted: Sequence[Wanted]) -> list[Any]:
        session, found = self._session.get(), [None] * len(wanted)
        waiting = deque(enumerate(wanted))

        async def work() -> None:
            while waiting:
                number, one = waiting.popleft()
                client: Any = self._client(one.url, next(session.turns))
                _traffic.get().add(1)
                try:
                    data = await client.get_async(split(one.url)[1], one.span, one.version)
                except Exception:
                    waiting.clear()  # The rest go one by one, with their waits and retries.
                else:
                    found[number] = one.checked(data)

        session.slots.acquire()
        taken = 1
        try:
            while taken < min(len(wanted), _MOST_AT_ONCE) and session.slots.acquire(blocking=False):
                taken += 1
            await asyncio.gather(*(work() for _ in range(taken)))
        finally:
            session.slots.release(taken)
        return found

    def listing(self, folder: str, deep: bool) -> Iterator[Entry]:
        """`folder` ends in "/". A listing that breaks off starts again, and skips what was seen."""
        seen, running = 0, list[Iterator[Entry]]()

        def next_page(client: Client, prefix: str) -> list[Entry]:
            entries = (
                running.pop()
                if running
                else itertools.islice(client.list(prefix, deep), seen, None)
            )
            page = list(itertools.islice(entries, _PAGE))
            running.append(entries)
            return page

        while True:
            page = self._run(folder, "listed", next_page)
            yield from page
            if len(page) < _PAGE:
                return
            seen += len(page)

    def put(self, url: str, path: Path) -> None:
        self._run(url, "written", lambda client, key: client.put(key, path))

    def delete(self, url: str) -> None:
        with contextlib.suppress(MissingError):
            self._run(url, "removed", lambda client, key: client.delete(key))

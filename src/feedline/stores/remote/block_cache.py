"""Fetched bytes on local disk, shared by any number of processes.

An object is cut into segments, each a sparse file: a table with one checksum for each page, and
then the pages. Writers of one page write the same bytes, and a page counts only while its
checksum holds, so neither a race nor a crash needs a lock. Only the count of bytes has one.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from feedline.core.errors import UsageError, warn

Span: TypeAlias = tuple[int, int]

PAGE = 64 << 10
_PAGES = 64
_TABLE = struct.Struct(f"<{_PAGES}Q")
_DISK_BLOCK = 4096
_KEPT_SHARE = 0.85
_SEGMENT_NAME = re.compile(r"[0-9a-f]{32}-\d+")


def _checksum(data: Any) -> int:
    return zlib.crc32(data) | 1 << 32  # Never 0, which is what a hole reads as.


class BlockCache:
    """The cache. It uses and removes only its own files, in a subfolder of `folder`."""

    def __init__(self, folder: str, limit: int) -> None:
        self._folder = Path(folder, "feedline-blocks-1")
        self._limit = limit
        self._warned = False
        try:
            self._reserve(0)
        except OSError as error:
            raise UsageError(
                f"cache_dir {folder} cannot be written: {error.strerror}. Choose another folder."
            ) from None

    def read(
        self,
        identity: str,
        size: int,
        spans: Sequence[Span],
        download: Callable[[Sequence[Span]], list[Any]],
    ) -> list[Any]:
        """The bytes of an object's spans. `identity` changes with the object's content."""
        name = hashlib.sha256(identity.encode()).hexdigest()[:32]
        wanted = sorted({page for a, b in spans for page in range(a // PAGE, -(-b // PAGE))})
        pages: dict[int, Any] = {}
        for path, own in self._by_segment(name, wanted):
            with contextlib.suppress(OSError):
                pages.update(_load(path, own, size))
        missing = [page for page in wanted if page not in pages]
        runs = [
            [page for _, page in run]
            for _, run in itertools.groupby(enumerate(missing), lambda p: p[1] - p[0])
        ]
        fetched = download([(run[0] * PAGE, min(size, (run[-1] + 1) * PAGE)) for run in runs])
        for run, data in zip(runs, fetched, strict=True):
            pages.update((page, memoryview(data)[n * PAGE :][:PAGE]) for n, page in enumerate(run))
        for path, own in self._by_segment(name, missing):
            self._save(path, {page: pages[page] for page in own})
        return [
            b"".join(
                memoryview(pages[page])[max(0, a - page * PAGE) : b - page * PAGE]
                for page in range(a // PAGE, -(-b // PAGE))
            )
            for a, b in spans
        ]

    def _by_segment(self, name: str, pages: Iterable[int]) -> Iterator[tuple[Path, list[int]]]:
        for segment, own in itertools.groupby(pages, lambda page: page // _PAGES):
            yield self._folder / name[:2] / f"{name}-{segment}", list(own)

    def _save(self, path: Path, pages: dict[int, Any]) -> None:
        try:
            needed = _DISK_BLOCK + sum(len(d) + -len(d) % _DISK_BLOCK for d in pages.values())
            if not self._reserve(needed):
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            with _opened(path, os.O_WRONLY | os.O_CREAT) as descriptor:
                for page, data in pages.items():
                    os.pwrite(descriptor, data, _DISK_BLOCK + page % _PAGES * PAGE)
                    os.pwrite(descriptor, struct.pack("<Q", _checksum(data)), page % _PAGES * 8)
        except OSError as error:
            if not self._warned:
                self._warned = True
                warn(f"{self._folder} cannot be written ({error.strerror}), so less is cached.")

    def _reserve(self, needed: int) -> bool:
        """Make room for these bytes and count them. The total errs upward until a recount."""
        import fcntl

        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # It may be deleted at any time.
        with _opened(self._folder / "used", os.O_RDWR | os.O_CREAT) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            try:
                text = os.pread(descriptor, 8, 0)
                used = int.from_bytes(text, "little") if len(text) == 8 else self._limit + 1
                if needed > self._limit:
                    return False
                if used + needed > self._limit:
                    used = self._shrink(int(_KEPT_SHARE * self._limit) - needed)
                os.pwrite(descriptor, (used + needed).to_bytes(8, "little"), 0)
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork may hold the descriptor open.
        return True

    def _shrink(self, target: int) -> int:
        """Remove the segments that were used longest ago. Returns the bytes that are left."""
        found = []
        for path in self._folder.glob("??/*"):
            with contextlib.suppress(OSError):
                if _SEGMENT_NAME.fullmatch(path.name):
                    status = path.stat()
                    found.append((status.st_mtime_ns, status.st_blocks * 512, str(path)))
        used = sum(size for _, size, _ in found)
        for _, size, name in sorted(found):
            if used <= target:
                break
            Path(name).unlink(missing_ok=True)
            used -= size
        return used


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _load(path: Path, pages: Sequence[int], size: int) -> Iterator[tuple[int, bytes]]:
    with _opened(path, os.O_RDONLY) as descriptor:
        checksums = _TABLE.unpack(os.pread(descriptor, _TABLE.size, 0).ljust(_TABLE.size, b"\0"))
        for page in pages:
            if checksums[page % _PAGES]:
                length = min(PAGE, size - page * PAGE)
                data = os.pread(descriptor, length, _DISK_BLOCK + page % _PAGES * PAGE)
                if _checksum(data) == checksums[page % _PAGES]:
                    yield page, data
        os.utime(descriptor)

"""The local file system, and whatever is mounted into it."""

from __future__ import annotations

import copy
import errno
import functools
import glob
import io
import itertools
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import StorageError
from feedline.core.memory_pool import empty
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, edges, ranges, run_starts
from feedline.core.storage_interface import File, Store, is_hidden, require_inside, require_spans
from feedline.jit.loading import GATHER, GATHER_BYTES
from feedline.stores.mapped_file import MappedFile

T = TypeVar("T")

_TRANSIENT = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.ECONNRESET}
_RETRY_WAITS = (0.05, 0.25, 1.0)
_SHORT_RUN_BYTES = 16 * 1024
"""Below this, a system call for each run of rows costs more than one gather from a mapping."""


def short_and_scattered(rows: Indices, width: int) -> bool:
    """Whether `take` suits these rows, by the first few. A wrong guess costs only time."""
    first = rows[:4].tolist()
    apart = len(first) > 1 and all(b - a != 1 for a, b in itertools.pairwise(first))
    return apart and 0 < width < _SHORT_RUN_BYTES


def _retried(path: str, action: Callable[..., T], *arguments: Any) -> T:
    """Call with retries, because network file systems fail now and then, and recover."""
    waits = iter(_RETRY_WAITS)
    while True:
        try:
            return action(*arguments)
        except OSError as error:
            wait = next(waits, None) if error.errno in _TRANSIENT else None
            if wait is None:
                raise StorageError(
                    f"{path} cannot be read: {error.strerror or error}. "
                    "Check that it is still there and that you may read it."
                ) from error
            time.sleep(wait)


def _read_whole(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return _read_at(descriptor, 0, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def _read_at(descriptor: int, offset: int, length: int) -> bytes:
    data = os.pread(descriptor, length, offset)
    while len(data) < length:
        more = os.pread(descriptor, length - len(data), offset + len(data))
        if not more:
            raise OSError(errno.EIO, "the file shrank while it was read")
        data += more
    return data


def read_pieces(kernel: Any, pieces: Sequence[tuple[str, int, int]]) -> list[Any]:
    """Up to `length` bytes for each (path, offset, length), or None where that failed."""
    paths = [os.fsencode(path) + b"\0" for path, _, _ in pieces]
    table = np.empty((len(pieces), 4), np.int64)
    table[:, 0], table[:, 1:3] = edges(list(map(len, paths)))[:-1], [own[1:] for own in pieces]
    places = edges(table[:, 2])
    table[:, 3], out = places[:-1], empty([places[-1]], np.dtype(np.uint8))
    kernel.read_files(np.frombuffer(b"".join(paths), np.uint8), table, out)
    return [None if size < 0 else out[at : at + size] for size, at in table[:, 2:].tolist()]


class LocalStore(Store):
    def kind(self, path: str) -> Literal["file", "folder"] | None:
        def look() -> Literal["file", "folder"] | None:
            try:
                mode = os.stat(path).st_mode
            except (FileNotFoundError, NotADirectoryError, ValueError):
                return None
            if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
                raise OSError(errno.EINVAL, "it is a pipe or a device, not a file")
            return "folder" if stat.S_ISDIR(mode) else "file"

        return _retried(path, look)

    def size(self, path: str) -> int | None:
        return _retried(path, os.stat, path).st_size if self.kind(path) == "file" else None

    def children(self, folder: str) -> Iterator[tuple[str, bool]]:
        entries: Any = _retried(folder, os.scandir, folder)
        with entries:
            try:
                for entry in entries:
                    # A link to nowhere is kept, so that reading it names the loss.
                    if entry.is_file() or entry.is_dir() or entry.is_symlink():
                        yield entry.name, entry.is_dir()
            except OSError as error:
                raise StorageError(f"{folder} cannot be listed: {error.strerror}.") from error

    def walk(self, folder: str) -> Iterator[str]:
        pending: list[tuple[str, frozenset[str]]] = [("", frozenset())]
        while pending:
            prefix, above = pending.pop()
            real = os.path.realpath(os.path.join(folder, prefix))
            if real in above:  # A link back to a folder above.
                continue
            for name, is_folder in self.children(os.path.join(folder, prefix)):
                if is_hidden(name):
                    continue
                if is_folder:
                    pending.append((f"{prefix}{name}/", above | {real}))
                else:
                    yield prefix + name

    def glob(self, folder: str, pattern: str) -> Iterator[str]:
        return glob.iglob(os.path.join(glob.escape(folder), pattern), recursive=True)

    def read(self, path: str) -> bytes:
        return _retried(path, _read_whole, path)

    def read_if_present(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except StorageError as error:
            if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError):
                return None
            raise

    def file(self, path: str) -> File:
        return LocalFile(path)

    def native(self, path: str) -> str | BinaryIO:
        return path


class LocalFile(File):
    """A local `File`. Its handles are `Lazy`, so forks and thousands of files need no care."""

    remote = False

    def __init__(self, path: str) -> None:
        status = _retried(path, os.stat, path)
        self.path = path
        self.size = status.st_size
        self._stamp = (status.st_size, status.st_mtime_ns)
        self.version = str(status.st_mtime_ns)

    @functools.cached_property
    def _gathered(self) -> int:
        """The bytes that were read in scattered rows."""
        return 0

    @functools.cached_property
    def _mapping(self) -> Lazy[MappedFile]:
        # A copy, since a cycle would keep the mapping until the next collection.
        return Lazy(functools.partial(MappedFile, copy.copy(self)), handle=True)

    @functools.cached_property
    def _kept(self) -> Lazy[Handle]:
        return Lazy(functools.partial(_keep_open, self.path, self._stamp), handle=True)

    def lend(self, read: Callable[..., T], *arguments: Any) -> T:
        """`read(descriptor, *arguments)`, for compiled code that copes with failures itself.

        The descriptor is kept, and the file is checked afterwards. Any system call before would
        let go of the GIL, and this thread's core would stay idle until it came back.
        """
        kept = self._kept.get()
        result = read(kept.fileno(), *arguments)
        self.native()
        return result

    def with_descriptor(self, action: Callable[[int], T], flags: int = 0) -> T:
        def attempt() -> T:
            descriptor = os.open(self.path, os.O_RDONLY | flags)
            try:
                return action(descriptor)
            finally:
                # Afterwards, so that a change during the read shows too.
                status = os.fstat(descriptor)
                os.close(descriptor)
                _require_unchanged(self.path, self._stamp, status)

        return _retried(self.path, attempt)

    def read(self, offset: int, length: int) -> bytes:
        require_inside(self, offset + length)
        return self.with_descriptor(lambda descriptor: _read_at(descriptor, offset, length))

    def reader(self) -> Callable[[int, int], bytes]:
        """`read` through one descriptor, for a pass of many small reads."""
        handle = _keep_open(self.path, self._stamp)

        def read(offset: int, length: int) -> bytes:
            require_inside(self, offset + length)
            return _retried(self.path, _read_at, handle.fileno(), offset, length)

        return read

    def read_many(self, offsets: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        spans = list(zip(offsets, lengths, strict=True))
        require_inside(self, max((offset + length for offset, length in spans), default=0))
        return self.with_descriptor(lambda fd: [_read_at(fd, *span) for span in spans])

    def gather(
        self, start: int, count: int, firsts: Indices, lengths: Indices, out: NDArray[Any]
    ) -> None:
        width = out.shape[1]
        require_inside(self, start + count * width)
        runs, flat = run_starts(firsts, lengths), out.reshape(-1)
        if len(runs) == 1:
            self._fill(flat.data, [0, out.size], [start + int(firsts[0]) * width])
        elif out.size < _SHORT_RUN_BYTES * len(runs):
            self.take(start, count, ranges(firsts.astype(np.int64, copy=False), lengths), out)
        else:
            limits = np.append(edges(lengths)[runs] * width, out.size)
            offsets = start + firsts[runs].astype(np.int64) * width
            kernel = self._kernel(out.size, count * width)
            if not kernel or not self.lend(kernel.read_runs, flat, limits, offsets):
                self._fill(flat.data, limits.tolist(), offsets.tolist())

    def _kernel(self, wanted: int, stored: int) -> Any:
        """Counts the `wanted` bytes. None until much of a large array has been gathered."""
        self._gathered += wanted
        return GATHER.get(min(self._gathered * GATHER.epochs_expected, stored) >= GATHER_BYTES)

    def take(self, start: int, count: int, rows: Indices, out: NDArray[Any]) -> None:
        """`gather` for single rows, through a mapping."""
        width = out.shape[1]
        require_inside(self, start + count * width)
        mapping = self._mapping.get()
        table = mapping.bytes[start : start + count * width]
        if kernel := self._kernel(out.size, count * width):
            rows = np.ascontiguousarray(rows, np.int64)
            mapping.copy(kernel.take_rows, table, rows, width, out.reshape(-1))
        else:
            mapping.copy(table.reshape(count, width).take, rows, 0, out, "clip")

    def _fill(self, out: memoryview, limits: Sequence[int], offsets: Sequence[int]) -> None:
        """Fill each part of `out` between the `limits` from its own offset in the file."""

        def read_all(descriptor: int) -> None:
            for (first, stop), offset in zip(itertools.pairwise(limits), offsets, strict=True):
                rest = out[first:stop]
                while rest:
                    done = read_into(descriptor, rest, offset)
                    if not done:
                        raise OSError(errno.EIO, "the file shrank while it was read")
                    rest, offset = rest[done:], offset + done

        self.with_descriptor(read_all)

    def load(self, spans: Sequence[tuple[int, int]]) -> list[NDArray[np.uint8]]:
        require_spans(self, spans)
        if len(spans) == 1 and spans[0][1] < _SHORT_RUN_BYTES * 4:
            return [np.frombuffer(self.read(*spans[0]), np.uint8)]
        limits = list(itertools.accumulate((length for _, length in spans), initial=0))
        out = empty([limits[-1]], np.dtype(np.uint8))
        runs = [n for n, span in enumerate(spans) if not n or sum(spans[n - 1]) != span[0]]
        self._fill(out.data, [*(limits[n] for n in runs), len(out)], [spans[n][0] for n in runs])
        return [out[first:stop] for first, stop in itertools.pairwise(limits)]

    def native(self) -> str:
        _require_unchanged(self.path, self._stamp, _retried(self.path, os.stat, self.path))
        return self.path

    def close(self) -> None:
        self._mapping.drop()
        self._kept.drop()


def _require_unchanged(path: str, stamp: tuple[int, int], status: os.stat_result) -> None:
    if (status.st_size, status.st_mtime_ns) != stamp:
        raise StorageError(f"{path} has changed since it was opened. Open it again.")


class Handle(io.FileIO):
    def __del__(self) -> None:
        # Handles are dropped and not closed, which is no reason for a ResourceWarning.
        self.close()


def _keep_open(path: str, stamp: tuple[int, int]) -> Handle:
    handle = _retried(path, Handle, path)
    _require_unchanged(path, stamp, os.fstat(handle.fileno()))
    return handle


def read_into(descriptor: int, out: memoryview, offset: int) -> int:
    if hasattr(os, "preadv"):
        return os.preadv(descriptor, [out], offset)
    data = os.pread(descriptor, min(out.nbytes, 16 << 20), offset)
    out[: len(data)] = data
    return len(data)

"""The contract between storage and formats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import BadSampleError, StorageError, warn
from feedline.core.ragged import Indices


class File(Protocol):
    """One large file, as it was when it was opened. It is thread-safe and can be pickled.

    A read gives exactly the bytes asked for. A range past the end raises BadSampleError, and a
    file that has changed raises StorageError, so that two versions are never mixed.
    """

    path: str
    size: int
    remote: bool
    version: str | None
    """Text that changes when the file does. None if it does not outlive this process."""

    def read(self, offset: int, length: int) -> bytes: ...

    def read_many(self, offsets: Sequence[int], lengths: Sequence[int]) -> list[bytes]: ...

    def gather(
        self, start: int, count: int, firsts: Indices, lengths: Indices, out: NDArray[Any]
    ) -> None:
        """Copy runs of rows into the byte matrix `out`, from `count` rows at offset `start`."""

    def load(self, spans: Sequence[tuple[int, int]]) -> list[NDArray[np.uint8]]:
        """The bytes of each (offset, length), which must not be written to."""

    def native(self) -> str | BinaryIO:
        """What to give another library: a local path, or else a new file object."""

    def close(self) -> None:
        """Release mappings, if there are any. The next read makes them again."""
        return


def require_inside(file: File, end: int) -> None:
    if end > file.size:
        cause = f"the file is cut off: it ends at byte {file.size}, and {end} are needed"
        raise BadSampleError(cause, file.path)


def require_spans(file: File, spans: Sequence[tuple[int, int]]) -> None:
    """Check the (offset, length) pairs that the file's own metadata gives."""
    if min(map(min, spans), default=0) < 0:
        raise BadSampleError("its metadata has a negative offset or length", file.path)
    require_inside(file, max(map(sum, spans), default=0))


class RefusedError(StorageError):
    """The credentials do not allow this."""


class Store(Protocol):
    """Listing and reading. A store knows no format, and retries transient failures.

    Its failures are StorageError. Paths use "/".

    A bucket refuses questions about absent objects from those who may not list it. So `kind`,
    `size` and `read_if_present` take a refusal for absence, unless a listing shows the object or
    the credentials work for nothing else either.
    """

    remote: bool = False
    """Whether each request takes milliseconds, so that few and concurrent ones pay."""

    def kind(self, path: str) -> Literal["file", "folder"] | None: ...

    def size(self, path: str) -> int | None:
        """A file's size, or None if it is not there."""

    def children(self, folder: str) -> Iterator[tuple[str, bool]]:
        """Each entry's name, and whether it is a folder, in any order."""

    def walk(self, folder: str) -> Iterator[str]:
        """The relative path of each file below, in any order, without hidden ones."""

    def glob(self, folder: str, pattern: str) -> Iterator[str]:
        """The paths that match below `folder`, whose own name is no pattern."""

    def read(self, path: str) -> bytes:
        """A whole file."""
        file = self.file(path)
        return file.read(0, file.size)

    def read_all(self, paths: Sequence[str]) -> list[bytes]:
        """Whole files, in parallel where that is quicker."""
        return list(map(self.read, paths))

    def read_if_present(self, path: str) -> bytes | None: ...

    def file(self, path: str) -> File: ...

    def native(self, path: str) -> str | BinaryIO:
        """What to give another library: a local path, or else a new file object."""
        return self.file(path).native()


def read_sidecar(store: Store, path: str) -> bytes | None:
    """A file beside the data that the user did not name, if it is there and may be read."""
    try:
        return store.read_if_present(path)
    except RefusedError:
        if store.kind(path):
            warn(
                f"{path} may not be read, so the data is opened without what it says. "
                "Use credentials that may read it."
            )
        return None


def is_hidden(name: str) -> bool:
    """Hidden files, and what operating systems and batch jobs leave among data."""
    return name.startswith(_HIDDEN_PREFIXES) or name in _MARKERS


_HIDDEN_PREFIXES = (".", "_committed_", "_started_")
_MARKERS = frozenset(
    [
        "_SUCCESS",
        "_metadata",
        "_common_metadata",
        "_temporary",
        "__MACOSX",
        "__pycache__",
        "Thumbs.db",
        "desktop.ini",
        "lost+found",
        "@eaDir",
        "feedline.json",
    ]
)

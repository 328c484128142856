"""Data stores: files, memory, SageMaker's pipes, and users' own."""

from __future__ import annotations

import datetime
import errno
import fnmatch
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

from feedline.compat.mlio.enums import Numbered
from feedline.compat.mlio.errors import NotSupportedError, StreamError
from feedline.compat.mlio.streams import InputStream, Opened, as_stream_errors, read_some
from feedline.core.arguments import integer
from feedline.core.errors import UsageError
from feedline.stores.file_names import natural_sort
from feedline.stores.local import LocalFile
from feedline.stores.memory import MemoryFile
from feedline.stores.pipes import Channel, Pipe, is_pipe
from feedline.stores.streams import FileStream, OneWay, Stream

Path: TypeAlias = str | os.PathLike[str]


class Compression(Numbered):
    NONE = 0
    INFER = 1
    GZIP = 2
    BZIP2 = 3
    ZIP = 4


def compression_kind(compression: Compression, name: str | None) -> str:
    """The name that Feedline's streams have for this compression, or for the file's suffix."""
    if Compression(compression) is not Compression.INFER:
        return Compression(compression).name.lower()
    if name is None:
        raise UsageError("This store has no file name to infer a compression from. Name one.")
    return {".gz": "gzip", ".bz2": "bzip2", ".zip": "zip"}.get(os.path.splitext(name)[1], "none")


@functools.total_ordering
class DataStore:
    """A subclass writes `id`, and `open_read`, which may return a Python file too."""

    _remote = False

    @property
    def id(self) -> str:
        raise NotSupportedError(f"{type(self).__name__} has no id.")

    def open_read(self) -> InputStream:
        raise NotSupportedError(f"{type(self).__name__} has no open_read method.")

    def _stream(self) -> Stream:
        """The content as one of Feedline's streams. Each pass asks for a new one."""
        return _Foreign(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataStore) and self.id == other.id

    def __lt__(self, other: DataStore) -> bool:
        return self.id < other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}>"


class _Foreign(OneWay):
    def __init__(self, store: DataStore) -> None:
        super().__init__(store.id, "none")
        self._store = store

    def connect(self) -> Any:
        stream = self._store.open_read()
        return SimpleNamespace(read=functools.partial(read_some, stream), close=stream.close)


class BuiltIn(DataStore):
    def __init__(self, name: str, compression: str) -> None:
        self._name, self._compression = name, compression

    @property
    def id(self) -> str:
        return self._name

    def _own_stream(self) -> Stream:
        raise NotImplementedError

    def _stream(self) -> Stream:
        overridden = type(self).open_read is not BuiltIn.open_read
        return super()._stream() if overridden else self._own_stream()

    def open_read(self) -> InputStream:
        with as_stream_errors():
            return Opened(self._own_stream())


class File(BuiltIn):
    """Each format chooses whether to map a file, so `memory_map` changes nothing."""

    def __init__(
        self, path: Path, memory_map: bool = True, compression: Compression = Compression.INFER
    ) -> None:
        if not (name := os.fspath(path)):
            raise UsageError("The path is empty. Name a file.")
        super().__init__(name, compression_kind(compression, name))

    def _own_stream(self) -> Stream:
        if is_pipe(self._name):
            return Pipe(self._name, None, self._compression)
        return FileStream(LocalFile(self._name), self._compression)


class InMemoryStore(BuiltIn):
    """Any buffer, which is not copied."""

    def __init__(self, buf: Any, compression: Compression = Compression.NONE) -> None:
        self._file = MemoryFile(buf, f"mem+{id(buf):x}:{memoryview(buf).nbytes}")
        super().__init__(self._file.path, compression_kind(compression, None))

    def _own_stream(self) -> Stream:
        return FileStream(self._file, self._compression)


class SageMakerPipe(BuiltIn):
    """Each pass reads the next FIFO, `<path>_<n>`. `timeout` bounds each wait for data."""

    def __init__(
        self,
        path: Path,
        timeout: datetime.timedelta | float = 60,
        fifo_id: int | None = None,
        compression: Compression = Compression.NONE,
    ) -> None:
        super().__init__(os.fspath(path), compression_kind(compression, None))
        if isinstance(timeout, datetime.timedelta):
            timeout = timeout.total_seconds()
        self._timeout = float(timeout)
        self._fifo_id = None if fifo_id is None else integer("fifo_id", fifo_id)

    def _own_stream(self) -> Stream:
        return _Channel(self)


class _Channel(Channel):
    """`fifo_id` is spent by the first opening, through whichever reader."""

    def __init__(self, store: SageMakerPipe) -> None:
        super().__init__(store.id, store._timeout, None, store._compression)
        self._store = store

    def connect(self) -> Any:
        self._first = self._store._fifo_id
        try:
            connection = super().connect()
        except UsageError as error:
            raise StreamError(str(error)) from None
        self._store._fifo_id = None
        return connection


def chosen(
    names: Iterable[str], pattern: str, predicate: Callable[[str], bool] | None
) -> Iterator[str]:
    for name in natural_sort(names):
        if fnmatch.fnmatchcase(name, pattern or "*") and (predicate is None or predicate(name)):
            yield name


def list_files(
    paths: Path | Sequence[Path] = (),
    pattern: str = "",
    predicate: Callable[[str], bool] | None = None,
    memory_map: bool = True,
    compression: Compression = Compression.INFER,
    *,
    path: Path | None = None,
) -> list[File]:
    """All files below, hidden ones too, in natural order. The filters see the whole path."""
    given = paths if path is None else path
    return [
        File(name, memory_map, compression)
        for root in ([given] if isinstance(given, str | os.PathLike) else given)
        for name in chosen(_walk(os.fspath(root), frozenset()), pattern, predicate)
    ]


def _walk(path: str, above: frozenset[str]) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    elif not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    elif os.path.isdir(path) and (real := os.path.realpath(path)) not in above:
        for name in os.listdir(path):
            yield from _walk(os.path.join(path, name), above | {real})

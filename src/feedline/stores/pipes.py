"""Named pipes, and SageMaker's channels of them."""

from __future__ import annotations

import os
import select
import stat
import threading
import time
from collections.abc import Callable, Sequence

from feedline.core.errors import StorageError, UsageError
from feedline.core.parallel_map import POLL_SECONDS, check_cancelled
from feedline.stores.streams import OneWay

_OPEN_TRIES = 3
_next_fifo: dict[str, int] = {}
_open_channels: set[str] = set()
_channels_lock = threading.Lock()


def is_pipe(path: str) -> bool:
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


class _Connection:
    """An open pipe, read by polling, so that an abandoned loop can end its threads."""

    def __init__(self, path: str, timeout: float | None, on_close: Callable[[], object]) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._path = path
        self._timeout = timeout
        self._on_close = on_close
        self._poll = select.poll()
        self._poll.register(self._descriptor, select.POLLIN)

    def read(self, size: int) -> bytes:
        started = time.monotonic()
        # Until a writer comes, a read would report the end, and a poll reports nothing.
        while not self._poll.poll(1000 * POLL_SECONDS):
            check_cancelled()
            if self._timeout is not None and time.monotonic() - started > self._timeout:
                raise StorageError(
                    f"{self._path} gave no data for {self._timeout:g} s. "
                    "Check the program that writes it, or raise the timeout."
                )
        return os.read(self._descriptor, size)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)
            self._on_close()

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):
            self.close()


class Pipe(OneWay):
    """A named pipe, opened again for each pass. `timeout` bounds each wait, in seconds."""

    def __init__(self, path: str, timeout: float | None, compression: str = "infer") -> None:
        super().__init__(path, compression)
        self.timeout = timeout
        self._spent = False

    def connect(self) -> _Connection:
        if self._spent:
            raise UsageError(f"{self.name} has been read. For more epochs, use a file or a FIFO.")
        # A shell's pipe, such as /dev/stdin, would open again and pass for an empty epoch.
        self._spent = "pipe:[" in os.path.realpath(self.name)
        try:
            return _Connection(self.name, self.timeout, bool)
        except OSError as error:
            raise StorageError(f"{self.name} cannot be opened: {error.strerror}.") from error


class Channel(Pipe):
    """A SageMaker channel: pass n reads the pipe `<path>_<n>`. n counts for the whole process."""

    def __init__(
        self, path: str, timeout: float | None, first: int | None = None, compression: str = "infer"
    ) -> None:
        super().__init__(path, timeout, compression)
        self._first = first

    def connect(self) -> _Connection:
        path = self.name
        with _channels_lock:
            if path in _open_channels:
                raise UsageError(f"The channel {path} is open already. Close its other reader.")
            _open_channels.add(path)
            number = _next_fifo.get(path, 0) if self._first is None else self._first
        try:
            connection = self._open(f"{path}_{number}", lambda: _open_channels.discard(path))
        except BaseException:
            _open_channels.discard(path)
            raise
        _next_fifo[path], self._first = number + 1, None
        return connection

    def _open(self, fifo: str, on_close: Callable[[], object]) -> _Connection:
        tries = _OPEN_TRIES
        while True:
            try:
                return _Connection(fifo, self.timeout, on_close)
            except OSError as error:
                tries -= 1
                if not tries or not isinstance(error, FileNotFoundError):
                    raise StorageError(
                        f"{fifo} cannot be opened: {error.strerror}. Each epoch needs a new pipe."
                    ) from error
            time.sleep(1)  # SageMaker makes the next pipe only after the last one was closed.


def pipes_at(names: Sequence[str | os.PathLike[str]], timeout: float | None) -> list[Pipe]:
    """The pipes and channels with these paths, or none if the first is neither."""
    pipes: list[Pipe] = []
    for path in (os.path.abspath(os.path.expanduser(name)) for name in names):
        if is_pipe(path):
            pipes.append(Pipe(path, timeout))
        elif not os.path.lexists(path) and (path in _next_fifo or is_pipe(f"{path}_0")):
            pipes.append(Channel(path, timeout))
        elif pipes:
            raise UsageError(f"{pipes[0].name} is a pipe, and {path} is none. Open them apart.")
        else:
            break
    return pipes

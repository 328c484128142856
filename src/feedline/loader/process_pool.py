"""Worker processes for the ordered map: each of its threads drives one.

Workers are started as new interpreters, never forked, and need no `__main__` guard. Requests
and answers go through a nameless shared file, and only their lengths through a socket. With no
name there is nothing to unlink, so not even SIGKILL leaves shared memory behind.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import FeedlineError, UsageError, WorkerError, explain
from feedline.core.parallel_map import Cancelled
from feedline.stores.local import read_into
from feedline.user_warnings import FeedlineWarning, warn

_START = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    "from feedline.loader.process_pool import serve; serve(*map(int, sys.argv[1:4]))"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Channel:
    """One side of a conversation in which the two sides take turns."""

    def __init__(self, line: int, memory: int) -> None:
        self._line = Connection(line)
        self._memory = memory

    def send(self, value: object) -> None:
        import cloudpickle

        buffers: list[pickle.PickleBuffer] = []
        head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        parts = [memoryview(head), *(buffer.raw() for buffer in buffers)]
        self._move(os.pwrite, parts)
        self._line.send([part.nbytes for part in parts])

    def receive(self) -> Callable[[], Any]:
        """Wait for a message, and return the function that unpickles it."""
        parts = [column_ops.empty([size], np.dtype(np.uint8)) for size in self._line.recv()]
        self._move(read_into, [part.data for part in parts])
        return lambda: pickle.loads(parts[0].data, buffers=parts[1:])

    def _move(self, call: Callable[[int, Any, int], int], parts: list[memoryview]) -> None:
        offset = 0
        for part in parts:
            while part.nbytes:
                done = call(self._memory, part, offset)
                if not done:
                    raise EOFError
                part, offset = part[done:], offset + done

    def close(self) -> None:
        self._line.close()
        os.close(self._memory)


def _shared_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("feedline")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        memory = _shared_file()
        lifeline, self._alive = os.pipe()
        self._channel = _Channel(ours.detach(), memory)
        self._setup: bytes | None = None
        passed = (theirs.fileno(), memory, lifeline)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, passed), *map(os.fspath, sys.path)],
                pass_fds=passed,
                stdin=subprocess.DEVNULL,
                env=_ONE_THREAD | dict(os.environ),
                process_group=0,  # Ctrl-C is for the parent, which then ends the workers.
            )
        except OSError as error:
            self.release()
            raise WorkerError(f"A worker process cannot start: {explain(error)}.") from error
        finally:
            theirs.close()
            os.close(lifeline)

    def ask(self, setup: bytes, argument: object, tell: Callable[[str], None]) -> Any:
        """`setup` is the pickled function, which is sent only when it is new."""
        known, self._setup = setup is self._setup, setup
        try:
            self._channel.send((None if known else setup, argument))
            answer, error, trace, warned = self._channel.receive()()
        except (EOFError, ConnectionError):
            status = self.process.wait()
            how = (
                f"was ended by {signal.Signals(-status).name}"
                if status < 0
                else f"exited with status {status}"
            )
            raise WorkerError(
                f"Worker process {self.process.pid} {how}. If memory ran out, use fewer workers "
                "or smaller batches. To see a crash in a transform, run with workers=0."
            ) from None
        for message in warned:
            tell(message)
        if error is not None:
            error.__cause__ = WorkerTracebackError(trace)
            raise error
        return answer

    def release(self) -> None:
        self._channel.close()
        os.close(self._alive)


class WorkerTracebackError(Exception):
    """The text of a traceback from a worker process."""


def _end(workers: list[_Worker], idle: list[_Worker], owner: int) -> None:
    if owner == os.getpid():
        for worker in list(workers):
            worker.process.kill()
        for worker in list(workers):
            worker.process.wait()
        while idle:  # A busy worker's thread releases it.
            idle.pop().release()


def _dumps_with_warning(value: object) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        draws = False

        def persistent_id(self, part: object) -> None:
            self.draws |= type(part).__name__ in ("Generator", "RandomState", "Random")

    out = io.BytesIO()
    pickler = Pickler(out, protocol=5)
    pickler.dump(value)
    if pickler.draws:
        warn(
            "A transform or data set holds a random generator. Each worker process gets the same "
            "copy in every epoch, so its draws repeat. Give the transform a parameter named rng."
        )
    return out.getvalue()


class ProcessPool:
    """Call it from any thread. It starts a process for each caller that finds none idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._setup = b""
        self._warned: set[str] = set()
        self.owner = os.getpid()
        self._finalizer = weakref.finalize(self, _end, self._workers, self._idle, os.getpid())

    def install(self, function: Callable[[Any], Any], count: int) -> None:
        """Set what calls run, and have `count` processes start side by side."""
        try:
            self._setup = _dumps_with_warning(function)
        except FeedlineWarning:
            raise
        except Exception as error:
            raise UsageError(
                f"processes=True must pickle transforms and Python data sets: {explain(error)}. "
                "Open files and locks on first use, or leave out processes=True."
            ) from error
        with self._lock:
            while len(self._workers) < count:
                self._start_one()

    def _start_one(self) -> None:
        self._workers.append(_Worker())
        self._idle.append(self._workers[-1])

    def __call__(self, argument: object) -> Any:
        with self._lock:
            if not self._finalizer.alive:
                raise Cancelled
            if not self._idle:
                self._start_one()
            worker = self._idle.pop()
        try:
            return worker.ask(self._setup, argument, self._warn_once)
        finally:
            with self._lock:
                if self._finalizer.alive:
                    self._idle.append(worker)
                else:
                    worker.release()

    def _warn_once(self, message: str) -> None:
        with self._lock:
            if message in self._warned:
                return
            self._warned.add(message)
        warn(message)

    def close(self) -> None:
        with self._lock:
            self._finalizer()


def serve(line: int, memory: int, lifeline: int) -> None:
    """A worker process's whole life."""

    def follow_parent() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    for descriptor in (line, memory, lifeline):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=follow_parent, daemon=True).start()
    channel = _Channel(line, memory)
    function: Any = None
    warned, show = list[str](), warnings.showwarning

    def hold(message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
        """Ours go to the parent, where the user's filters apply, and where each shows once."""
        if issubclass(category, FeedlineWarning):
            warned.append(str(message))
        else:
            show(message, category, *where, **more)

    warnings.showwarning = hold
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            message = channel.receive()
            try:
                setup, argument = message()
                function = function if setup is None else pickle.loads(setup)
                channel.send((function(argument), None, None, warned))
            except Exception as error:
                trace = traceback.format_exc()
                if not isinstance(error, FeedlineError):
                    error = WorkerError(f"A worker process failed: {explain(error)}.")
                channel.send((None, error, trace, warned))
            warned.clear()

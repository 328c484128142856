"""A fresh process for every task, forked from a server that has done the imports and no more."""

from __future__ import annotations

import contextlib
import importlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from signal import SIGKILL, Signals
from typing import IO, Any

import cloudpickle

from feedline.bench.measure.budget_clock import BudgetClock
from feedline.core.errors import FeedlineError, FeedlineWarning, explain
from feedline.jit.loading import on_compiling

Tell = Callable[[str], None]
"""Sends a message to the watching process, and waits until it has been received."""

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from feedline.bench.measure.fresh_processes import serve; "
    "serve(int(sys.argv[1]), sys.argv[2].split())"
)
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "NO_ALBUMENTATIONS_UPDATE": "1"}
_TICK_SECONDS = 0.05


class TaskFailed(Exception):
    """The task raised `error`, or its process died."""

    def __init__(self, reason: str, error: BaseException | None = None) -> None:
        super().__init__(reason)
        self.error = error


class TimedOut(TaskFailed):
    """The task, or the imports before it, took too long."""


class Watcher:
    """Hooks that observe a task's process from outside. By default they do nothing."""

    def attach(self, process: int, server: int) -> None:
        pass

    def told(self, word: str) -> None:
        pass

    def tick(self) -> None:
        pass


class Server:
    def __init__(self, imports: Sequence[str], clock: BudgetClock | None = None) -> None:
        self._clock = clock or BudgetClock()
        self._line, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {k: v for k, v in os.environ.items() if k not in ("RANK", "WORLD_SIZE")}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), " ".join(imports), *sys.path],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=_QUIET | environment,
                process_group=0,  # Ctrl-C is for the benchmark, which then cleans up.
            )
        self._ready = False

    def _number(self, seconds: float) -> int:
        self._line.settimeout(max(seconds, 0.01))
        try:
            answer = self._line.recv(8)
        except TimeoutError:
            raise TimedOut(f"its imports did not end within {seconds:.0f} s") from None
        except ConnectionError:
            answer = b""
        if len(answer) < 8:
            raise TaskFailed(f"its imports failed: {_last_words(self._log)}")
        return int.from_bytes(answer, "little", signed=True)

    def wait_until_ready(self, seconds: float) -> None:
        if not self._ready:
            self._number(seconds)
            self._ready = True

    def run(
        self, task: Callable[[Tell], Any], seconds: float, watcher: Watcher | None = None
    ) -> Any:
        """Run `task(tell)` in a new process, and afterwards kill whatever it started."""
        deadline = self._clock.now() + seconds
        self.wait_until_ready(seconds)
        payload = cloudpickle.dumps(task, protocol=5)
        ours, theirs = socket.socketpair()
        with tempfile.TemporaryFile() as log, Connection(ours.detach()) as line:
            with theirs:
                socket.send_fds(self._line, [b"f"], [theirs.fileno(), log.fileno()])
            child = self._number(60)
            try:
                line.send_bytes(payload)
                watcher = watcher or Watcher()
                watcher.attach(child, self._process.pid)
                outcome = self._await(line, child, deadline, seconds, watcher)
            except (EOFError, ConnectionError):
                outcome = None
            finally:
                self._clock.stand(False)
                self._line.send(b"k")
                status = self._number(60)
            if outcome is None:
                how = f"with status {status}" if status >= 0 else f"by {Signals(-status).name}"
                raise TaskFailed(f"its process ended {how}. {_last_words(log)}".strip())
        value, trace = outcome
        if trace:
            value.add_note(trace)
            reason = str(value) if isinstance(value, FeedlineError) else explain(value)
            raise TaskFailed(reason, value)
        return value

    def _await(
        self, line: Connection, child: int, deadline: float, seconds: float, watcher: Watcher
    ) -> Any:
        import psutil

        process = psutil.Process(child)
        while self._clock.now() < deadline:
            if not line.poll(_TICK_SECONDS):
                # Its own workers may hold the line open after it has died.
                if process.status() == psutil.STATUS_ZOMBIE and not line.poll():
                    return None
                watcher.tick()
                continue
            match line.recv():
                case bool(compiling):
                    self._clock.stand(compiling)
                case str(word):
                    watcher.told(word)
                case outcome:
                    return outcome
            line.send(None)
        raise TimedOut(f"it did not end within {seconds:.0f} s")

    def close(self) -> None:
        self._line.close()  # The server then ends its child and itself.
        try:
            self._process.wait(5 if self._ready else 0)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.close()


def _last_words(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    lines = os.pread(log.fileno(), 2000, max(0, size - 2000)).decode(errors="replace").splitlines()
    return next((line.strip()[:300] for line in reversed(lines) if line.strip()), "")


def serve(descriptor: int, imports: Sequence[str]) -> None:
    """The fork server's main loop: import the modules, then fork a process for each task."""
    line = socket.socket(fileno=descriptor)
    for name in imports:
        importlib.import_module(name)

    def say(number: int) -> None:
        with contextlib.suppress(ConnectionError):
            line.send(number.to_bytes(8, "little", signed=True))

    say(0)
    with contextlib.suppress(ConnectionError):
        while passed := socket.recv_fds(line, 1, 2)[1]:
            child = os.fork()
            if not child:
                line.close()
                _run_task(*passed)
            os.setpgid(child, child)
            for each in passed:
                os.close(each)
            try:
                say(child)
                line.recv(1)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child, SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            say(status)
    os._exit(0)  # Frameworks take a second to shut down.


def _run_task(descriptor: int, log: int) -> None:
    """Answer with the result and no text, or with the error and its traceback."""
    try:
        os.dup2(log, 1)
        os.dup2(log, 2)
        # The benchmark has opened the data already, and has shown what there is to say.
        warnings.simplefilter("ignore", FeedlineWarning)
        line, turn, own = Connection(descriptor), threading.Lock(), os.getpid()

        def tell(message: str | bool) -> None:
            if os.getpid() == own:  # A forked worker could not take turns on the line.
                with turn:
                    line.send(message)
                    line.recv()

        on_compiling.append(tell)
        try:
            outcome = (cloudpickle.loads(line.recv_bytes())(tell), "")
        except BaseException as error:
            ours = type(error).__module__.startswith("feedline.")
            outcome = (error if ours else ForeignError(explain(error)), traceback.format_exc())
        with turn:
            line.send(outcome)
    finally:
        os._exit(0)


class ForeignError(FeedlineError):
    """Another library's exception as text, because unpickling it would import that library."""


class Servers:
    """One server for each set of imports, started on first use."""

    def __init__(self, common: Sequence[str], clock: BudgetClock | None = None) -> None:
        self._common = common
        self.clock = clock or BudgetClock()
        self._servers: dict[tuple[str, ...], Server] = {}

    def get(self, imports: Sequence[str] = ()) -> Server:
        # In a fixed order, so that the same modules share one server.
        key = tuple(sorted(set(imports), reverse=True))
        if key not in self._servers:
            self._servers[key] = Server([*key, *self._common], self.clock)
        return self._servers[key]

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()

"""Running and watching other processes."""

import contextlib
import signal
import time

import psutil


def default_sigint():
    """A shell's background jobs ignore Ctrl-C, and their children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def survivors(processes, seconds=10):
    """Those that still run after a while."""

    def runs(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + seconds
    while any(map(runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return list(filter(runs, processes))

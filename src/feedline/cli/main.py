"""Parsing the command line, and turning every failure into one message and an exit status."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from feedline.core.arguments import printable
from feedline.core.errors import FeedlineError, UsageError, explain, unknown
from feedline.version import __version__

COMMANDS = {
    "bench": "measure formats and loaders on your data, and recommend one",
    "inspect": "show a data set's schema, size and layout, and find bad samples",
    "convert": "write a data set in another format",
    "report": "redraw a benchmark's result, or compare several",
    "dlio": "run a DLIO workload on Parquet files, with emulated accelerators",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    about = "Finds the fastest way to feed a model with your data."
    parser = _Parser(prog="feedline", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"feedline {__version__}")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    first = next((word for word in words if not word.startswith("-")), None)
    if first is not None and first not in COMMANDS:
        raise unknown("command", first, COMMANDS)
    flags = ["--help", "--version", "--debug"]
    for name, summary in COMMANDS.items():
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == first:  # The other commands' imports are not needed.
            module = importlib.import_module(f"feedline.cli.{name}")
            module.configure(command)
            command.add_argument("--debug", action="store_true", help="show tracebacks")
            command.set_defaults(run=module.run)
            flags = list(command._option_string_actions)
    for word in words[: words.index("--")] if "--" in words else words:
        if word.startswith("--") and word.partition("=")[0] not in flags:
            raise unknown("flag", word.partition("=")[0], [f for f in flags if f.startswith("--")])
    arguments, rest = parser.parse_known_args(words)
    if hasattr(arguments, "overrides"):  # They may stand before, between and after the flags.
        arguments.overrides += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


class _Terminated(BaseException):
    pass


@contextlib.contextmanager
def _ending_cleanly() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind like Ctrl-C, and a second signal cannot break the clean-up."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(number: int, frame: Any) -> None:
        for each in before:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt if number == signal.SIGINT else _Terminated(number)

    def stop_again(lost: Any) -> None:
        """Python drops what a finalizer raises, and the signals are ignored by then."""
        if not isinstance(error := lost.exc_value, KeyboardInterrupt | _Terminated):
            report(lost)
            return
        for each in before:
            signal.signal(each, stop)
        number = error.args[0] if isinstance(error, _Terminated) else signal.SIGINT
        again = threading.Timer(0.05, os.kill, (os.getpid(), number))
        again.daemon = True
        again.start()

    before = {}
    report, sys.unraisablehook = sys.unraisablehook, stop_again
    with contextlib.suppress(ValueError):  # Only the main thread may handle signals.
        for each in signals:
            if signal.getsignal(each) != signal.SIG_IGN:
                before[each] = signal.signal(each, stop)
    try:
        yield
    finally:
        sys.unraisablehook = report
        for each, handler in before.items():
            signal.signal(each, handler)


def _complain(message: object, *details: object, **more: object) -> None:
    print(f"feedline: {printable(str(message))}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 when done, 1 for bad data or a failed cell, 2 for bad usage, 130 after Ctrl-C."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the locale lacks must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _ending_cleanly(), warnings.catch_warnings():
            warnings.showwarning = _complain
            arguments = _parse(words)
            status: int = arguments.run(arguments)
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        _complain("interrupted.")
        return 130
    except _Terminated as ended:
        _complain("terminated.")
        return 128 + int(ended.args[0])
    except BrokenPipeError:  # As with `feedline inspect ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if "--debug" in words:
            raise
        known = isinstance(error, FeedlineError)
        _complain(error if known else f"{explain(error)}. Run with --debug to see where.")
        return 2 if isinstance(error, UsageError) else 1

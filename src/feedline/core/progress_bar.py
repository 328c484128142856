"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from feedline.core.arguments import printable

_LOG_SECONDS = 5.0


@contextlib.contextmanager
def progress_bar(total: float | None) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes how much is done, and a few words."""
    console = Console(stderr=True)
    parts = (
        BarColumn(20),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # It is drawn on each update and never by a thread, which would disturb a measurement.
    with Progress(
        *parts, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=total)
        started = shown = time.monotonic()

        def update(done: float, words: str) -> None:
            nonlocal shown
            bar.update(task, completed=done, description=printable(words), refresh=True)
            if not console.is_terminal and time.monotonic() - shown > _LOG_SECONDS:
                shown = time.monotonic()
                console.out(f"[{shown - started:4.0f} s] {printable(words)}", highlight=False)

        yield update

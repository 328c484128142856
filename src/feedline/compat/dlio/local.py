"""Accelerators as processes of this machine."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any

from feedline.compat.dlio.rank import RankResult, run_rank
from feedline.compat.dlio.workload import Workload
from feedline.core.errors import FeedlineError, WorkerError, explain


def run_locally(workload: Workload, ranks: int, tell: Callable[[str], None]) -> list[RankResult]:
    """If one rank fails or dies, the others are ended, since they would wait for it for ever."""
    if ranks == 1:
        return [run_rank(workload, 0, 1, lambda: None, tell)]
    # Clients of object stores hang, or return wrong bytes, after a fork.
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(ranks)
    processes: list[Any] = []
    running: dict[Any, int] = {}
    results: dict[int, RankResult] = {}
    try:
        for rank in range(ranks):
            reader, writer = context.Pipe(duplex=False)
            process = context.Process(target=_serve, args=(workload, rank, ranks, barrier, writer))
            # The child inherits the mask, so that Ctrl-C reaches only this process.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                process.start()
                processes.append(process)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, before)
            writer.close()
            running[reader] = rank
        while running:
            for ready in wait(list(running)):
                rank = running[ready]
                message = _receive(ready, rank, processes[rank])
                if isinstance(message, RankResult):
                    results[running.pop(ready)] = message
                else:
                    tell(message)
        return [results[rank] for rank in range(ranks)]
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


def _receive(reader: Any, rank: int, process: Any) -> Any:
    try:
        message = reader.recv()
    except (EOFError, OSError):
        process.join(5)
        code = process.exitcode
        how = f"by signal {-code}" if code and code < 0 else f"with status {code}"
        raise WorkerError(
            f"Accelerator {rank} was ended {how}, so the run has no result. "
            "If memory ran out, lower --accelerators or reader.shuffle_size."
        ) from None
    if isinstance(message, FeedlineError):
        raise message
    return message


def _serve(workload: Workload, rank: int, ranks: int, barrier: Any, writer: Any) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    outcome: RankResult | FeedlineError
    try:
        outcome = run_rank(workload, rank, ranks, barrier.wait, writer.send)
    except Exception as error:
        failure = WorkerError(f"Accelerator {rank} failed: {explain(error)}.")
        outcome = error if isinstance(error, FeedlineError) else failure
        outcome.add_note(traceback.format_exc())
    with contextlib.suppress(BrokenPipeError):
        writer.send(outcome)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

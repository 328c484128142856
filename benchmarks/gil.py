"""How much of a row's work holds the GIL, which bounds how far threads can scale.

py-spy samples an epoch that runs in one thread. It needs the right to trace processes.
"""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.compare import Finding
from benchmarks.row import Row
from benchmarks.timing import TIMEOUT, epochs_of
from feedline.bench.measure.fresh_processes import Servers, Tell

_SECONDS, _RATE = 3, 400


def _holders(work: Callable[[], Any], tell: Tell) -> tuple[Counter[str], float]:
    """Samples in which the GIL was held, by function, and the share of the time on a CPU."""
    epochs = epochs_of(work)
    for _ in next(epochs):  # This loads the kernels.
        pass
    with tempfile.NamedTemporaryFile("r") as out:
        flags = f"-d {_SECONDS} -r {_RATE} -f raw --gil --idle --nonblocking -F -p {os.getpid()}"
        command = [str(Path(sys.executable).with_name("py-spy")), "record", *flags.split()]
        spy = subprocess.Popen([*command, "-o", out.name])
        started, cpu = time.perf_counter(), time.process_time()
        while spy.poll() is None:
            for _ in next(epochs):
                if time.perf_counter() > started + _SECONDS + 1:
                    break
        busy = (time.process_time() - cpu) / (time.perf_counter() - started)
        if spy.returncode:
            raise RuntimeError("py-spy may not trace this process")
        counts: Counter[str] = Counter()
        for stack, _, count in (line.rpartition(" ") for line in out):
            counts[stack.rpartition(";")[2].rpartition(":")[0] + ")"] += int(count)
    return counts, busy


def gil_share(servers: Servers, row: Row, rounds: int) -> Finding:
    with row.placed() as place:
        task = functools.partial(_holders, functools.partial(row.loader, place, workers=0))
        counts, busy = servers.get(row.imports).run(task, TIMEOUT)
    share = counts.total() / (_SECONDS * _RATE * busy)
    most = ", ".join(f"{name} {n / counts.total():.0%}" for name, n in counts.most_common(4))
    return {
        "name": f"row {row.name}",
        "holds": True,
        "text": f"{row.work}: the GIL is held for {share:.0%} of the CPU time, most in {most}",
        "gil_share": share,
    }

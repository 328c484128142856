"""The memory that Python and NumPy allocate while a test's code runs."""

import contextlib
import itertools
import sys
import tracemalloc
from types import SimpleNamespace


@contextlib.contextmanager
def traced():
    """Gives an object that has `peak` and `held`, in bytes, once the block has ended."""
    _rebuild_interned_strings()
    memory = SimpleNamespace()
    tracemalloc.start()
    try:
        yield memory
        memory.held, memory.peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def _rebuild_interned_strings():
    """Python rebuilds this table whenever it fills up, and pathlib adds each name that it sees.

    With the trainers imported the table takes 15 MB, which would count against whatever runs at
    that moment. Right after a rebuild it has room for as many names again as it holds.
    """
    tracemalloc.start()
    for number in itertools.count():
        before = tracemalloc.get_traced_memory()[1]
        sys.intern(f"filler {number}")
        if tracemalloc.get_traced_memory()[1] > before + 100_000:
            break
    tracemalloc.stop()

"""What Lightning's `set_epoch` means, which its number alone does not say.

A stop in mid-epoch, as by `max_steps`, counts there as a finished epoch. A resumed run then names
the next epoch, and takes only the batches that the stopped one had left.
"""

from __future__ import annotations

import itertools
import traceback
from typing import Any, NamedTuple


class FitProgress(NamedTuple):
    """Of the epoch that Lightning is about to run or to continue."""

    steps: float
    steps_left: float
    drops_a_state: bool
    """Whether its checkpoint holds a Loader's state in mid-epoch, which it did not hand over."""


def fit_progress() -> FitProgress | None:
    """None unless the caller is Lightning's training loop, which passes only the number."""
    for frame, _ in itertools.islice(traceback.walk_stack(None), 6):
        begins = frame.f_code.co_name == "on_advance_start"
        loop: Any = frame.f_locals.get("self") if begins else None
        if hasattr(loop, "epoch_loop"):
            done = loop.epoch_loop.batch_progress.current.ready if loop.restarting else 0
            states = getattr(loop, "_combined_loader_states_to_load", ())
            dropped = any(isinstance(state, dict) and state.get("delivered") for state in states)
            return FitProgress(loop.max_batches, loop.max_batches - done, dropped)
    return None

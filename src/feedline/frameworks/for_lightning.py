"""What Lightning's `set_epoch` means, which its number alone does not say.

A stop in mid-epoch, as by `max_steps`, counts there as a finished epoch. A resumed run then names
the next epoch, and takes only the batches that the stopped one had left.
"""

from __future__ import annotations

import itertools
import traceback
from dataclasses import dataclass
from typing import Any

from feedline.core.errors import warn
from feedline.loader.epochs import Epochs


def fit_loop() -> Any:
    """Lightning's training loop if that is the caller, which passes only the number. Else None."""
    for frame, _ in itertools.islice(traceback.walk_stack(None), 6):
        begins = frame.f_code.co_name == "on_advance_start"
        if begins and hasattr(loop := frame.f_locals.get("self"), "epoch_loop"):
            return loop
    return None


@dataclass
class LightningEpochs:
    """Follows Lightning's count of epochs, which may be ahead of a loaded state's, or behind."""

    pipe: bool
    just_loaded: bool = False
    _just_resumed: bool = False
    _counts_itself: bool = False
    _warned: bool = False
    _last: int | None = None

    def set_epoch(self, epochs: Epochs, number: int, loop: Any) -> None:
        at, last, self._last = epochs.at, self._last, number
        loaded, resumed = self.just_loaded, self._just_resumed
        self.just_loaded, self._just_resumed = False, loaded
        self._warn_of_dropped_state(epochs, loop)
        if self.pipe and epochs.running:
            return  # Where there is no length, it fetches a batch before it names the epoch.
        if loaded and not at.begun:
            self._counts_itself = True
            if at.steps or at.earlier:
                _fit_the_rest(epochs, loop)
        elif last is None or number <= last:
            self._counts_itself = False
            epochs.set_epoch(number)
        elif resumed and at.begun and loop.max_batches == len(epochs) and not epochs.is_over():
            # After a resume it may end an epoch early, even after one step. The rest comes next.
            epochs.take_up_again()
        else:
            # The shorter of two loaders has had several epochs in one of the trainer's.
            following = at.epoch.number + at.begun
            epochs.set_epoch(following if self._counts_itself else max(following, number))

    def _warn_of_dropped_state(self, epochs: Epochs, loop: Any) -> None:
        states = getattr(loop, "_combined_loader_states_to_load", ())
        dropped = any(isinstance(state, dict) and state.get("delivered") for state in states)
        if dropped and not self._warned and loop.max_batches == len(epochs):
            self._warned = True
            warn(
                "The checkpoint was saved by a stop in mid-epoch, and Lightning goes on with the "
                "next epoch. To continue this one, set max_steps, or resume from a checkpoint of "
                "ModelCheckpoint(every_n_train_steps=)."
            )


def _fit_the_rest(epochs: Epochs, loop: Any) -> None:
    """Holds what a loaded epoch has left against the steps that Lightning will take."""
    done = loop.epoch_loop.batch_progress.current.ready if loop.restarting else 0
    rest, wanted = epochs.steps_left(), loop.max_batches - done
    whole = loop.max_batches == len(epochs)
    if whole and epochs.at.earlier and wanted < rest:
        warn(
            f"The resumed epoch has {rest} steps left, and the trainer will take "
            f"{max(0, wanted)}. The others use up its next epoch. Keep batch_size * "
            "world_size, or change it at an epoch's end, or train with steps=."
        )
    if wanted <= 0 and not whole:
        epochs.set_epoch(epochs.at.epoch.number + 1)

"""The last stage: from a batch of NumPy arrays to what the training loop takes."""

from __future__ import annotations

from typing import Any

from feedline.core.batch import Batch


class Handover:
    """Turns batches into what the consumer takes. This one leaves them as NumPy."""

    heavy = False
    """Whether `stage` does enough to be worth a worker."""
    on_device = False
    """Whether staged batches take an accelerator's memory, so that few may wait."""

    def begin(self) -> None:
        """Runs in the consumer's thread, before each loop."""

    def stage(self, batch: Batch) -> Any:
        """Runs ahead, in a worker thread."""
        return batch

    def deliver(self, staged: Any) -> Batch:
        """Runs in the consumer's thread."""
        return staged  # type: ignore[no-any-return]

"""What becomes of bad samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from feedline.core.errors import BadSampleError, warn

ON_ERROR = ("raise", "skip", "pad")


@dataclass(frozen=True)
class ErrorPolicy:
    """`max_errors` is for one epoch on one rank. None is no limit."""

    on_error: str = "raise"
    max_errors: int | None = 100

    @property
    def delivers(self) -> bool:
        """Whether a batch with bad samples is delivered without them."""
        return self.on_error != "raise"

    def filler(self, bad: int) -> int:
        """How much filler stands in for this many bad samples of a batch."""
        return bad if self.on_error == "pad" else 0

    def admit(self, errors: Sequence[BadSampleError], seen: list[BadSampleError]) -> None:
        """Add a batch's errors to the epoch's, or raise instead of delivering the batch."""
        if not self.delivers:
            raise errors[0]
        for error in errors:
            seen.append(error)
            if self.max_errors is not None and len(seen) > self.max_errors:
                raise TooManyBadSamplesError(error.cause, error.file, error.position, error.index)

    def warn_of_empty_batch(self) -> None:
        if self.on_error == "skip":
            warn(
                'All samples of a batch are bad, so on_error="skip" delivers it empty, and a mean '
                'over it is NaN. Pass on_error="pad" for filler, and mask that by batch.indices.'
            )


class TooManyBadSamplesError(BadSampleError):
    def __str__(self) -> str:
        return (
            f"{self.summary.rstrip('.')}.\nThat is one more bad sample than max_errors allows "
            "in an epoch; loader.errors lists them. Repair the data, or raise max_errors."
        )

"""Every error that Feedline raises. A message gives the place, the value and the cure."""

from __future__ import annotations

import errno
from collections.abc import Iterable

from feedline.user_warnings import FeedlineWarning as FeedlineWarning
from feedline.user_warnings import warn as warn


class FeedlineError(Exception):
    """The base of all of Feedline's errors."""


class UsageError(FeedlineError, ValueError):
    """The call is wrong: a path, column or option that does not exist, or a bad value."""


class PositionError(UsageError, IndexError):
    """A position lies outside the data set."""


class NoLengthError(UsageError, TypeError):
    """A pipe was asked for its length. `list` and tqdm carry on after a TypeError."""


class DataError(FeedlineError):
    """The files are no data set, or are damaged."""


class StorageError(FeedlineError):
    """Reading or writing failed. The data may well be sound, so this is never skipped."""


class TransformError(FeedlineError):
    """The user's transform, crop or sampler failed. The original is `__cause__`."""


class WorkerError(FeedlineError):
    """A worker process could not start, or died."""


class BadSampleError(DataError):
    """One sample cannot be read.

    `file` and `position` say where it is stored, and `index` is its position in the data set.
    Whoever raises it gives what they know, and the reader adds the rest.
    """

    def __init__(
        self,
        cause: str,
        file: str | None = None,
        position: str | None = None,
        index: int | None = None,
    ) -> None:
        super().__init__(cause, file, position, index)
        self.cause = cause
        self.file = file
        self.position = position
        self.index = index

    def at(
        self, index: int | None, file: str | None = None, position: str | None = None
    ) -> BadSampleError:
        """A copy for one sample, with the place filled in where this one lacks it.

        One error may stand for all samples of a damaged block.
        """
        copy = BadSampleError(self.cause, self.file or file, self.position or position, index)
        copy.__cause__ = self.__cause__
        return copy

    @property
    def summary(self) -> str:
        """Place and cause on one line."""
        sample = None if self.index is None else f"sample {self.index}"
        place = ", ".join(part for part in (self.file, self.position, sample) if part)
        return f"{place}: {self.cause}" if place else self.cause

    def __str__(self) -> str:
        return (
            f"{self.summary.rstrip('.')}.\n`feedline inspect --check` lists all bad samples. "
            'Repair or remove them, or give the Loader on_error="skip".'
        )


def unknown(what: str, name: object, choices: Iterable[str], place: str = "") -> UsageError:
    """The error for a name that is not among `choices`, with the nearest match."""
    import difflib

    names = list(choices)
    message = f"{place + ': ' if place else ''}unknown {what} {name!r}."
    if nearest := difflib.get_close_matches(str(name), names, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    if not names:
        return UsageError(f"{message} There are none to choose from.")
    return UsageError(f"{message} Choose from: {listing(names, 30)}.")


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names joined for a message, cut off after `most`."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explain(error: BaseException) -> str:
    """Another library's exception as part of a sentence."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__

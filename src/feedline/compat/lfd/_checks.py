"""LFD's programs expect AssertionError for an invalid argument."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from feedline.core.errors import UsageError


class ArgumentError(UsageError, AssertionError):
    pass


def require(condition: object, message: str) -> None:
    if not condition:
        raise ArgumentError(message)


@contextlib.contextmanager
def checking(owner: object) -> Iterator[None]:
    """Re-raise a UsageError as an ArgumentError that names `owner`'s class."""
    try:
        yield
    except ArgumentError:
        raise
    except UsageError as error:
        raise ArgumentError(f"{type(owner).__name__}: {error}") from None

"""Feedline's one kind of warning."""

from __future__ import annotations

import sys
import warnings


class FeedlineWarning(UserWarning):
    """Feedline carries on, but not quite as asked."""


def warn(message: str) -> None:
    """A FeedlineWarning, which points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("feedline."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FeedlineWarning, stacklevel=level)

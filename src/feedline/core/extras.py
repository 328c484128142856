"""Libraries that come with an extra."""

from __future__ import annotations

import importlib.util

from feedline.core.errors import UsageError


def require_extra(extra: str, *modules: str) -> None:
    """The error for what is not installed. Nothing is imported."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise UsageError(
                f"Decoding {extra} needs {module}, which is not installed. Install the extra "
                f"[{extra}], or open the data with decode=False."
            )

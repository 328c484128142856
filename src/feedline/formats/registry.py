"""Formats by name. A format's module, and its library, load on first use."""

from __future__ import annotations

import warnings

from feedline.core.errors import FeedlineWarning, UsageError
from feedline.core.plugin_registry import Registry
from feedline.formats.base import Format
from feedline.formats.built_in import FORMATS

_FORMATS = Registry("format", "feedline.formats", FORMATS)


def format_names() -> list[str]:
    return _FORMATS.names()


def writable_names() -> list[str]:
    """A broken plug-in is left out with a warning, so that the other formats still work."""
    names = []
    for name in format_names():
        try:
            if get_format(name).write is not None:
                names.append(name)
        except UsageError as error:
            warnings.warn(str(error), FeedlineWarning, stacklevel=1)
    return names


def get_format(name: str) -> Format:
    found = _FORMATS.get(name)
    if not isinstance(found, Format) or found.name != name:
        raise UsageError(
            f"The plug-in for the format {name!r} is no feedline.plugin.Format of that name. "
            "Repair or uninstall its package."
        )
    return found

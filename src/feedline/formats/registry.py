"""Formats by name. A format's module, and its library, load on first use."""

from __future__ import annotations

from collections.abc import Sequence

from feedline.core.errors import UsageError, warn
from feedline.core.plugin_registry import Registry, unknown_name
from feedline.formats.base import Format
from feedline.formats.built_in import FORMATS

_FORMATS = Registry("format", "feedline.formats", FORMATS)


def format_names() -> list[str]:
    return _FORMATS.names()


def writable_names(special: bool = False) -> list[str]:
    """The formats that take any data, and on request the `special` ones.

    A broken plug-in is left out with a warning, so that the other formats still work.
    """
    names = []
    for name in format_names():
        try:
            if (found := get_format(name)).write is not None and (special or found.general):
                names.append(name)
        except UsageError as error:
            warn(str(error))
    return names


def names_code(name: object) -> bool:
    """Whether this is "module:object", which only the user may give, and never a file."""
    return _FORMATS.runs_code(name)


def require_writable(name: str, what: str = "format to write", also: Sequence[str] = ()) -> None:
    if name in also or (names_code(name) and get_format(name).write):
        return
    if name not in (names := writable_names(special=True)):
        raise unknown_name(what, name, [*also, *names])


def get_format(name: str) -> Format:
    found = _FORMATS.get(name)
    if names_code(name):
        if not isinstance(found, Format):
            raise UsageError(f"{name} is a {type(found).__name__}. Name a feedline.plugin.Format.")
        # Its name is stored with the data, where it must not stand for other code.
        if ":" in found.name or (found.name in FORMATS and get_format(found.name) is not found):
            raise UsageError(
                f"{name} calls itself {found.name!r}. Give it a name without a colon, which no "
                "built-in format has."
            )
        return found
    if not isinstance(found, Format) or found.name != name:
        raise UsageError(
            f"The plug-in for the format {name!r} is no feedline.plugin.Format of that name. "
            "Repair or uninstall its package."
        )
    return found

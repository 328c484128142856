"""What other packages add through entry points, and what users name as "module:object"."""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from feedline.core.errors import UsageError, explain, unknown

REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def search_working_folder() -> None:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())


def load_reference(text: str) -> Any:
    """Import "module:object" as a script in the working folder would."""
    if not REFERENCE.fullmatch(text):
        raise UsageError(f"{text!r} must be written as module:name, such as my_code:augment.")
    module, _, path = text.partition(":")
    search_working_folder()
    try:
        found: Any = importlib.import_module(module)
        for name in path.split("."):
            found = getattr(found, name)
    except Exception as error:
        raise UsageError(
            f"{text} cannot be imported from {os.getcwd()}: {explain(error)}."
        ) from error
    return found


def unknown_name(what: str, name: object, choices: Iterable[str]) -> UsageError:
    return UsageError(f"{unknown(what, name, choices)} Or name your own as module:object.")


@functools.cache
def _entry_points(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=group)}


class Registry:
    """Things by name, each written as "module:attribute" and imported on first use.

    A plug-in cannot take a built-in name. `get` also imports a name that is "module:object"
    itself, so a name that comes from a data file must first be held against `runs_code`.
    """

    def __init__(self, what: str, group: str, built_in: Mapping[str, str]) -> None:
        self._what = what
        self._group = group
        self._built_in = built_in

    def names(self) -> list[str]:
        return list({**self._built_in, **_entry_points(self._group)})

    def runs_code(self, name: object) -> bool:
        """Whether `get` would import code that no installed package has registered."""
        return (
            isinstance(name, str) and bool(REFERENCE.fullmatch(name)) and name not in self.names()
        )

    def get(self, name: str) -> Any:
        import pkgutil

        if name in self._built_in:
            return pkgutil.resolve_name(self._built_in[name])
        if self.runs_code(name):
            return load_reference(name)
        if name not in _entry_points(self._group):
            raise unknown_name(self._what, name, self.names())
        try:
            return pkgutil.resolve_name(_entry_points(self._group)[name])
        except Exception as error:
            raise UsageError(
                f"The plug-in for the {self._what} {name!r} cannot be loaded ({explain(error)}). "
                "Repair or uninstall its package."
            ) from error

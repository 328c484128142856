"""What other packages add through entry points."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from feedline.core.errors import UsageError, explain, unknown


@functools.cache
def _entry_points(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=group)}


class Registry:
    """Things by name, each written as "module:attribute" and imported on first use.

    A plug-in cannot take a built-in name.
    """

    def __init__(self, what: str, group: str, built_in: Mapping[str, str]) -> None:
        self._what = what
        self._group = group
        self._built_in = built_in

    def names(self) -> list[str]:
        return list({**self._built_in, **_entry_points(self._group)})

    def get(self, name: str) -> Any:
        import pkgutil

        if name in self._built_in:
            return pkgutil.resolve_name(self._built_in[name])
        if name not in _entry_points(self._group):
            raise unknown(self._what, name, self.names())
        try:
            return pkgutil.resolve_name(_entry_points(self._group)[name])
        except Exception as error:
            raise UsageError(
                f"The plug-in for the {self._what} {name!r} cannot be loaded ({explain(error)}). "
                "Repair or uninstall its package."
            ) from error

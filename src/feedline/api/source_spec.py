"""The user's data: how it is opened, here and in a fresh process, and how it is written down."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.core.errors import FeedlineError, UsageError, explain
from feedline.core.plugin_registry import REFERENCE
from feedline.core.plugin_registry import load_reference as load_reference
from feedline.stores.objects import Options, is_remote, public
from feedline.stores.remote.settings import LIBRARIES


def is_reference(source: object) -> bool:
    """Whether this is "module:object", and not the name of a file."""
    return (
        isinstance(source, str) and bool(REFERENCE.fullmatch(source)) and not os.path.exists(source)
    )


def needs_call(found: object) -> bool:
    """A class or a function is called to get the data set."""
    return isinstance(found, type) or (callable(found) and not hasattr(found, "__getitem__"))


@dataclass(frozen=True)
class SourceSpec:
    """`source` and `options` are as for `feedline.open`. `source` may also be "module:object"."""

    source: Any
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    synthetic: bool = False

    def open(self) -> Dataset:
        source = self.source
        if is_reference(source):
            source = load_reference(source)
            try:
                source = source() if needs_call(source) else source
            except FeedlineError:
                raise
            except Exception as error:
                raise UsageError(f"Calling {self.source} failed: {explain(error)}.") from error
        return open_data(source, **self._open_options(self.storage))

    @property
    def storage(self) -> Options:
        """The storage options. They also serve for writing, and so local data may have some."""
        given = self.options.get("storage_options") or {}
        if not isinstance(given, Mapping):
            raise UsageError("storage_options must be a dict. Use --storage-option KEY=VALUE.")
        return given

    @property
    def library(self) -> str:
        return str(self.storage.get("storage_library") or LIBRARIES[0])

    @property
    def remote(self) -> bool:
        return any(map(is_remote, self.paths or ()))

    def _open_options(self, storage: Options) -> dict[str, Any]:
        options = {name: v for name, v in self.options.items() if name != "storage_options"}
        return options | ({"storage_options": dict(storage)} if storage and self.paths else {})

    @property
    def shown_options(self) -> dict[str, Any]:
        """The options for `feedline.open`, without secrets."""
        return self._open_options(public(self.storage))

    def changed(self, **options: Any) -> SourceSpec:
        return replace(self, options={**self.options, **options})

    def storage_through(self, library: str | None) -> Options:
        return {**self.storage, "storage_library": library} if library else self.storage

    @property
    def paths(self) -> list[str] | None:
        """The files or folders, absolute so that printed commands run anywhere."""
        given = self.source if isinstance(self.source, list | tuple) else [self.source]
        if is_reference(self.source) or not all(isinstance(p, str | os.PathLike) for p in given):
            return None
        return [
            p if "://" in p else os.path.abspath(os.path.expanduser(p))
            for p in map(os.fspath, given)
        ]

    @property
    def label(self) -> str:
        if paths := self.paths:
            return paths[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        return self.source if is_reference(self.source) else type(self.source).__name__

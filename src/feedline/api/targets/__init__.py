"""Where a conversion goes: a folder or a prefix, which appears whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Sequence

from feedline.api.targets.base import Target
from feedline.api.targets.folder import Folder
from feedline.api.targets.prefix import Prefix
from feedline.core.storage_interface import Store
from feedline.stores.local import LocalStore


def target_for(
    store: Store, path: str, key: str | None, sources: Sequence[str], overwrite: bool
) -> Target:
    """Only a conversion with a `key` can be continued, and only under the same one."""
    if store.remote:
        return Prefix(store, path, key, sources, overwrite)
    return Folder(LocalStore(), os.path.realpath(path), key, sources, overwrite)

"""Helpers for data in object storage: sizes, removal, and keeping secrets out of output."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from feedline.stores.place import store_for
from feedline.stores.ranged import each
from feedline.stores.remote.settings import NUMERIC_OPTIONS

_PUBLIC = (
    *("storage_library", "endpoint_url", "region", "profile", "anonymous", "ca_bundle"),
    *("account_name", "request_payer", *NUMERIC_OPTIONS),
)

Options = Mapping[str, Any]


def is_remote(path: object) -> bool:
    return isinstance(path, str) and bool(re.match(r"(?i)(?!file:|direct:)[a-z][\w+.-]+://", path))


def is_inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def public(options: Options) -> dict[str, Any]:
    """The storage options that may be shown. One that is not known counts as a secret."""
    return {k: v for k, v in options.items() if k in _PUBLIC and not re.search("[@?]", str(v))}


def without_secrets(text: str, options: Options) -> str:
    """Mask the secret options in a text, since servers and libraries quote keys in errors."""
    for name in options.keys() - public(options).keys():
        if isinstance(secret := options[name], str) and len(secret) > 3:
            text = text.replace(secret, f"<{name}>")
    return text


def describe_objects(urls: Sequence[str], options: Options) -> dict[str, tuple[int, str | None]]:
    """The size and version of each object that exists. Zarr need not store every chunk."""
    if not urls:
        return {}
    store = store_for(urls[0], options)[0]
    sizes = each(store.size, urls, remote=True)
    files = (store.file(url) for url, size in zip(urls, sizes, strict=True) if size is not None)
    return {file.path: (file.size, file.version) for file in files}


def space_below(url: str, options: Options) -> tuple[int, int]:
    """The total size and the count of the objects below a URL."""
    store: Any
    store, folder = store_for(url, options)
    sizes = [size for _, size in store.sizes(folder)]
    return sum(sizes), len(sizes)


def remove_below(url: str, options: Options) -> None:
    store: Any
    store, folder = store_for(url, options)
    store.remove([f"{folder}/{name}" for name, _ in store.sizes(folder)])

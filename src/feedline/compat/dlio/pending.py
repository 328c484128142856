"""Local files only, until the object stores are in."""

from typing import Any

from feedline.stores.local import LocalStore
from feedline.stores.place import local_path


def store_for(url: str, options: Any) -> tuple[LocalStore, str]:
    return LocalStore(), local_path(url)


def traffic() -> tuple[int, int]:
    return 0, 0

"""From what the user names to the files that it means."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, urlsplit

from feedline.core.errors import UsageError
from feedline.core.source import spread
from feedline.core.store import File, Store, is_hidden
from feedline.stores.local import LocalStore
from feedline.stores.names import Names, natural_sort


@dataclass(frozen=True)
class Files:
    """Files of one store, named relative to `base`."""

    store: Store
    base: str
    names: Names

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return (self._prefix + name for name in self.names)

    @cached_property
    def _prefix(self) -> str:
        return posixpath.join(self.base, "")

    def path(self, number: int) -> str:
        return self._prefix + self.names[number]

    def where(self, keep: Callable[[str], bool]) -> Files:
        """The files whose relative name passes."""
        if all(map(keep, self.names)):
            return self
        return Files(self.store, self.base, Names(filter(keep, self.names)))

    def fingerprint(self) -> str:
        probed = [file_fingerprint(self.store.file(self.path(n))) for n in spread(len(self), 8)]
        # One file alone may have been renamed.
        return "".join(probed) + (self.names.digest if len(self) > 1 else "")


def file_fingerprint(file: File) -> str:
    """The size, and up to 16 KiB from all over the file."""
    width = min(file.size, 512)
    offsets = [n * width for n in spread(file.size // max(1, width), 31)] + [file.size - width]
    pieces = file.read_many(offsets, [width] * len(offsets))
    return hashlib.sha256(b"".join([b"%d" % file.size, *pieces])).hexdigest()


@dataclass(frozen=True)
class Place:
    """The files and folders that a source names, and `label`, the user's words for them."""

    store: Store
    roots: Sequence[str] | Names
    label: str

    @cached_property
    def folder(self) -> str | None:
        """The root, if it is one folder."""
        lone = self.roots[0] if len(self.roots) == 1 else None
        return lone if lone and self.store.kind(lone) == "folder" else None

    @cached_property
    def files(self) -> Files:
        """Every file that is not hidden: roots in the given order, each in natural order."""
        base = self.folder or self._common_parent()
        return Files(self.store, base, Names(self._relative_names(len(posixpath.join(base, "")))))

    def _common_parent(self) -> str:
        base = posixpath.dirname(self.roots[0])
        for root in self.roots:
            while not root.startswith(posixpath.join(base, "")):
                base = posixpath.dirname(base)
        return base

    def _relative_names(self, cut: int) -> Iterator[str]:
        for root in self.roots:
            if self.store.kind(root) == "folder":
                prefix = posixpath.join(root, "")[cut:]
                yield from (prefix + name for name in natural_sort(self.store.walk(root)))
            else:
                yield root[cut:]


def local_path(name: str | os.PathLike[str]) -> str:
    """An absolute path for a path or a `file://` URL."""
    path = os.fspath(name)
    if not path:
        raise UsageError("The path is empty. Name a file or a folder.")
    if scheme := re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", path):
        if scheme[1] != "file":
            raise UsageError(
                f"{scheme[0]} is not supported: Feedline reads and writes local files. "
                "Copy or mount the data, and give its path."
            )
        path = unquote(urlsplit(path).path)
    path = os.path.expanduser(path)
    # Only the file system knows where ".." leads from a link.
    return os.path.realpath(path) if ".." in path.split("/") else os.path.abspath(path)


def resolve(sources: Sequence[str | os.PathLike[str]]) -> Place:
    """Paths and globs. A path that exists is never taken for a glob."""
    store = LocalStore()

    def roots() -> Iterator[str]:
        for source in sources:
            path = local_path(source)
            if store.kind(path):
                yield path
                continue
            if not re.search(r"[*?\[]", os.fspath(source)):
                raise UsageError(f"{source} does not exist. Check the path.")
            matches = natural_sort(_matches(store, path))
            first = next(matches, None)
            if first is None:
                raise UsageError(f"{source} matches no file. Check the pattern.")
            yield first
            yield from matches

    label = os.fspath(sources[0]) + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    return Place(store, Names(roots()), label)


def _matches(store: Store, pattern: str) -> Iterator[str]:
    import glob

    # The folders above the pattern may have glob characters in their own names.
    fixed = posixpath.dirname(pattern)
    while store.kind(fixed) is None:
        fixed = posixpath.dirname(fixed)
    for path in store.glob(glob.escape(fixed) + pattern[len(fixed) :]):
        # "**" matches a folder and its files, which must not count twice.
        if "**" in posixpath.basename(pattern) and store.kind(path) == "folder":
            continue
        if not any(map(is_hidden, path[len(fixed) :].split("/"))):
            yield path

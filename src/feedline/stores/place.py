"""Resolving the user's paths, URLs and globs to a store and its files."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import math
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

from feedline.core.errors import StorageError, UsageError
from feedline.core.source import spread
from feedline.core.storage_interface import File, Store, is_hidden
from feedline.stores.direct import DirectStore
from feedline.stores.file_names import Names, natural_sort
from feedline.stores.local import LocalStore
from feedline.stores.notes import Notes
from feedline.stores.ranged import each

if TYPE_CHECKING:
    from feedline.stores.remote.block_cache import BlockCache

T = TypeVar("T")
StoreFor = Callable[[Any], tuple[Store, str]]

_REMOTE = ("s3", "gs", "az")
_ALIASES = {"s3a": "s3", "gcs": "gs", "azure": "az"}
_PATTERN = re.compile(r"[*?\[]")
_BRACES = re.compile(r"\{([0-9]{1,18}\.\.[0-9]{1,18}|[^{},]*,[^{}]*)\}")
_MOST_EXPANDED = 1_000_000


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

    @cached_property
    def _versions(self) -> dict[int, tuple[int, str | None]]:
        return {}

    def file(self, number: int) -> File:
        """Open a file, which must have the size and version that it had when first opened."""
        file = self.store.file(self.path(number))
        if self._versions.setdefault(number, now := (file.size, file.version)) != now:
            raise StorageError(f"{file.path} has changed since it was opened. Open it again.")
        return file

    def where(self, keep: Callable[[str], bool]) -> Files:
        """The files whose relative name passes."""
        if all(map(keep, self.names)):
            return self
        return Files(self.store, self.base, Names(filter(keep, self.names)))

    def preferring(self, keep: Callable[[str], bool]) -> Files:
        """The files whose relative name passes, or all of them if none does."""
        return self.where(keep) or self

    def open_each(
        self, read: Callable[[File], T], most: int | None = None, slow: bool = False
    ) -> list[T]:
        """`read(file)` for each file, or for `most` evenly spaced ones.

        They run in parallel if they are remote, or if `read` is `slow` and releases the GIL.
        """
        paths = self if most is None else map(self.path, spread(len(self), most))
        return each(lambda path: read(self.store.file(path)), paths, self.store.remote, slow)

    def fingerprint(self) -> str:
        probed = self.open_each(file_fingerprint, 8)
        # A lone file's name is left out, so that it may be renamed.
        return "".join(probed) + (self.names.digest if len(self) > 1 else "")


def file_fingerprint(file: File) -> str:
    """A hash of the file's size, and of up to 16 KiB from all over it."""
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
    store_for: StoreFor = field(default_factory=lambda: store_for, repr=False, kw_only=True)
    """Finds the store, with the user's options, for files that the data refers to elsewhere."""
    spelled_out: bool = field(default=False, kw_only=True)
    """Whether the user named each file, and no folder or glob."""
    notes: Notes = field(default_factory=Notes, repr=False, compare=False, kw_only=True)

    @classmethod
    def of(cls, files: Files) -> Place:
        """Files that are listed already. As roots, each would cost a request."""
        return cls(files.store, [files.base], files.base)._with(files, [files.base])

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

    def keeping(self, keep: Callable[[str], bool], reason: str | None = None) -> Place:
        """With only the files whose relative name passes. The others are noted with the reason."""
        kept = self.files.where(keep)
        if len(kept) in (0, len(self.files)):
            return self
        if reason:
            self.notes.leave_out(reason, self.files.where(lambda name: not keep(name)).names)
        return self._with(kept, Names(iter(kept)))

    def below(self, folder: str) -> Place:
        """The same files, which all lie in this relative folder, as if that had been named."""
        if not folder:
            return self
        base = posixpath.join(self.files.base, folder)
        inside = (
            name[len(folder) + 1 :] for name in self.files.names if name.startswith(f"{folder}/")
        )
        return self._with(Files(self.store, base, Names(inside)), [base])

    def _with(self, files: Files, roots: Sequence[str] | Names) -> Place:
        place = replace(self, roots=roots)
        vars(place)["files"] = files
        return place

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


def url_scheme(name: str) -> str | None:
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", name)
    return _ALIASES.get(found[1].lower(), found[1].lower()) if found else None


def local_path(name: str | os.PathLike[str]) -> str:
    """An absolute path for a path, or a `file://` or `direct://` URL."""
    path = os.fspath(name)
    if not path:
        raise UsageError("The path is empty. Name a file or a folder.")
    scheme = url_scheme(path)
    if scheme == "file":
        path = unquote(urlsplit(path).path)
    elif scheme == "direct":
        path = path.partition("://")[2]
    elif scheme is not None:
        raise UsageError(f"A local path is needed here, and not a URL with {scheme}://.")
    path = os.path.expanduser(path)
    # Only the file system knows where ".." leads from a link.
    return os.path.realpath(path) if ".." in path.split("/") else os.path.abspath(path)


def path_of(name: str | os.PathLike[str]) -> str:
    """A path or URL as its store spells it."""
    scheme, rest = url_scheme(os.fspath(name)), os.fspath(name).partition("://")[2]
    if scheme not in _REMOTE:
        return local_path(name)
    signed = re.search(r"(?i)[?&][\w-]*(sig|signature|token|credential)=", rest)
    if signed or not re.fullmatch(r"[\w.-]+", rest.partition("/")[0]):
        raise UsageError(
            f"A URL is written {scheme}://bucket/key. An endpoint and credentials go into "
            "storage_options or the environment."
        )
    return f"{scheme}://{re.sub('/+', '/', rest).rstrip('/')}"


def store_for(
    name: str | os.PathLike[str],
    storage_options: Mapping[str, Any] | None = None,
    cache: BlockCache | None = None,
) -> tuple[Store, str]:
    """The store that holds a path or URL, and its spelling there."""
    scheme = url_scheme(os.fspath(name))
    if scheme in _REMOTE:
        from feedline.stores.remote.settings import settings_of
        from feedline.stores.remote.store import RemoteStore

        return RemoteStore(settings_of(str(scheme), storage_options or {}), cache), path_of(name)
    if scheme not in (None, "file", "direct"):
        raise UsageError(
            f"{scheme}:// is not supported. Use s3://, gs://, az://, direct:// or a local path."
        )
    return DirectStore() if scheme == "direct" else LocalStore(), path_of(name)


def resolve(
    sources: Sequence[str | os.PathLike[str]],
    storage_options: Mapping[str, Any] | None = None,
    cache: BlockCache | None = None,
) -> Place:
    """Resolve paths, URLs and globs of one store. An existing path is never taken for a glob."""
    find_store = functools.partial(store_for, storage_options=storage_options, cache=cache)
    store = find_store(sources[0])[0]
    if len({url_scheme(os.fspath(source)) or "file" for source in sources}) > 1:
        raise UsageError("The sources lie in different kinds of store. Open those of one kind.")
    label = os.fspath(sources[0]) + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    sources = [name for source in sources for name in _without_braces(store, source)]
    if store.remote:  # Ask in parallel now. The store caches the answers.
        questions = [functools.partial(store.kind, path_of(source)) for source in sources]
        folder, name = posixpath.split(path_of(sources[0]))
        if "." in name and "://" in folder:
            questions.append(functools.partial(_look_for, store, f"{folder}/feedline.json"))
        each(lambda ask: ask(), questions, remote=True)

    kinds, hidden = set(), ", or may not be read" * store.remote

    def roots() -> Iterator[str]:
        for source in sources:
            path = path_of(source)
            kinds.add(kind := store.kind(path))
            if kind:
                yield path
                continue
            if not _PATTERN.search(os.fspath(source)):
                raise UsageError(f"{source} does not exist{hidden}. Check the path.")
            matches = natural_sort(_matches(store, path))
            first = next(matches, None)
            if first is None:
                raise UsageError(f"{source} matches no file. Check the pattern.")
            yield first
            yield from matches

    found = Names(roots())
    return Place(store, found, label, store_for=find_store, spelled_out=kinds == {"file"})


def _without_braces(store: Store, source: str | os.PathLike[str]) -> list[Any]:
    """The names that `{000..009}` and `{a,b}` stand for, unless files have the braces in theirs."""
    if not _BRACES.search(text := os.fspath(source)) or store.kind(path_of(text)):
        return [source]
    if _PATTERN.search(text) and any(_matches(store, path_of(text))):
        return [source]
    choices: list[Any] = []
    for number, part in enumerate(_BRACES.split(text)):
        first, dots, last = part.partition("..")
        if number % 2 and dots and "," not in part:
            width = len(first) * first.startswith("0")
            numbers = range(int(first), min(int(last), int(first) + _MOST_EXPANDED) + 1)
            choices.append([f"{each:0{width}}" for each in numbers])
        else:
            choices.append(part.split(",") if number % 2 else [part])
    if not 0 < math.prod(map(len, choices)) <= _MOST_EXPANDED:
        raise UsageError(f"The braces in {text} must give 1 to {_MOST_EXPANDED:,} names.")
    return list(map("".join, itertools.product(*choices)))


def _look_for(store: Store, path: str) -> Any:
    with contextlib.suppress(StorageError):  # Whoever needs the file will ask again.
        store.size(path)


def _matches(store: Store, pattern: str) -> Iterator[str]:
    # The folders above the pattern may have glob characters in their own names.
    fixed = posixpath.dirname(pattern)
    while _PATTERN.search(fixed) and store.kind(fixed) is None:
        fixed = posixpath.dirname(fixed)
    for path in store.glob(fixed, pattern[len(fixed) :].lstrip("/")):
        # "**" matches a folder and its files, which must not count twice.
        if "**" in posixpath.basename(pattern) and store.kind(path) == "folder":
            continue
        if not any(map(is_hidden, path[len(fixed) :].split("/"))):
            yield path

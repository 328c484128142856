"""An object store as folders and files. Paths are whole URLs."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import io
import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar

from feedline.core.per_process_value import Lazy
from feedline.core.storage_interface import RefusedError, Store, is_hidden
from feedline.stores.file_names import fits_glob
from feedline.stores.ranged import each
from feedline.stores.remote.block_cache import BlockCache
from feedline.stores.remote.client import Entry
from feedline.stores.remote.file import RemoteFile
from feedline.stores.remote.metadata_cache import MetadataCache
from feedline.stores.remote.requests import GetRequest, MissingError, Requests, split
from feedline.stores.remote.settings import Settings

T = TypeVar("T")
Kind = Literal["file", "folder"] | None

_GLANCE = 1000


class RemoteStore(Store):
    """A `Store` over a bucket. It sees each folder as first listed, until `forget`."""

    remote = True

    def __init__(self, settings: Settings, cache: BlockCache | None = None) -> None:
        self.settings = settings
        self._requests = Requests(settings)
        self._cache = cache
        self._known = Lazy(MetadataCache)

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process holds each object to the same version."""
        return self.__dict__ | {
            "_known": Lazy(functools.partial(MetadataCache, *self._known.get().saved()))
        }

    def forget(self) -> None:
        self._known = Lazy(MetadataCache)

    def _below(self, folder: str) -> Iterator[Entry]:
        """Every object below, by its URL. Markers of folders are left out."""
        known, prefix = self._known.get(), posixpath.join(folder, "")
        if known.covers(prefix):
            yield from known.below(prefix)
            return
        root = prefix[: len(prefix) - len(split(prefix)[1])]
        found = (e._replace(key=root + e.key) for e in self._requests.listing(prefix, True))
        files = (
            e for e in found if e.key.startswith(prefix) and not e.key.endswith(("/", "_$folder$"))
        )
        while page := list(itertools.islice(files, _GLANCE)):
            known.add(page)
            if len(page) < _GLANCE:
                known.whole.add(prefix)  # Now, since the caller may want only the first.
            yield from page
        known.whole.add(prefix)

    def _entry(self, path: str) -> Entry | None:
        known = self._known.get()
        entry = known.get(path)
        if entry is not None and entry.size is not None:
            return entry
        if (entry is None and known.lacks(path)) or not split(path)[1] or path.endswith("/"):
            return None
        if entry := self._requests.head(path):
            known.add([entry := entry._replace(key=path)])
        else:
            known.absent.append(path)
        return entry

    def _is_folder(self, path: str) -> bool:
        if next(self._known.get().below(posixpath.join(path, ""), 1), None):
            return True
        # One page of a listing also answers most questions that follow.
        return next(self._below(path), None) is not None

    def kind(self, path: str) -> Kind:
        if not split(path)[0]:
            return None
        if self._known.get().get(path):
            return "file"
        # The likelier question first, which saves a round trip.
        questions: list[tuple[Kind, Callable[[str], object]]]
        questions = [("file", self._entry), ("folder", self._is_folder)]
        if posixpath.splitext(split(path)[1])[1] in ("", ".zarr"):
            questions.reverse()
        refusal = None
        for kind, ask in questions:
            try:
                if ask(path):
                    return kind
            except RefusedError as error:
                refusal = refusal or error
        return self._kind_despite(refusal, path) if refusal else None

    def _kind_despite(self, refusal: RefusedError, path: str) -> Kind:
        """A refused path's kind by its parent's listing. None if only other paths may be read."""
        known, (parent, name) = self._known.get(), posixpath.split(path)
        if not split(path)[1]:
            raise refusal
        try:
            if parent not in known.subfolders:
                known.subfolders[parent] = {name for name, inner in self.children(parent) if inner}
        except RefusedError:
            # Credentials that are wrong or have expired must not make the data look absent.
            if witness := known.any_url():
                with contextlib.suppress(RefusedError):
                    self._requests.head(witness)
                    return None
            raise refusal from None
        return "file" if known.get(path) else "folder" if name in known.subfolders[parent] else None

    def _if_present(self, ask: Callable[[str], T], path: str) -> T | None:
        try:
            return ask(path)
        except MissingError:
            return None
        except RefusedError as refusal:
            if self._known.get().get(path) or self._kind_despite(refusal, path) == "file":
                raise
            return None

    def size(self, path: str) -> int | None:
        entry = self._if_present(self._entry, path)
        return None if entry is None else entry.size

    def children(self, folder: str) -> Iterator[tuple[str, bool]]:
        known, prefix = self._known.get(), posixpath.join(folder, "")
        if known.covers(prefix):
            names = (entry.key[len(prefix) :] for entry in known.below(prefix))
        else:
            cut = len(split(prefix)[1])
            entries = list(self._requests.listing(prefix, False))
            names = (entry.key[cut:] for entry in entries)
            files = (e for e in entries if e.key[cut:] and not e.key.endswith("/"))
            known.add(entry._replace(key=prefix + entry.key[cut:]) for entry in files)
        # A key with "//" has a folder without a name, which no path can lead to.
        found = (name.partition("/") for name in names if name[:1] not in ("", "/"))
        return (
            pair for pair, _ in itertools.groupby((name, bool(rest)) for name, rest, _ in found)
        )

    def sizes(self, folder: str) -> list[tuple[str, int]]:
        """The relative name and size of every file below, hidden ones too."""
        cut = len(posixpath.join(folder, ""))
        paths = [entry.key for entry in self._below(folder)]
        sizes = each(self.size, paths, self.settings.traits.lists_names_at_once)
        return [(path[cut:], size or 0) for path, size in zip(paths, sizes, strict=True)]

    def walk(self, folder: str) -> Iterator[str]:
        cut = len(posixpath.join(folder, ""))
        names = (entry.key[cut:] for entry in self._below(folder))
        return (name for name in names if not any(map(is_hidden, name.split("/"))))

    def seen(self, folder: str, name: str) -> list[str]:
        """The files of this name below the folder, from earlier listings and with no request."""
        found = self._known.get().below(posixpath.join(folder, ""))
        return [entry.key for entry in found if entry.key.endswith(f"/{name}")]

    def glob(self, folder: str, pattern: str) -> Iterator[str]:
        """Match one level at a time, so that no more than is needed is listed."""
        first, _, rest = pattern.partition("/")
        if first == "**":
            names = (n for n in self.walk(folder) if fits_glob(n.split("/"), pattern.split("/")))
            yield from (posixpath.join(folder, name) for name in names)
            return
        for name, is_folder in list(self.children(folder)):
            if fnmatch.fnmatchcase(name, first) and (is_folder or not rest):
                path = posixpath.join(folder, name)
                yield from self.glob(path, rest) if rest else [path]

    def read(self, path: str) -> bytes:
        return self.read_all([path])[0]

    def read_all(self, paths: Sequence[str]) -> list[bytes]:
        if self._cache is not None:  # Only reads through `file` are cached.
            return each(super().read, paths, remote=True)
        known = self._known.get()
        wanted = [GetRequest(*(known.get(path) or Entry(path))) for path in paths]
        return list(map(bytes, self._requests.get_all(wanted)))

    def read_if_present(self, path: str) -> bytes | None:
        known = self._known.get()
        if known.get(path):
            return self.read(path)
        if known.lacks(path) or not split(path)[1]:
            return None
        return self._if_present(self.read, path)

    def file(self, path: str) -> RemoteFile:
        entry = self._entry(path)
        if entry is None:
            raise MissingError(f"{path} is not there. Check that it was not removed.")
        return RemoteFile(self._requests, entry, self._cache)

    def native(self, path: str) -> BinaryIO:
        return io.BytesIO(self.read(path))

    def put(self, path: str, local: Path) -> None:
        self._requests.put(path, local)
        self.forget()

    def remove(self, paths: Iterable[str]) -> None:
        each(self._requests.delete, paths, remote=True)
        self.forget()

"""Where a conversion goes: a folder or a prefix, which appears whole or not at all.

A shard first leaves a *receipt* with its files' names and sizes, and then puts the files in
place, each at once. It is finished when all that its receipt lists is there.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import posixpath
import secrets
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from feedline.core.errors import StorageError, UsageError
from feedline.core.store import Store
from feedline.formats.stored import manifest as manifests
from feedline.stores import staging
from feedline.stores.local import LocalStore
from feedline.stores.ranged import each

Sizes: TypeAlias = Mapping[str, int]
_KEY_LENGTH = 32
_RECEIPTS = f"{staging.UNFINISHED}/"


def target_for(
    store: Store, path: str, key: str | None, sources: Sequence[str], overwrite: bool
) -> Target:
    """Only a conversion with a `key` can be continued, and only under the same one."""
    if store.remote:
        return Prefix(store, path, key, sources, overwrite)
    return Folder(LocalStore(), os.path.realpath(path), key, sources, overwrite)


class Target(ABC):
    """Workers get a pickle of it, and call `scratch` and `accept`."""

    def __init__(
        self, store: Any, path: str, key: str | None, sources: Sequence[str], overwrite: bool
    ) -> None:
        self.path = path
        self.resumable = key is not None
        self._store = store
        self._key = key or secrets.token_hex(4)
        self._sources = sources
        self._overwrite = overwrite

    @abstractmethod
    def require_free(self) -> None: ...

    def drafting(self) -> contextlib.AbstractContextManager[None]:
        """Surrounds all that follows."""
        return contextlib.nullcontext()

    @abstractmethod
    def require_sight(self) -> None:
        """Fail unless this machine sees the target of the one that leads the conversion."""

    @abstractmethod
    def finished(self) -> dict[int, Sizes]:
        """Each finished shard's files."""

    @abstractmethod
    def begin(self) -> None:
        """Clear the way for the first shard."""

    @contextlib.contextmanager
    def scratch(self, inside: Path | None = None) -> Iterator[Path]:
        """An empty local folder for one shard."""
        with tempfile.TemporaryDirectory(prefix="feedline-", dir=inside) as parent:
            (folder := Path(parent, "shard")).mkdir()
            yield folder

    @abstractmethod
    def accept(self, number: int, folder: Path) -> None:
        """Put a shard's files in place."""

    @abstractmethod
    def commit(self, manifest: manifests.Manifest) -> None: ...

    def _read_receipts(self, paths: Sequence[str]) -> dict[str, Sizes]:
        found: dict[str, Sizes] = {}
        for path, text in zip(paths, self._store.read_all(paths), strict=True):
            with contextlib.suppress(ValueError, AttributeError):  # A power cut can empty one.
                found[path] = dict(json.loads(text).items())
        return found

    def _fulfilled(self, receipts: Sequence[str], present: Sizes) -> dict[int, Sizes]:
        return {
            int(Path(path).stem): files
            for path, files in self._read_receipts(receipts).items()
            if files.items() <= present.items()
        }

    def _overlap(self, source: str) -> UsageError:
        return UsageError(
            f"{self.path} overlaps the source {source}, which is never changed. "
            "Choose a target outside it."
        )

    def _require_ours(self, ours: bool) -> None:
        if not ours:
            raise UsageError(
                f"{self.path} exists and holds what Feedline did not write, which is never "
                "replaced. Choose another target, or remove it yourself."
            )

    def _require_overwrite(self) -> None:
        if not self._overwrite:
            raise UsageError(
                f"{self.path} exists. Choose another target, or pass overwrite=True (--overwrite)."
            )

    def _require_no_other_work(self, other: object) -> None:
        """One mistyped option must not cost a day's shards."""
        if other and not self._overwrite:
            raise UsageError(
                f"{self.path} has an unfinished conversion of other data, or with other options. "
                "Repeat that call to continue it, or pass overwrite=True (--overwrite) to start "
                "afresh."
            )


class Folder(Target):
    """Shards gather in a hidden folder beside the target, which is renamed at the end."""

    @property
    def _work(self) -> Path:
        return staging.hidden_beside(Path(self.path), self._key)

    def _other_work(self) -> list[Path]:
        head, _, tail = str(staging.hidden_beside(Path(self.path), "\0")).partition("\0")
        found = glob.glob(glob.escape(head) + "[0-9a-f]" * _KEY_LENGTH + tail)
        return [folder for folder in map(Path, found) if folder != self._work]

    def require_free(self) -> None:
        folder = Path(self.path)
        if Path.cwd().is_relative_to(folder):
            raise UsageError(
                f"{folder} is or holds the working folder. Name a new folder inside it."
            )
        for source in filter(os.path.isabs, self._sources):
            real = Path(source).resolve()
            if real.is_relative_to(folder) or folder.is_relative_to(real):
                raise self._overlap(source)
        if folder.exists() and not (folder.is_dir() and not os.listdir(folder)):
            manifest = manifests.read_manifest(self._store, self.path) if folder.is_dir() else None
            contents = manifests.contents_digest(manifests.file_sizes(folder))
            self._require_ours(manifest is not None and manifest.contents == contents)
            self._require_overwrite()
        self._require_no_other_work(any(map(_receipts_in, self._other_work())))

    @contextlib.contextmanager
    def drafting(self) -> Iterator[None]:
        work = self._work
        with staging.temporary_folder(work, lambda: self.resumable and bool(_receipts_in(work))):
            (work / "draft").mkdir(exist_ok=True)
            for left in work.glob("feedline-*"):  # The scratch of killed workers.
                shutil.rmtree(left, ignore_errors=True)
            yield

    def require_sight(self) -> None:
        if not os.access(self._work / "draft", os.W_OK):
            raise StorageError(
                f"{Path(self.path).parent} is not the same folder there, or may not be written. "
                "Write to a file system that all nodes mount at one path, or to an object store."
            )

    def finished(self) -> dict[int, Sizes]:
        present = dict(manifests.file_sizes(self._work / "draft"))
        return self._fulfilled(_receipts_in(self._work), present)

    def begin(self) -> None:
        for folder in self._other_work():
            shutil.rmtree(folder, ignore_errors=True)

    def scratch(self, inside: Path | None = None) -> Any:
        self.require_sight()  # A node may have joined since the check.
        return super().scratch(self._work)

    def accept(self, number: int, folder: Path) -> None:
        sizes = dict(manifests.file_sizes(folder))
        if self.resumable:
            staging.make_durable([folder / name for name in sizes])
        _text_file(folder.parent, json.dumps(sizes)).replace(self._work / f"{number}.json")
        staging.move_into(folder, self._work / "draft")

    def commit(self, manifest: manifests.Manifest) -> None:
        self.require_free()  # The conversion may have taken hours.
        draft = self._work / "draft"
        (draft / manifests.NAME).write_text(manifest.to_json(), encoding="utf-8")
        staging.replace_folder(draft, Path(self.path))


def _receipts_in(work: Path) -> list[str]:
    return [str(path) for path in work.glob("[0-9]*.json")]


def _text_file(folder: Path, text: str) -> Path:
    (path := folder / "text").write_text(text, encoding="utf-8")
    return path


class Prefix(Target):
    """Objects cannot be renamed, so the manifest marks the prefix as unfinished until the end."""

    def _url(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def _listing(self) -> dict[str, int]:
        self._store.forget()
        return dict(self._store.sizes(self.path))

    def _receipts(self, names: Iterable[str], key: str | None = None) -> list[str]:
        start = _RECEIPTS if key is None else f"{_RECEIPTS}{key}/"
        return [self._url(name) for name in names if name.startswith(start)]

    def _accounted(self, names: Iterable[str], key: str | None = None) -> set[str]:
        """Receipts, and the files that they list."""
        receipts = self._receipts(names, key)
        listed = {name for files in self._read_receipts(receipts).values() for name in files}
        return {manifests.NAME, *listed, *(url[len(self._url("")) :] for url in receipts)}

    def require_free(self) -> None:
        self._checked_listing()

    def _checked_listing(self) -> Sizes:
        for source in self._sources:
            inner, outer = sorted([posixpath.join(source, ""), self._url("")], key=len)[::-1]
            if inner.startswith(outer):
                raise self._overlap(source)
        sizes = self._listing()
        if not sizes:
            self._require_ours(self._store.size(self.path) is None)
            return sizes
        try:
            manifest = manifests.read_manifest(self._store, self.path)
        except manifests.UnfinishedError as left:
            self._require_ours(sizes.keys() <= {*left.names, *self._accounted(sizes)})
            other = left.plan != self._key and len(left.plan) == _KEY_LENGTH
            self._require_no_other_work(other and self._receipts(sizes, left.plan))
            return sizes
        # Receipts are removed after the manifest is written, so a kill can leave some.
        files = (pair for pair in sizes.items() if not pair[0].startswith(_RECEIPTS))
        contents = manifests.contents_digest(files)
        self._require_ours(manifest is not None and manifest.contents == contents)
        self._require_overwrite()
        return sizes

    def require_sight(self) -> None:
        self._store.forget()
        self._store.size(self._url(manifests.NAME))

    def _is_marked(self) -> bool:
        """Whether the prefix is unfinished, and by this conversion."""
        self._store.forget()
        try:
            manifests.read_manifest(self._store, self.path)
        except manifests.UnfinishedError as left:
            return left.plan == self._key
        return False

    def finished(self) -> dict[int, Sizes]:
        sizes = self._listing() if self._is_marked() else {}
        return self._fulfilled(self._receipts(sizes, self._key), sizes)

    def begin(self) -> None:
        names = self._checked_listing().keys()
        kept = self._accounted(names, self._key) if self._is_marked() else {manifests.NAME}
        old = sorted(names - kept)
        self._put_text(manifests.NAME, manifests.unfinished_json(old, self._key))
        with self._marked():
            self._store.remove(map(self._url, old))

    def accept(self, number: int, folder: Path) -> None:
        if not self._is_marked():
            raise StorageError(
                f"{self.path} was taken by another conversion, or is another place for this worker."
            )
        sizes = dict(manifests.file_sizes(folder))
        with self._marked():
            self._put_text(f"{_RECEIPTS}{self._key}/{number}.json", json.dumps(sizes))
            each(lambda name: self._store.put(self._url(name), folder / name), sizes, remote=True)

    def commit(self, manifest: manifests.Manifest) -> None:
        with self._marked():
            receipts = self._receipts(self._listing())
            self._put_text(manifests.NAME, manifest.to_json())
        self._store.remove(receipts)

    def _put_text(self, name: str, text: str) -> None:
        with self.scratch() as folder:
            self._store.put(self._url(name), _text_file(folder, text))

    @contextlib.contextmanager
    def _marked(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            rest = "same call continues" if self.resumable else "next conversion replaces"
            raise StorageError(
                f"{error} {self.path} is marked as unfinished, and the {rest} it."
            ) from None

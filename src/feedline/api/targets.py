"""Where a conversion goes: a folder or a prefix, which appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feedline.core.errors import StorageError, UsageError
from feedline.formats.stored import manifest as manifests
from feedline.stores.local import LocalStore
from feedline.stores.place import store_for
from feedline.stores.ranged import each
from feedline.stores.staging import staged_folder

if TYPE_CHECKING:
    from feedline.stores.remote.store import RemoteStore


def target_for(
    name: str | os.PathLike[str], storage_options: Mapping[str, Any] | None
) -> Folder | Prefix:
    store: Any
    store, path = store_for(name, storage_options)
    return Prefix(store, path) if store.remote else Folder(Path(path).resolve())


def _overlap(target: object, source: str) -> UsageError:
    return UsageError(
        f"{target} overlaps the source {source}, which is never changed. "
        "Choose a target outside it."
    )


def _require_replaceable(target: object, ours: bool, overwrite: bool) -> None:
    if not ours:
        raise UsageError(
            f"{target} exists and holds what Feedline did not write, which is never replaced. "
            "Choose another target, or remove it yourself."
        )
    if not overwrite:
        raise UsageError(
            f"{target} exists. Choose another target, or pass overwrite=True (--overwrite)."
        )


class Folder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.path = str(folder)

    def require_free(self, sources: Iterable[str], overwrite: bool) -> None:
        folder = self._folder
        if Path.cwd().is_relative_to(folder):
            raise UsageError(
                f"{folder} is or holds the working folder. Name a new folder inside it."
            )
        for source in filter(os.path.isabs, sources):
            real = Path(source).resolve()
            if real.is_relative_to(folder) or folder.is_relative_to(real):
                raise _overlap(folder, source)
        if not folder.exists() or (folder.is_dir() and not any(os.scandir(folder))):
            return
        manifest = manifests.read_manifest(LocalStore(), self.path) if folder.is_dir() else None
        contents = manifests.contents_digest(manifests.file_sizes(folder))
        _require_replaceable(
            folder, manifest is not None and manifest.contents == contents, overwrite
        )

    def staged(self) -> contextlib.AbstractContextManager[Path]:
        """A local folder to fill, manifest included, which then becomes the target."""
        return staged_folder(self._folder)


class Prefix:
    """Objects cannot be renamed, so the manifest marks the prefix as unfinished until the end."""

    def __init__(self, store: RemoteStore, path: str) -> None:
        self._store = store
        self.path = path
        self._old: list[str] = []

    def _url(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def require_free(self, sources: Iterable[str], overwrite: bool) -> None:
        for source in sources:
            inner, outer = sorted([posixpath.join(source, ""), self._url("")], key=len)[::-1]
            if inner.startswith(outer):
                raise _overlap(self.path, source)
        self._store.forget()
        sizes = self._store.sizes(self.path)
        self._old = [name for name, _ in sizes if name != manifests.NAME]
        if not sizes:
            _require_replaceable(self.path, self._store.size(self.path) is None, overwrite=True)
            return
        try:
            manifest = manifests.read_manifest(self._store, self.path)
        except manifests.UnfinishedError as left:
            _require_replaceable(self.path, set(self._old) <= set(left.names), overwrite=True)
            return
        ours = manifest is not None and manifest.contents == manifests.contents_digest(sizes)
        _require_replaceable(self.path, ours, overwrite)

    @contextlib.contextmanager
    def staged(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="feedline-") as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            yield draft
            names = [name for name, _ in manifests.file_sizes(draft) if name != manifests.NAME]
            marker = Path(scratch, manifests.NAME)
            marker.write_text(manifests.unfinished_json([*names, *self._old]), encoding="utf-8")
            self._store.put(self._url(manifests.NAME), marker)
            self._upload(draft, names)

    def _upload(self, draft: Path, names: Sequence[str]) -> None:
        store = self._store
        try:
            store.remove(map(self._url, set(self._old) - set(names)))
            each(lambda name: store.put(self._url(name), draft / name), names, remote=True)
            store.put(self._url(manifests.NAME), draft / manifests.NAME)
        except StorageError as error:
            raise StorageError(
                f"{error} {self.path} is marked as unfinished, and the next conversion replaces it."
            ) from None

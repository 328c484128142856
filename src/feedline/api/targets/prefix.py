"""A target in an object store."""

from __future__ import annotations

import contextlib
import json
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from feedline.api.targets.base import KEY_LENGTH, Sizes, Target
from feedline.core.errors import StorageError
from feedline.core.storage_interface import RefusedError
from feedline.formats.stored import manifest as manifests
from feedline.stores import staging
from feedline.stores.ranged import each

_RECEIPTS = f"{staging.UNFINISHED}/"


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

    def require_free(self) -> Sizes:
        """Returns the listing that was checked."""
        for source in self._sources:
            self._require_apart(source, source)
        sizes = self._listing()
        if not sizes:
            with contextlib.suppress(RefusedError):  # The rights may end at the prefix.
                self._require_ours(self._store.size(self.path) is None)
            return sizes
        try:
            manifest = manifests.read_manifest(self._store, self.path)
        except manifests.UnfinishedError as left:
            self._require_ours(sizes.keys() <= {*left.names, *self._accounted(sizes)})
            other = left.plan != self._key and len(left.plan) == KEY_LENGTH
            self._require_no_other_work(other and self._receipts(sizes, left.plan))
            return sizes
        # Receipts are removed after the manifest is written, so a kill can leave some.
        files = (pair for pair in sizes.items() if not pair[0].startswith(_RECEIPTS))
        self._require_replaceable(manifest, files)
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
        names = self.require_free().keys()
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
            (folder / "text").write_text(text, encoding="utf-8")
            self._store.put(self._url(name), folder / "text")

    @contextlib.contextmanager
    def _marked(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            rest = "same call continues" if self.resumable else "next conversion replaces"
            raise StorageError(
                f"{error} {self.path} is marked as unfinished, and the {rest} it."
            ) from None

"""What all targets share.

A shard first leaves a *receipt* with its files' names and sizes, and then puts the files in
place, each at once. It is finished when all that its receipt lists is there.
"""

from __future__ import annotations

import contextlib
import json
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from feedline.core.errors import UsageError
from feedline.formats.stored import manifest as manifests
from feedline.stores.objects import is_inside

Sizes: TypeAlias = Mapping[str, int]
KEY_LENGTH = 32


class Target(ABC):
    """Workers get a pickle of it, and call `scratch` and `accept`.

    Only a conversion with a `key` can be continued, and only under the same one.
    """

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
    def require_free(self) -> object:
        """Fail unless writing here spares the sources, and all that may not be replaced."""

    def drafting(self) -> contextlib.AbstractContextManager[None]:
        """The context in which shards are written and committed."""
        return contextlib.nullcontext()

    @abstractmethod
    def require_sight(self) -> None:
        """Fail unless this machine reaches the same target as the one that called `write`."""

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

    def _require_apart(self, source: str, resolved: str) -> None:
        if is_inside(resolved, self.path) or is_inside(self.path, resolved):
            raise UsageError(
                f"{self.path} overlaps the source {source}, which is never changed. "
                "Choose a target outside it."
            )

    def _require_ours(self, ours: bool) -> None:
        if not ours:
            raise UsageError(
                f"{self.path} exists and holds what Feedline did not write, which is never "
                "replaced. Choose another target, or remove it yourself."
            )

    def _require_replaceable(
        self, manifest: manifests.Manifest | None, files: Iterable[tuple[str, int]]
    ) -> None:
        """What exists must be just as Feedline wrote it, and the user must have asked."""
        contents = manifests.contents_digest(files)
        self._require_ours(manifest is not None and manifest.contents == contents)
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

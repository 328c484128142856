"""A target in a file system."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feedline.api.targets.base import KEY_LENGTH, Sizes, Target
from feedline.core.errors import StorageError, UsageError
from feedline.formats.stored import manifest as manifests
from feedline.stores import staging


class Folder(Target):
    """Shards gather in a hidden folder beside the target, which is renamed at the end."""

    @property
    def _work(self) -> Path:
        return staging.hidden_beside(Path(self.path), self._key)

    def _other_work(self) -> list[Path]:
        head, _, tail = str(staging.hidden_beside(Path(self.path), "\0")).partition("\0")
        found = glob.glob(glob.escape(head) + "[0-9a-f]" * KEY_LENGTH + tail)
        return [folder for folder in map(Path, found) if folder != self._work]

    def require_free(self) -> None:
        folder = Path(self.path)
        if Path.cwd().is_relative_to(folder):
            raise UsageError(
                f"{folder} is or holds the working folder. Name a new folder inside it."
            )
        for source in filter(os.path.isabs, self._sources):
            self._require_apart(source, str(Path(source).resolve()))
        if folder.exists() and not (folder.is_dir() and not os.listdir(folder)):
            manifest = manifests.read_manifest(self._store, self.path) if folder.is_dir() else None
            self._require_replaceable(manifest, manifests.file_sizes(folder))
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
        receipt = folder.with_name("receipt")
        receipt.write_text(json.dumps(sizes), encoding="utf-8")
        receipt.replace(self._work / f"{number}.json")
        staging.move_into(folder, self._work / "draft")

    def commit(self, manifest: manifests.Manifest) -> None:
        self.require_free()  # The conversion may have taken hours.
        draft = self._work / "draft"
        (draft / manifests.NAME).write_text(manifest.to_json(), encoding="utf-8")
        staging.replace_folder(draft, Path(self.path))


def _receipts_in(work: Path) -> list[str]:
    return [str(path) for path in work.glob("[0-9]*.json")]

"""Image files, as a source and a format."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core import arguments, column_ops
from feedline.core.errors import DataError, UsageError, listing, warn
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import ENCODED_IMAGE, Column, array_column, choose
from feedline.formats.base import Format, Request
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.formats.sample_files import OneFileEach
from feedline.stores.file_names import natural_key

_ROLE = re.compile(
    r"(?<![a-z])((?:jpeg)?image|img|rgb|input|leftimg|mask|label|annotation|ann|gt(?:fine)?|truth"
    r"|groundtruth|target|trimap|seg(?:mentation\w*)?|depth|[lh]r)s?(?![a-z])",
    re.I,
)


class ImageFiles(OneFileEach):
    """Hands on each file's bytes. Decoding waits for the crop, which says what is needed.

    A subclass for other media gives its own `column`, whose kind is also its name, and `suffixes`.
    """

    plain_reader = "Pillow"
    column = ENCODED_IMAGE
    suffixes: Sequence[str] = IMAGE_SUFFIXES

    def __init__(self, request: Request, *, classes: Sequence[str] | None = None) -> None:
        name = self._name = self.column.kind
        super().__init__(request.files(name, self.suffixes))
        label = request.place.label
        found: dict[str, Column] = {name: self.column}
        if request.columns is None or list(request.columns) != [name]:
            given = request.classes if classes is None else arguments.names("classes", classes)
            self._find_classes(label, given)
            if classes is None:
                self._warn_of_one_class(label, self.classes or ())
        if self.classes is not None:
            found["label"] = array_column(np.int64)
        self.schema = {name: found[name] for name in choose(found, request.columns, label)}
        self.sample_bytes = max(1, self._mean_file_bytes())

    def _find_classes(self, label: str, given: Sequence[str] | None) -> None:
        tops = (name.partition("/")[0] if "/" in name else "" for name in self._files.names)
        runs = [(top, sum(1 for _ in run)) for top, run in itertools.groupby(tops)]
        folders = sorted({top for top, _ in runs} - {""}, key=natural_key)
        if not folders:
            if given is not None:
                raise UsageError(f"{label} has no class folders, so leave out classes=.")
            return
        if any(not top for top, _ in runs):
            loose = next(name for name in self._files.names if "/" not in name)
            raise DataError(
                f"{label} has class folders, but {loose} lies beside them and has no class. "
                f'Move it, or open the files without labels with columns=["{self._name}"].'
            )
        if given is None:
            self._refuse_splits(label, folders)
            _warn_of_roles(label, folders)
        numbers = {name: number for number, name in enumerate(folders if given is None else given)}
        if strays := [name for name in folders if name not in numbers]:
            raise UsageError(f"{label} has the folder {listing(strays)}. Add it to classes=.")
        self.classes = tuple(numbers)
        self._run_starts = edges([count for _, count in runs])
        self._run_labels = np.array([numbers[top] for top, _ in runs], np.int64)

    def _warn_of_one_class(self, label: str, folders: Sequence[str]) -> None:
        names = self._files.names if len(folders) == 1 else ()
        if len(inner := {name.split("/")[1] for name in names if name.count("/") > 1}) > 1:
            warn(
                f"{label} has the one class {folders[0]!r}, so every label is 0. If its folders "
                f"{listing(sorted(inner))} are the classes, open it instead. Otherwise pass "
                f"classes={list(folders)}."
            )

    def _refuse_splits(self, label: str, folders: Sequence[str]) -> None:
        """In train/cat and val/cat, the upper folders are no classes."""
        paths = {tuple(name.split("/")[:2]) for name in self._files.names if name.count("/") > 1}
        shared = Counter(inner for _, inner in paths)
        if sum(count == len(folders) for count in shared.values()) > 1:
            raise UsageError(
                f"{label} has the folders {listing(folders)}, with the same folders inside. Open "
                "one, or choose it with split=. If they are the classes, say so with "
                f"classes={folders[:8]}."
            )

    def _labels(self, indices: Any) -> Any:
        return self._run_labels[np.searchsorted(self._run_starts, indices, "right") - 1]

    def _bytes(self, index: int) -> bytes:
        return self._files.store.read(self._files.path(index))

    def fetch(self, blocks: Indices) -> Any:
        paths = list(self.paths(blocks)) if self._name in self.schema else []
        return blocks, self._files.store.read_all(paths)

    def decode(self, fetched: Any) -> Rows:
        indices, contents = fetched
        made = {
            n: column_ops.objects(contents) if n != "label" else self._labels(indices)
            for n in self.schema
        }
        return Rows(made, len(indices))

    def read_plain(self, index: int) -> Sample:
        return {n: self._bytes(index) if n != "label" else self._labels(index) for n in self.schema}


def _warn_of_roles(label: str, folders: Sequence[str]) -> None:
    """`images` beside `masks` are parts of each sample. `mask` beside `no_mask` are classes."""
    roles = {found[1].lower(): name for name in folders if (found := _ROLE.search(name))}
    if len(roles) > 1 and 2 * len(roles) >= len(folders):
        warn(
            f"{label} has the folders {listing(roles.values())}, which look like parts of each "
            "sample and are taken for classes. For images and masks, pass "
            'format="segmentation". Else open each by itself, and pair them with fl.zip. '
            f"If they are classes, say so with classes={list(folders[:8])}."
        )


IMAGES = Format("images", ImageFiles)

"""WIDER FACE's annotations as LFD's samples, with their images' bytes."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any

from feedline.compat.lfd import _files
from feedline.compat.lfd.dataset.base_parser import Parser, sample_of
from feedline.compat.lfd.dataset.sample import Sample
from feedline.formats.annotations.widerface import read_widerface


class WIDERFACEParser(Parser):
    def __init__(
        self, annotation_file_path: Any, image_root: Any, neg_image_root: Any = None
    ) -> None:
        self._file = _files.existing("annotation_file_path", annotation_file_path, "file")
        self._root = _files.existing("image_root", image_root, "folder")
        self._negatives = neg_image_root and _files.existing(
            "neg_image_root", neg_image_root, "folder"
        )

    def generate_sample(self) -> Iterator[Sample]:
        for entry in read_widerface(*_files.located(self._file)):
            sample, path = sample_of(entry, {0: 0}), posixpath.join(self._root, entry.image)
            data = _files.image_bytes(path, entry.file, entry.position)
            yield Sample(sample, image_path=path, image_bytes=data)
        for path in _files.jpegs_in(self._negatives or None):
            yield Sample(image_path=path, image_bytes=_files.image_bytes(path))

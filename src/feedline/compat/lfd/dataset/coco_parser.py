"""COCO's annotations as LFD's samples."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any

from feedline.compat.lfd import _files
from feedline.compat.lfd._checks import require
from feedline.compat.lfd.dataset.base_parser import Parser, sample_of
from feedline.compat.lfd.dataset.sample import Sample, is_negative
from feedline.formats.annotations.coco import read_coco
from feedline.vision.crops import is_number


class COCOParser(Parser):
    def __init__(
        self,
        coco_annotation_path: Any,
        image_root: Any,
        filter_no_gt: bool = True,
        filter_min_size: float = 32,
    ) -> None:
        file = _files.existing("coco_annotation_path", coco_annotation_path, "file")
        self._root = _files.existing("image_root", image_root, "folder")
        require(is_number(filter_min_size), f"filter_min_size is no number: {filter_min_size!r}.")
        self._needs_boxes, self._least_side = filter_no_gt, filter_min_size
        self._entries, self._names = read_coco(*_files.located(file))
        self._numbers = {category: number for number, category in enumerate(self._names)}

    def get_meta_info(self) -> dict[str, Any]:
        return {
            "category_ids_to_label_indexes": dict(self._numbers),
            "label_indexes_to_category_ids": dict(enumerate(self._names)),
            "category_ids_to_category_names": dict(self._names),
        }

    def generate_sample(self) -> Iterator[Sample]:
        for entry in self._entries:
            if not min(entry.size):
                entry.spoil('it has no "height" and "width"')
            sample = sample_of(entry, self._numbers)
            if min(entry.size) < self._least_side or (self._needs_boxes and is_negative(sample)):
                continue
            sample.update(
                image_id=entry.columns["image_id"],
                image_path=posixpath.join(self._root, entry.image),
                image_type=entry.image.rpartition(".")[2].lower(),
                original_height=entry.size[0],
                original_width=entry.size[1],
            )
            yield sample

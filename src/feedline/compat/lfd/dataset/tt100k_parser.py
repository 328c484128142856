"""TT100K's annotations as LFD's samples."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any

from feedline.compat.lfd import _files
from feedline.compat.lfd.dataset.base_parser import Parser, sample_of
from feedline.compat.lfd.dataset.sample import Sample
from feedline.core.errors import DataError
from feedline.core.text_decoding import text_of
from feedline.formats.annotations.entries import shown
from feedline.formats.annotations.tt100k import read_tt100k

_SIGNS = """i2 i4 i5 il100 il60 il80 io ip p10 p11 p12 p19 p23 p26 p27 p3 p5 p6 pg ph4 ph4.5 ph5
    pl100 pl120 pl20 pl30 pl40 pl5 pl50 pl60 pl70 pl80 pm20 pm30 pm55 pn pne po pr40 w13 w32 w55
    w57 w59 wo"""
_NUMBERS = {name: number for number, name in enumerate(_SIGNS.split())}


class TT100KParser(Parser):
    def __init__(
        self,
        data_root: Any,
        annotation_json_file_path: Any,
        id_file_path: Any,
        neg_image_root: Any = None,
    ) -> None:
        self._root = _files.existing("data_root", data_root, "folder")
        self._file = _files.existing("annotation_json_file_path", annotation_json_file_path, "file")
        self._ids = _files.existing("id_file_path", id_file_path, "file")
        self._negatives = neg_image_root and _files.existing(
            "neg_image_root", neg_image_root, "folder"
        )

    def get_meta_info(self) -> dict[str, Any]:
        return {
            "category_names_to_label_indexes": dict(_NUMBERS),
            "label_indexes_to_category_names": dict(enumerate(_NUMBERS)),
        }

    def generate_sample(self) -> Iterator[Sample]:
        entries, _ = read_tt100k(*_files.located(self._file))
        store, path = _files.located(self._ids)
        for number, key in enumerate(map(str.strip, text_of(store.read(path)).splitlines()), 1):
            if key and key not in entries:
                raise DataError(
                    f"{self._ids}, line {number}: {self._file} has no image {shown(key)}. "
                    "Remove the line."
                )
            if key:
                sample = sample_of(entries[key], _NUMBERS, least=2)
                yield Sample(sample, image_path=posixpath.join(self._root, entries[key].image))
        for path in _files.jpegs_in(self._negatives or None):
            yield Sample(image_path=path)

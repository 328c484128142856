"""Packing TT100K."""

from __future__ import annotations

from typing import Any

from feedline.compat.lfd.dataset import Dataset, TT100KParser


def pack(
    data_root: Any,
    annotation_json_file_path: Any,
    id_file_path: Any,
    pack_save_path: Any,
    neg_image_root_path: Any = None,
) -> None:
    parser = TT100KParser(data_root, annotation_json_file_path, id_file_path, neg_image_root_path)
    print(Dataset(parser, pack_save_path))

"""Packing WIDER FACE."""

from __future__ import annotations

from typing import Any

from feedline.compat.lfd.dataset import Dataset, WIDERFACEParser


def pack(
    image_root_path: Any, annotation_path: Any, pack_save_path: Any, neg_image_root_path: Any = None
) -> None:
    parser = WIDERFACEParser(annotation_path, image_root_path, neg_image_root_path)
    print(Dataset(parser, pack_save_path))

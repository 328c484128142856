"""Packing COCO, and two tools that work on any pack."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feedline.compat.lfd import _files
from feedline.compat.lfd._checks import require
from feedline.compat.lfd._draws import seed_of
from feedline.compat.lfd.dataset import COCOParser, Dataset, Parser, Sample
from feedline.compat.lfd.dataset.sample import boxes_and_labels
from feedline.compat.lfd.sampler import IdleRegionSampler
from feedline.core.errors import BadSampleError
from feedline.core.source import spread
from feedline.order.permutation import Permutation, derive

_MINI_SAMPLES = 320


def pack(
    image_root_path: Any,
    annotation_path: Any,
    pack_save_path: Any,
    filter_no_gt: bool = True,
    filter_min_size: float = 32,
) -> None:
    parser = COCOParser(annotation_path, image_root_path, filter_no_gt, filter_min_size)
    print(Dataset(parser, pack_save_path))


class _Some(Parser):
    def __init__(self, dataset: Dataset, seed: int) -> None:
        self._dataset, self._seed = dataset, seed

    def get_meta_info(self) -> Any:
        return self._dataset.meta_info

    def generate_sample(self) -> Iterator[Sample]:
        indexes = self._dataset.get_indexes()
        order = Permutation(len(indexes), derive(self._seed, "mini"))
        for position in np.sort(order.between(0, min(_MINI_SAMPLES, len(indexes)))):
            yield self._dataset[indexes[position]]


def pack_mini_for_debug(
    pkl_path: Any,
    mini_pkl_save_path: Any,
    seed: int | None = None,
    *,
    allow_pickle: bool | None = None,
) -> None:
    """Packs 320 random samples of a pack."""
    dataset = Dataset(load_path=pkl_path, keep_edits=False, allow_pickle=allow_pickle)
    same = len({Path(_files.located(p)[1]).resolve() for p in (pkl_path, mini_pkl_save_path)}) == 1
    require(not same, f"The small pack would replace {pkl_path}. Choose another path.")
    print(Dataset(_Some(dataset, seed_of(seed)), mini_pkl_save_path, allow_pickle=allow_pickle))


def check_by_show(
    pkl_path: Any, save_path: Any = None, *, allow_pickle: bool | None = None
) -> Path:
    """Draws some samples with their boxes, by default into the working folder. Returns the path."""
    from feedline.formats.annotations.contact_sheet import MOST_TILES, Tile, save_sheet

    dataset = Dataset(load_path=pkl_path, keep_edits=False, allow_pickle=allow_pickle)
    path = Path(save_path or f"{Path(pkl_path).stem}_preview.png").expanduser()
    require(path.suffix.lower() in (".png", ".jpg"), f"save_path must end in .png, not {path}.")
    indexes, tiles = dataset.get_indexes(), []
    for index in (indexes[number] for number in spread(len(indexes), MOST_TILES)):
        try:
            sample = IdleRegionSampler()(dataset[index])
        except BadSampleError as error:
            tiles.append(Tile(f"{index} is bad: {error.cause}", None))
            continue
        boxes, labels = boxes_and_labels(sample)
        caption = f"{index}: {posixpath.basename(sample.get('image_path') or '')}"
        pixels = sample["image"][..., ::-1].astype(np.uint8)
        tiles.append(Tile(caption, pixels, boxes, labels.tolist()))
    save_sheet(tiles, _class_names(dataset.meta_info), path)
    print(f"{len(tiles)} samples are drawn in {path}")
    return path


def _class_names(meta_info: Any) -> list[str]:
    meta = meta_info if isinstance(meta_info, dict) else {}
    ids = meta.get("label_indexes_to_category_ids", {})
    by_id = meta.get("category_ids_to_category_names", {})
    names = meta.get("label_indexes_to_category_names") or {n: by_id.get(ids[n], n) for n in ids}
    return [str(names.get(number, number)) for number in range(len(names))]

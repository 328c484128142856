"""Pairs of image and mask files, as a source and a format."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core import arguments, column_ops
from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import ENCODED_IMAGE, Colors, choose
from feedline.core.source import Source, spread
from feedline.core.text_decoding import text_of
from feedline.formats.base import Format, Request
from feedline.formats.segmentation.pairing import VOC_MASKS, Found, find_pairs
from feedline.formats.selection.splits import (
    ALL,
    SPLIT_WORD,
    choose_split,
    splits_named,
    warn_of_merged,
)
from feedline.stores.file_names import Names, natural_sort
from feedline.stores.place import Place, file_fingerprint
from feedline.vision.masks import color_table, mask_column

_VOC_LIST = re.compile(r"(.*/|)ImageSets/Segmentation/([^/]+)\.txt")
_VOC_LABEL = re.compile(r"([^:]+):\s*(\d{1,3}),\s*(\d{1,3}),\s*(\d{1,3})\s*(:.*)?")


class MaskedImages(Source):
    """Hands on the bytes of both files. One that lacks its partner is a bad sample."""

    plain_reader = "Pillow"

    def __init__(
        self,
        request: Request,
        *,
        images: Any = None,
        masks: Any = None,
        mask_suffix: str | None = None,
        split: str | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        place, self._store = request.place, request.place.store
        if not isinstance(mask_suffix, str | None):
            raise UsageError(f'mask_suffix must be text, such as "_mask", not {mask_suffix!r}.')
        photos, labels = find_pairs(place, images, masks, mask_suffix)
        root, voc, _ = next(iter(labels.values())).rpartition(f"/{VOC_MASKS}/")
        # VOC has masks for only some of its images.
        keys = list(natural_sort(labels.keys() if voc else labels.keys() | photos.keys()))
        unused = [path for key, path in photos.items() if voc and key not in labels]
        place.notes.leave_out("without a mask", [posixpath.basename(path) for path in unused])
        self._keys = Names(keys := _of_split(place, keys, split))
        both = {"image": photos, "mask": labels}
        self._paths = {n: Names(found.get(key, "") for key in keys) for n, found in both.items()}
        self.blocks = Blocks(len(keys))
        self.classes, colors = _voc_labels(place, root) if voc else (None, ())
        if classes is not None:
            self.classes = tuple(arguments.names("classes", classes))
        probed = [labels.get(keys[number]) for number in spread(len(keys), 16)]
        mask = mask_column(self._store.read_all(list(filter(None, probed))), colors)
        found = {"image": ENCODED_IMAGE, "mask": mask}
        self.schema = {name: found[name] for name in choose(found, request.columns, place.label)}
        some = np.array(spread(len(keys), 8), np.int64)
        sizes = [self._store.size(path) or 0 for path in self.paths(some)]
        self.sample_bytes = max(1, sum(sizes) // max(1, len(some)))

    def fetch(self, blocks: Indices) -> Any:
        return blocks, self._store.read_all(list(self.paths(blocks)))

    def decode(self, fetched: Any) -> Rows:
        indices, contents = fetched[0].tolist(), iter(fetched[1])
        columns: dict[str, list[bytes]] = {name: [] for name in self.schema}
        bad = {}
        for row, index in enumerate(indices):
            for name, values in columns.items():
                values.append(next(contents) if self._paths[name][index] else b"")
                if not self._paths[name][index]:
                    cause = f"there is no {name} of its name. Add one, or remove this file"
                    bad[row] = BadSampleError(cause, *self.locate(index))
        return Rows({n: column_ops.objects(own) for n, own in columns.items()}, len(indices), bad)

    def read_plain(self, index: int) -> Sample:
        rows = self.decode(self.fetch(np.array([index])))
        if rows.bad:
            raise rows.bad[0]
        return rows.sample(0)

    def locate(self, index: int) -> tuple[str, str | None]:
        image, mask = self._paths["image"][index], self._paths["mask"][index]
        if image and mask:
            return image, f"with {mask}"
        return image or mask or self._keys[index], None

    def fingerprint(self) -> str:
        probed = self.paths(np.array(spread(len(self), 4), np.int64))
        return "".join(file_fingerprint(self._store.file(p)) for p in probed) + self._keys.digest

    def paths(self, blocks: Indices) -> Iterator[str]:
        return filter(None, (self._paths[n][i] for i in blocks.tolist() for n in self.schema))


def _of_split(place: Place, keys: list[str], wanted: str | None) -> list[str]:
    """Splits are VOC's lists, or else the folders that are named for one."""
    lists: Found = {m[2]: m[0] for m in map(_VOC_LIST.fullmatch, place.files.names) if m}
    members: dict[str, list[str]] = {}
    for split, name in lists.items():
        lines = text_of(place.store.read(posixpath.join(place.files.base, name))).splitlines()
        folder = name.rpartition("ImageSets/")[0]
        members[split] = [folder + line.strip() for line in lines if line.strip()]
    for key in keys:
        if not lists and (word := SPLIT_WORD.search(posixpath.dirname(key))):
            members.setdefault(word[1].lower(), []).append(key)
    place.notes.splits = counts = {split: len(own) for split, own in members.items()}
    if wanted is None and len(counts) > 1:
        warn_of_merged(place.label, counts)
    if wanted in (None, ALL):
        return keys
    split = choose_split(str(wanted), counts or splits_named(place.roots[0]), place.label)
    return members.get(split, keys)


def _voc_labels(place: Place, root: str) -> tuple[tuple[str, ...] | None, Colors]:
    """The names and colours in labelmap.txt, which CVAT writes, or else VOC's own colours."""
    path = posixpath.join(root, "labelmap.txt")
    content = place.store.read_if_present(path) or b""
    names, colors = [], []
    for number, line in enumerate(map(str.strip, text_of(content).splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        found = _VOC_LABEL.fullmatch(line)
        color = found and tuple(map(int, found.groups()[1:4]))
        if not found or not color or max(color) > 255 or color in colors:
            raise DataError(
                f"{path}, line {number}: {line[:60]!r} is no name with a colour of its own. "
                "Write it like cat:64,0,0::"
            )
        names.append(found[1])
        colors.append(color)
    return (tuple(names), color_table(colors)) if names else (None, color_table("voc"))


SEGMENTATION = Format("segmentation", MaskedImages)

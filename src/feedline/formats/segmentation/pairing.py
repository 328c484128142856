"""Which files are images, which are masks, and which two belong together."""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from feedline.core.errors import DataError, UsageError, listing
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.stores.place import Place, path_of

VOC_MASKS = "SegmentationClass"
_FOLDERS = {
    "images": "(?:jpeg)?images?|imgs?|img_dir|rgb|photos?|inputs?|leftimg8bit",
    "masks": "masks?|labels?|annotations?|anns?|ann_dir|gt|gtfine|ground_?truths?|targets?|trimaps?"
    r"|segs?|segmentations?|segmentation(?:class|object)\w*",
}
_ENDINGS = {
    "images": re.compile(r"[_.-](leftimg8bit|image|img|rgb|sat)$", re.I),
    "masks": re.compile(r"[_.-](masks?|labels?|gt|seg|segmentation)$", re.I),
}
_CITYSCAPES = "_gtFine_labelIds"
Found = dict[str, str]
"""Paths, by what is left of each without its role and its file type, such as "train/17"."""


def find_pairs(place: Place, images: Any, masks: Any, suffix: str | None) -> tuple[Found, Found]:
    """The images and the masks. `suffix` ends the stem of each mask, and of no other file."""
    base = place.files.base
    names = [name for name in place.files.names if name.lower().endswith(IMAGE_SUFFIXES)]
    of_masks = _in_folders(place, names, "masks", masks)
    taken = {path for _, path in of_masks}
    others = [name for name in names if posixpath.join(base, name) not in taken]
    of_images = _in_folders(place, others, "images", images)
    if not of_images:
        of_images = [(name, posixpath.join(base, name)) for name in others]
    if not of_masks:
        of_masks = _among_images(of_images, suffix)
        taken = {path for _, path in of_masks}
        of_images = [pair for pair in of_images if pair[1] not in taken]
    if suffix is None and any(_stem(name).endswith(_CITYSCAPES) for name, _ in of_masks):
        suffix = _CITYSCAPES
    of_masks = [pair for pair in of_masks if _stem(pair[0]).endswith(suffix or "")]
    photos = _by_key((_stem(name), path) for name, path in of_images)
    labels = _by_key((_stem(name).removesuffix(suffix or ""), path) for name, path in of_masks)
    if photos.keys().isdisjoint(labels):
        photos = _by_key((_ENDINGS["images"].sub("", key), p) for key, p in photos.items())
        labels = _by_key((_ENDINGS["masks"].sub("", key), p) for key, p in labels.items())
    if photos.keys().isdisjoint(labels):
        raise DataError(
            f"{place.label}: no image has a mask of its name. The images are "
            f"{listing(photos.values(), 2) or 'none'}, and the masks "
            f"{listing(labels.values(), 2) or 'none'}. Name their folders with images= and "
            "masks=, and what a mask's name adds with mask_suffix=."
        )
    return photos, labels


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _in_folders(place: Place, names: list[str], role: str, given: Any) -> list[tuple[str, str]]:
    """Each file of this role: its name without the role's folder, and its path."""
    if not isinstance(given, str | os.PathLike | None):
        raise UsageError(f"{role} must be the name or the path of a folder, not {given!r}.")
    word = _FOLDERS[role] if given is None else re.escape(os.fspath(given).rstrip("/"))
    # The rest of a name such as train_images is the split.
    whole = re.compile(rf"(?:^|(?<=/))({word})/", re.I)
    part = re.compile(rf"(?:(?:^|(?<=/))({word})[_ -](?=[^/]*/)|[_ -]({word})(?=/))", re.I)
    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for pattern in (whole, part) if given is None else (whole,):
        for name in names:
            # The innermost counts, as in annotations/trimaps.
            if matches := list(pattern.finditer(name)):
                folder = matches[-1][matches[-1].lastindex or 1]
                found[folder].append(
                    (pattern.sub("", name), posixpath.join(place.files.base, name))
                )
        if found:
            break
    if given is not None and not found:
        return _in_folder(place, role, given)
    if len(found) > 1 and VOC_MASKS not in found:
        raise UsageError(
            f"{place.label} has {role} in the folders {listing(found)}. Choose one with {role}=."
        )
    return found.get(VOC_MASKS) or next(iter(found.values()), [])


def _in_folder(place: Place, role: str, given: Any) -> list[tuple[str, str]]:
    folder = path_of(given)
    if ("://" in folder) != place.store.remote or place.store.kind(folder) != "folder":
        raise UsageError(f"{role} is {given}, which is no folder with images. Check the path.")
    inside = Place(place.store, [folder], folder).files
    pairs = zip(inside.names, inside, strict=True)
    return [(name, path) for name, path in pairs if name.lower().endswith(IMAGE_SUFFIXES)]


def _among_images(files: list[tuple[str, str]], suffix: str | None) -> list[tuple[str, str]]:
    """Such as 1_mask.png, or else 1.png, beside 1.jpg."""
    if suffix:
        return [pair for pair in files if _stem(pair[0]).endswith(suffix)]
    named = [pair for pair in files if _ENDINGS["masks"].search(_stem(pair[0]))]
    return named or [pair for pair in files if pair[0].lower().endswith(".png")]


def _by_key(pairs: Iterable[tuple[str, str]]) -> Found:
    found: Found = {}
    for key, path in pairs:
        if found.setdefault(key, path) != path:
            raise DataError(f"{found[key]} and {path} would share a partner. Rename or remove one.")
    return found

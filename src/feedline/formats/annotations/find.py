"""Recognising annotations among a data set's files, from their names and a few small reads."""

from __future__ import annotations

import contextlib
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

from feedline.core.errors import StorageError, warn
from feedline.core.source import spread
from feedline.core.text_decoding import text_of
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.formats.signature import Signature
from feedline.stores.place import Place

YOLO_NAMES = re.compile(r"^names\s*:", re.M)
_MOST_OPENED = 16
_PIECE_BYTES = 16 * 1024
_TEXT = (".json", ".xml", ".txt", ".yaml", ".yml")
_BESIDE = (*_TEXT, ".md", ".names", ".data", ".cache", ".csv", ".tsv", ".zip", ".py", ".mat")
_TELLING_NAME = re.compile(r"instances|annotation|coco|wider|bbx", re.I)
_WIDER = re.compile(r"\s*[^\r\n]+\.(jpe?g|png)\s+\d+\s+(-?[\d.]+[ \t]+){3}-?\d", re.I)
_YOLO = re.compile(
    r"\s*\d+(\.0*)?(([ \t]+-?(\d*[.,]\d+(e-?\d+)?|[01]\.?)){4}(\s|$)"
    r"|([ \t]+-?\d+(\.\d*)?){4}[ \t]*([\r\n]|$))",
    re.I,
)
"""A class and four shares, or a class and just four numbers, which the reader then refuses."""
_NO_CLASS = re.compile(
    r"(^|/)((jpeg)?images?|imgs?|data|(obj_)?(train|val|valid|validation|test)(\d*|_data))$"
    r"|(^|/)wider_",
    re.I,
)
"""The folders in which detection data keeps its images."""
_VOC = re.compile(r"<annotation[\s>].*?<(object|size|filename)>", re.S)
_DAMAGED = {
    "voc": re.compile(r"(?!.*<[a-z][^<>]*>)|[^<]*(<[?!][^<]*)*<annotation[\s>]", re.S | re.I),
    "yolo": re.compile(r"\s*[^\s,;]+([ \t,;]+-?\d*\.?\d+){4}[ \t]*([\r\n]|$)"),
    "widerface": re.compile(r"\s*$|.*\d( +-?[\d.]+){3}", re.S),
    "coco": re.compile(r"(?![^\w]*[{\[])"),
}
"""For each format, a start that its damaged files have and intact files of other kinds lack."""


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def swapped(folder: str, old: str, new: str) -> str | None:
    """The folder with its last part named `old` replaced, if it has one."""
    head, found, tail = f"{folder}/".rpartition(f"/{old}/")
    return f"{head}/{new}/{tail}".rstrip("/") if found else None


def annotation_format(place: Place) -> str | None:
    files = place.files
    texts: dict[str, list[str]] = {suffix: [] for suffix in _TEXT}
    image, images, others = "", 0, 0
    for name in files.names:
        suffix = name[name.rfind(".") :].lower()
        if suffix in IMAGE_SUFFIXES:
            image, images = image or name, images + 1
        elif suffix in texts:
            texts[suffix].append(name)
        elif suffix not in _BESIDE and "." in name:
            others += 1
    if others > images:  # Annotations that lie beside other data are not that data.
        return None
    for format, suffix in (("coco", ".json"), ("tt100k", ".json"), ("widerface", ".txt")):
        if any(likely_files(place, texts[suffix], format)):
            return format
    if any(_VOC.search(_head(place, name)) for name in _some(texts[".xml"], 4)):
        return "voc"
    if len(files) == 1 and texts[".yaml"] + texts[".yml"]:
        return "yolo" if YOLO_NAMES.search(_head(place, files.names[0])) else None
    if _has_yolo_labels(place, texts[".txt"], image):
        return "yolo"
    return _by_layout(place, texts) if image and any(texts.values()) else None


def _by_layout(place: Place, texts: dict[str, list[str]]) -> str | None:
    """The format of annotations that are damaged, whose reader then says what is wrong.

    Otherwise they would leave images of the class "train". Sound ones of another kind, such as
    captions, are not claimed.
    """
    yaml = _some(texts[".yaml"] + texts[".yml"], 4)
    if any(YOLO_NAMES.search(_head(place, n)) for n in yaml) and _paired(place, texts[".txt"]):
        return "yolo"
    for format, names in _suggested(place, texts):
        if any(_DAMAGED[format].match(_head(place, name)) for name in _some(names, 4)):
            return format
    return None


def _suggested(place: Place, texts: dict[str, list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Formats, each with the files whose names alone suggest it."""
    xml = _paired(place, texts[".xml"])
    yield "voc", [name for name in xml if _TELLING_NAME.search(posixpath.dirname(name))]
    yield "yolo", _paired(place, [name for name in texts[".txt"] if "/labels/" in f"/{name}"])
    if _has_no_classes(place):  # Other signs also occur beside real classes.
        yield "voc", xml or list(filter(_TELLING_NAME.search, texts[".xml"]))
        yield "widerface", [n for n in texts[".txt"] if re.search("(?i)wider|bbx", stem(n))]
        yield "coco", list(filter(_TELLING_NAME.search, texts[".json"]))


def _has_no_classes(place: Place) -> bool:
    inner = (n for n in place.files.names if "/" in n and n.lower().endswith(IMAGE_SUFFIXES))
    folders = (folder for folder, _ in itertools.groupby(inner, posixpath.dirname))
    return bool(_NO_CLASS.search(next(folders, ""))) and all(map(_NO_CLASS.search, folders))


def warn_of_unread_annotations(place: Place) -> None:
    """For a place that is read as images with labels, though its folders are no classes."""
    if _has_no_classes(place):
        texts = {end: [n for n in place.files.names if n.lower().endswith(end)] for end in _TEXT}
        if unread := next((names[0] for _, names in _suggested(place, texts) if names), None):
            warn(
                f"{place.label} has {unread}, which is in no format of annotations that Feedline "
                'knows, so its folders are taken for classes. Pass columns=["image"] for the '
                'images alone, or format="images" to accept this.'
            )


def _paired(place: Place, texts: list[str]) -> list[str]:
    """Some of the texts that have an image's name."""
    wanted = {stem(name) for name in _some(texts, 4 * _MOST_OPENED)}
    images = (n for n in place.files.names if n.lower().endswith(IMAGE_SUFFIXES))
    paired = wanted.intersection(map(stem, images)) if wanted else wanted
    return [name for name in texts if stem(name) in paired]


def _has_yolo_labels(place: Place, texts: list[str], image: str) -> bool:
    files = place.files
    texts = _paired(place, texts) if image else texts
    if texts and (image or swapped(files.base, "labels", "images")):
        return any(_YOLO.match(_head(place, name)) for name in _some(texts, _MOST_OPENED))
    first = posixpath.dirname(posixpath.join(files.base, image))
    labels = swapped(first, "images", "labels") if image and place.folder else None
    # The user did not name that folder, and may have no right to read it.
    with contextlib.suppress(StorageError):
        if labels is not None and place.store.kind(labels) == "folder":
            stems = (stem(files.names[n]) for n in spread(len(files), _MOST_OPENED))
            labelled = (place.store.read_if_present(f"{labels}/{name}.txt") for name in stems)
            return any(data and _YOLO.match(text_of(data[:256])) for data in labelled)
    return False


def likely_files(place: Place, names: Sequence[str], format: str) -> Iterator[str]:
    """Those that look like one file of annotations for many images."""
    if len(names) > _MOST_OPENED:  # One for each image, then, and perhaps ours among them.
        names = _some([n for n in names if _TELLING_NAME.search(stem(n))], _MOST_OPENED)
    for name in names:
        if format == "widerface":
            found = name.endswith("_bbx_gt.txt") or bool(_WIDER.match(_head(place, name)))
        else:
            found = _json_format(place, name) == format
        if found:
            yield name


def _some(names: Sequence[str], most: int) -> list[str]:
    return [names[number] for number in spread(len(names), most)]


def _head(place: Place, name: str) -> str:
    path = posixpath.join(place.files.base, name)
    size = place.store.size(path)
    return text_of(place.store.file(path).read(0, min(size, 4096))) if size else ""


def _json_format(place: Place, name: str) -> str | None:
    store, path, alone = place.store, posixpath.join(place.files.base, name), len(place.files) == 1
    # An export that failed must not turn its folder into plain images.
    if not (size := store.size(path)):
        return "coco" if _TELLING_NAME.search(stem(path)) else None
    width = min(size, _PIECE_BYTES)
    offsets = [width * n for n in spread(size // width, 7)] + [size - width]
    # Without its zeros, UTF-16 is ASCII.
    text = b"".join(store.file(path).read_many(offsets, [width] * len(offsets))).replace(b"\0", b"")

    def has(*keys: str) -> bool:
        return all(f'"{key}"'.encode() in text for key in keys)

    if text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"["):  # A detector's results.
        return None
    if has("imgs", "path", "objects") or has("path", "objects", "category", "xmin"):
        return "tt100k"
    # Captions and whole-image labels come in the same frame, without boxes.
    boxed = has("bbox", "category_id", "image_id") and not has("segments_info")
    cut = not text.rstrip().endswith(b"}")
    if cut and _TELLING_NAME.search(stem(path)):
        return "coco"
    empty = cut or re.search(rb'"annotations"\s*:\s*\[\s*\]', text)
    return "coco" if boxed or ((empty or alone) and has("images", "file_name")) else None


SIGNATURE = Signature("annotations", claim=annotation_format)
